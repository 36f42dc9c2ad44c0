"""COCO's JSON, Label Studio's JSON and Pascal VOC's XML as samples. An object in a picture is a label of it."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit
from xml.etree import ElementTree

from edge_runtime.files import is_housekeeping, is_image_name
from edge_train.data.labels import Flags, checked, distinct
from edge_train.data.samples import Labels, Sample
from edge_train.data.tables import ListError, column_key, read_text

_PICTURE_FOLDERS = (".", "images", "JPEGImages", "data", "..", "../images", "../JPEGImages")


@dataclass(frozen=True)
class _Entry:
    names: list[str]
    """What the picture's file may be called, the likeliest first."""
    present: set[str]
    unsure: set[str]


def read_json(path: Path, images: Path | None) -> tuple[list[Sample], Labels]:
    try:
        record = json.loads(read_text(path))
        if isinstance(record, dict):
            entries, labels = _coco(record)
        else:
            entries, labels = list(_label_studio(record)), None
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise ListError(f"{path}: neither COCO annotations nor an export of Label Studio ({reason})") from None
    split = path.stem.rpartition("_")[2]  # instances_val2017.json goes with val2017/.
    return _samples(path, path.parent, images, entries, labels, (f"../{split}", f"../images/{split}", split))


def voc_files(folder: Path) -> list[Path]:
    for place in (folder, folder / "Annotations", folder / "annotations"):
        files = sorted(path for path in place.glob("*.[xX][mM][lL]") if not is_housekeeping(path.name))
        if files and b"<annotation" in files[0].read_bytes():
            return files
    return []


def read_voc(folder: Path, images: Path | None) -> tuple[list[Sample], Labels]:
    entries = []
    for file in voc_files(folder):
        try:
            root = ElementTree.parse(file).getroot()
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise ListError(f"{file}: not XML ({error})") from None
        objects = [(one.findtext("name", "").strip(), one.findtext("difficult", "")) for one in root.findall("object")]
        # The name inside goes stale when files are renamed, and then it can be another picture's.
        named = PurePosixPath(root.findtext("filename", "").strip().replace("\\", "/"))
        names = [file.stem + suffix for suffix in (named.suffix, ".jpg", ".JPG", ".jpeg", ".JPEG", ".png") if suffix]
        clear = {name for name, difficult in objects if difficult.strip() != "1"}
        entries.append(_Entry([*names, str(named)], clear, {name for name, _ in objects}))
    return _samples(folder, folder, images, entries, None, ())


def _coco(record: dict[str, Any]) -> tuple[list[_Entry], Labels]:
    names = {category["id"]: category["name"].strip() for category in record["categories"]}
    shown = defaultdict(set)
    for annotation in record["annotations"]:
        for part in annotation.get("segments_info", [annotation]):
            shown[annotation["image_id"]].add(names[part["category_id"]])
    files = {image["id"]: image["file_name"].replace("\\", "/") for image in record["images"]}
    entries = [_Entry([name, PurePosixPath(name).name], shown[key], set()) for key, name in files.items()]
    return entries, distinct(names.values())


def _label_studio(tasks: list[dict[str, Any]]) -> Iterator[_Entry]:
    """Full or JSON-MIN. A task that nobody has done is left out, and a label on which people disagree is unknown."""
    votes: dict[tuple[str, ...], list[set[str]]] = defaultdict(list)
    for task in tasks:
        data = task.get("data", task)
        names = next(filter(None, (_file_names(value) for value in data.values() if isinstance(value, str))), None)
        if names is None:
            raise ValueError(f"task {task.get('id')} names no picture")
        if "data" in task:
            done = [one for one in task.get("annotations", ()) if not one.get("was_cancelled")]
            votes[names] += [set(_chosen([part.get("value") for part in one["result"]])) for one in done]
        elif "annotation_id" in task:
            single = (task[key] for key in ("choice", "choices", "label") if isinstance(task.get(key), str))
            votes[names].append({*single, *_chosen(list(task.values()))})
    for names, answers in votes.items():
        if answers:
            yield _Entry(list(names), set.intersection(*answers), set.union(*answers))


def _chosen(values: list[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, list):
            yield from _chosen(value)
        elif isinstance(value, dict):
            for key, names in value.items():
                if key == "taxonomy":
                    yield from (name.strip() for branch in names for name in branch)
                elif key == "choices" or key.endswith("labels"):
                    yield from (name.strip() for name in names)


def _file_names(address: str) -> tuple[str, ...]:
    """Label Studio serves local files as ?d=PATH, and puts eight hex digits before an upload's name."""
    parts = urlsplit(address)
    path = PurePosixPath(parse_qs(parts.query).get("d", [unquote(parts.path)])[0].replace("\\", "/"))
    tails = ["/".join(path.parts[start:]).lstrip("/") for start in range(len(path.parts))]
    return (*tails, re.sub(r"^[0-9a-f]{8}-", "", path.name)) if is_image_name(path.name) else ()


def _samples(
    origin: Path, home: Path, images: Path | None, entries: list[_Entry], labels: Labels | None, places: Iterable[str]
) -> tuple[list[Sample], Labels]:
    if not entries:
        raise ListError(f"{origin}: has no annotated picture")
    named = sorted(
        {name for entry in entries for name in entry.present | entry.unsure}, key=lambda n: (column_key(n), n)
    )
    labels = checked(labels or distinct(named), origin)

    def found(entry: _Entry, folder: Path) -> str | None:
        return next((name for name in entry.names if (folder / name).is_file()), None)

    folders = [images] if images else [home / place for place in (*places, *_PICTURE_FOLDERS)]
    folder = max(folders, key=lambda folder: sum(found(entry, folder) is not None for entry in entries[:20]))
    if not images and not any(found(entry, folder) for entry in entries[:20]):
        raise ListError(f"{origin}: cannot find its pictures, such as {entries[0].names[0]}. Pass --images FOLDER")
    flags = Flags(labels)
    return [
        Sample(found(entry, folder) or entry.names[0], folder, origin, target=flags(entry.present, entry.unsure))
        for entry in entries
    ], labels
