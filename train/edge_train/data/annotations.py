"""COCO's JSON, Label Studio's JSON and Pascal VOC's XML as samples. An object in a picture is a label of it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

from edge_runtime.files import is_housekeeping
from edge_train.data import label_studio
from edge_train.data.labels import Flags, checked, distinct
from edge_train.data.samples import Labels, Sample
from edge_train.data.tables import ListError, column_key, read_text

_PICTURE_FOLDERS = (".", "images", "JPEGImages", "data", "..", "../images", "../JPEGImages")
# How many pictures are looked for, to tell which folder holds them.
_PROBES = 20


@dataclass(frozen=True)
class _Entry:
    names: list[str]
    """What the picture's file may be called, the likeliest first."""
    present: set[str]
    unsure: set[str]

    def name_in(self, folder: Path) -> str | None:
        return next((name for name in self.names if (folder / name).is_file()), None)


def read_json(path: Path, images: Path | None, labels_are_given: bool) -> tuple[list[Sample], Labels]:
    try:
        record = json.loads(read_text(path))
        if isinstance(record, dict):
            entries, labels = _coco(path, record)
        else:
            entries, labels = list(_pooled(label_studio.read_answers(path, record, labels_are_given))), None
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise ListError(f"{path}: neither COCO annotations nor an export of Label Studio ({reason})") from None
    split = path.stem.rpartition("_")[2]  # instances_val2017.json goes with val2017/.
    return _samples(path, path.parent, images, entries, labels, (f"../{split}", f"../images/{split}", split))


def voc_files(folder: Path) -> list[Path]:
    for place in (folder, folder / "Annotations", folder / "annotations"):
        files = sorted(path for path in place.glob("*.[xX][mM][lL]") if not is_housekeeping(path.name))
        if any(_parsed_xml(file).tag.startswith("annotation") for file in files):
            return files
    return []


def _parsed_xml(file: Path) -> ElementTree.Element:
    """Its root, with all tags in lower case and without namespaces."""
    try:
        root = ElementTree.parse(file).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ListError(f"{file}: not XML ({error})") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def read_voc(folder: Path, images: Path | None) -> tuple[list[Sample], Labels]:
    return _samples(folder, folder, images, list(map(_voc_entry, voc_files(folder))), None, ())


def _voc_entry(file: Path) -> _Entry:
    root = _parsed_xml(file)
    if root.tag != "annotation":
        raise ListError(f"{file}: not Pascal VOC, which starts with <annotation> and not <{root.tag}>")
    clear, difficult = set[str](), set[str]()
    for thing in root.iter("object"):
        if not (name := thing.findtext("name", "").strip()):
            raise ListError(f"{file}: has an <object> with no <name>")
        is_difficult = thing.findtext("difficult", "").strip().lower() in ("1", "true")
        (difficult if is_difficult else clear).add(name)
    # The name inside goes stale when files are renamed, and then it can be another picture's.
    named = PurePosixPath(root.findtext("filename", "").strip().replace("\\", "/"))
    names = [file.stem + suffix for suffix in (named.suffix, ".jpg", ".JPG", ".jpeg", ".JPEG", ".png") if suffix]
    return _Entry([*names, str(named)], clear, difficult)


def _coco(path: Path, record: dict[str, Any]) -> tuple[list[_Entry], Labels]:
    names = _by_id(path, record["categories"], "name")
    files = _by_id(path, record["images"], "file_name")
    shown: dict[str, set[str]] = {key: set() for key in files}
    for annotation in record["annotations"]:
        if (picture := _id(annotation["image_id"])) not in files:
            raise ListError(f"{path}: an annotation has the image_id {picture}, and none of the images has that id")
        for part in annotation.get("segments_info", [annotation]):
            if (category := _id(part["category_id"])) not in names:
                raise ListError(f"{path}: an annotation has the category_id {category}, and no category has that id")
            shown[picture].add(names[category])
    paths = {key: name.replace("\\", "/") for key, name in files.items()}
    entries = [_Entry([name, PurePosixPath(name).name], shown[key], set()) for key, name in paths.items()]
    return entries, distinct(names.values())


def _id(value: object) -> str:
    """An id as text: tools write the same one as 2, 2.0 and "2"."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError(f"{value!r:.80} is no id")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _by_id(path: Path, records: list[dict[str, Any]], field: str) -> dict[str, str]:
    """That field of each record, by the record's id."""
    found: dict[str, str] = {}
    for record in records:
        key, value = _id(record["id"]), record[field].strip()
        if found.setdefault(key, value) != value:
            raise ListError(f"{path}: {found[key]} and {value} both have the id {key}. Give each its own")
    return found


def _pooled(answers: list[label_studio.Answer]) -> Iterator[_Entry]:
    """An entry for each picture. A label on which people disagree is unknown."""
    votes: dict[tuple[str, ...], list[set[str]]] = defaultdict(list)
    for answer in answers:
        votes[answer.names].append(answer.labels)
    for names, labels in votes.items():
        yield _Entry(list(names), set.intersection(*labels), set.union(*labels))


def _samples(
    origin: Path, home: Path, images: Path | None, entries: list[_Entry], labels: Labels | None, places: Iterable[str]
) -> tuple[list[Sample], Labels]:
    if not entries:
        raise ListError(f"{origin}: has no annotated picture")
    named = sorted(
        {name for entry in entries for name in entry.present | entry.unsure}, key=lambda n: (column_key(n), n)
    )
    labels = checked(labels or distinct(named), origin)
    folder = images or _picture_folder(origin, [home / place for place in (*places, *_PICTURE_FOLDERS)], entries)
    flags, samples = Flags(labels), []
    first: dict[str, tuple[_Entry, bytes]] = {}
    for entry in entries:
        name, target = entry.name_in(folder) or entry.names[0], flags(entry.present, entry.unsure)
        earlier, earlier_target = first.setdefault(name, (entry, target.tobytes()))
        if earlier_target != target.tobytes():
            raise ListError(
                f"{origin}: the annotations of {earlier.names[0]} and of {entry.names[0]} differ, and both lead to "
                f"{folder / name}. Remove one, or pass the folder that holds both pictures as --images"
            )
        samples.append(Sample(name, folder, origin, target=target))
    return samples, labels


def _picture_folder(origin: Path, folders: list[Path], entries: list[_Entry]) -> Path:
    """The first folder that holds the most pictures, and holds them under the most of their paths."""
    probes = sorted(entries, key=lambda entry: entry.names)[:_PROBES]
    fits = {}
    for folder in folders:
        names = list(filter(None, (entry.name_in(folder) for entry in probes)))
        fits[folder] = len(names), sum(name.count("/") for name in names)
    best = max(fits, key=fits.__getitem__)
    if not fits[best][0]:
        raise ListError(f"{origin}: cannot find its pictures, such as {probes[0].names[0]}. Pass --images FOLDER")
    return best
