"""Adding generated documents to an album list."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from edge_runtime.errors import EdgeError
from edge_runtime.pictures.preprocessing import Preprocessing
from edge_train.data.documents import pages
from edge_train.data.documents.scenes import photographed
from edge_train.data.documents.sheet import pick
from edge_train.data.images import Framing, load_picture, prepare
from edge_train.data.lists import Targets, write_list
from edge_train.data.samples import Labels, Sample, targets_of
from edge_train.data.sources import read_source
from edge_train.data.tables import Problems, column_key

# Each label's drawing, and the share that is photographed. The others stay flat, as scans and screenshots are.
_KINDS = {
    "Certificate": (pages.certificate, 0.8),
    "Bill": (pages.bill, 0.9),
    "BankCard": (pages.card, 0.9),
    "Screenshot": (pages.screenshot, 0.0),
}
_NEGATIVES = ((pages.plain_page, 0.75), (pages.book, 0.9))
_REAL_SHARE = 0.4
_SIDE = 384


def _picture(sample: Sample) -> Image.Image:
    return load_picture(sample, Preprocessing(_SIDE)).image


def generate(samples: Sequence[Sample], labels: Labels, count: int, folder: Path, seed: int = 0) -> list[Sample]:
    """Write `count` pictures: equal shares of each document label among `labels`, of plain pages and of books.

    The samples give the backgrounds. Their own documents are photographed too, beside the drawn ones.
    """
    keys, targets = [column_key(label) for label in labels], targets_of(samples)
    kinds = {keys.index(column_key(name)): kind for name, kind in _KINDS.items() if column_key(name) in keys}
    if not kinds:
        raise EdgeError(f"none of the labels is a kind of document: {', '.join(_KINDS)}")
    not_photos = [*kinds, *(column for column, key in enumerate(keys) if key == "cartoons")]
    if not len(backgrounds := np.flatnonzero((targets[:, not_photos] != 1).all(axis=1))):
        raise EdgeError("the list has only documents, and backgrounds are taken from its other photos")
    real = {column: np.flatnonzero(targets[:, column] == 1).tolist() for column in kinds}
    turns = [*kinds.items(), *((None, kind) for kind in _NEGATIVES)]
    folder.mkdir(parents=True, exist_ok=True)

    generated = []
    for number in tqdm(range(count), "Drawing", leave=False, unit="image", disable=None):
        random = np.random.default_rng([seed, number])
        column, (draw, photographed_share) = turns[number % len(turns)]
        used = [random.choice(backgrounds)]
        background, is_photographed = _picture(samples[used[0]]), random.random() < photographed_share
        if is_photographed and column is not None and real[column] and random.random() < _REAL_SHARE:
            used.append(pick(random, real[column]))
            image = _picture(samples[used[1]])
        else:
            image = draw(random, background)
        image = photographed(image, background, random) if is_photographed else image.convert("RGB")
        image.save(folder / (name := f"{number:06}-{draw.__name__}.jpg"), quality=int(random.integers(70, 96)))
        # What the photos lack is still absent. What they show may now be hidden.
        target = np.where((targets[used] == 0).all(axis=0), 0, -1).astype(np.int8)
        target[not_photos] = [other == column for other in not_photos]
        generated.append(Sample(name, folder, folder, target=target))
    return generated


def extend_list(
    path: Path, task: Targets, labels: Labels | None, images: Path | None, count: int, folder: Path, seed: int
) -> Path:
    """A new list in `folder`, of the old one's pictures and the generated ones."""
    if folder.exists() and any(folder.iterdir()):
        raise EdgeError(f"{folder}: has files in it. Choose a new or empty folder")
    problems = Problems()
    samples, labels = read_source(path, task, problems, labels, images)
    samples = prepare(samples, task, Framing(), _SIDE, problems)
    write_list(result := folder / "list.txt", task, samples + generate(samples, labels, count, folder, seed), labels)
    return result
