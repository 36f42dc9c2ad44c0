"""The starter taggers' lists: the album's photos, the wide photos, faces and generated documents."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from age_lists import listed
from edge_runtime.pictures.decoding import decode
from edge_train.data.documents.generation import generate
from edge_train.data.features import features_of
from edge_train.data.folders import read_folder
from edge_train.data.lists import write_list
from edge_train.data.samples import Sample, targets_of
from edge_train.tasks import TASKS
from edge_train.tasks.album import DEFAULT_LABELS
from edge_train.training.names import name_weights
from edge_train.training.settings import Settings
from edge_train.training.start import new_model

ALBUM = TASKS["album"]
PERSON, CHILD, SELFIE = map(DEFAULT_LABELS.index, ("Person", "Child", "Selfie"))
NOT_PHOTOS = [DEFAULT_LABELS.index(label) for label in ("Cartoons", "Screenshot", "BankCard", "Bill", "Certificate")]
CHILD_BELOW, ADULT_FROM = 10, 18
NAMES = {
    "child": ("a baby", "a toddler", "a little boy", "a little girl"),
    "adult": ("a man", "a woman", "a group of adults", "a teenager"),
    "selfie": ("a close-up selfie of a man", "a close-up selfie of a woman"),
}
# Adults' faces, children's faces and generated documents.
ADDED = {"train": (600, 300, 480), "valid": (150, 60, 90)}
# Adults' and children's faces for the small tagger. With fewer, it takes one adult in ten for a child.
MORE_FACES = {"train": [1500, 750], "valid": [300, 60]}
# One wide photo in this many validates.
WIDE_STEP = 25
# The labelled photos are few beside the wide ones, and the closest to a real album.
LABELLED_REPEATS = 3


def model_labelled(photos: list[Sample]) -> list[Sample]:
    """With Child and Selfie filled in, where they are unknown and SigLIP is sure of their names."""
    model = new_model(ALBUM, tuple(NAMES), Settings.for_task(ALBUM, backbone="siglip"), None, False)
    weights = name_weights(model.architecture.record, None, model.labels, NAMES)
    child, adult, selfie = (features_of(model.network(), photos, model.preprocessing) @ weights).T
    targets = targets_of(photos)
    guesses = np.full_like(targets, -1)
    guesses[(child < 3) | (child < adult + 2.5), CHILD] = 0
    guesses[(child > 6) & (child > adult + 5.5) & (targets[:, PERSON] != 0), CHILD] = 1
    guesses[(selfie < 4) | (targets[:, PERSON] == 0), SELFIE] = 0
    guesses[(selfie > 7.5) & (targets[:, PERSON] != 0), SELFIE] = 1
    guesses[(targets[:, NOT_PHOTOS] == 1).any(axis=1)] = np.where(
        np.isin(range(len(DEFAULT_LABELS)), (CHILD, SELFIE)), 0, -1
    )
    return [replace(one, target=target) for one, target in zip(photos, ALBUM.filled(targets, guesses), strict=True)]


def wide_photos(wide: Path) -> list[Sample]:
    """All that is known of them is that they are photos, and which are from the collection of selfies."""
    photos = []
    for photo in read_folder(wide / "photos"):
        target = ALBUM.unknown_target(DEFAULT_LABELS)
        target[NOT_PHOTOS] = 0
        if photo.path.parent.name == "selfies":
            target[[PERSON, SELFIE, CHILD]] = 1, 1, 0
        photos.append(replace(photo, target=target))
    return photos


def _on_background(face: Image.Image, background: Image.Image, random: np.random.Generator) -> Image.Image:
    side = round(min(background.size) * random.uniform(0.3, 0.8))
    mask, softness = Image.new("L", (side, side)), random.uniform(0, side / 30)
    edges = (softness, softness, side - softness, side - softness)
    ImageDraw.Draw(mask).rounded_rectangle(edges, round(10 * softness), 255)
    corner = random.integers(0, np.subtract(background.size, side)).tolist()
    background.paste(face.resize((side, side)), corner, mask.filter(ImageFilter.GaussianBlur(softness)))
    return background


def face_rows(crops: list[Sample], counts: list[int], folder: Path) -> Iterator[Sample]:
    """Adults, then children, whose ages are known: in turn as they are, and on a plain backdrop."""
    random, ages = np.random.default_rng(0), targets_of(crops)[:, 0]
    folder.mkdir(parents=True, exist_ok=True)
    for is_child, fitting in enumerate((ages >= ADULT_FROM, ages < CHILD_BELOW)):
        for number, index in enumerate(random.permutation(np.flatnonzero(fitting))[: counts[is_child]]):
            row, target = crops[index], np.zeros(len(DEFAULT_LABELS), np.int8)
            if number % 2:
                colour = (random.uniform(0, 255) + random.normal(0, 25, 3)).clip(0, 255).astype(int)
                backdrop = Image.new("RGB", tuple(random.integers(256, 600, 2).tolist()), tuple(colour.tolist()))
                image = _on_background(decode(row.path).image, backdrop, random)
                row = Sample(f"face-{index}.jpg", folder, folder)
                image.save(row.path, quality=90)
            target[[PERSON, CHILD, SELFIE]] = 1, is_child, -1
            yield replace(row, target=target)


def blank_rows(folder: Path) -> Iterator[Sample]:
    """A lens cap, a pocket or an empty scan shows nothing, and is no night."""
    random = np.random.default_rng(0)
    for number, level in enumerate([0, 1, 2, 4, 8, 128, 250, 255] * 4):
        pixels = random.normal(level, number // 8, (256, 256, 3)).clip(0, 255).astype(np.uint8)
        row = Sample(f"blank-{number}.jpg", folder, folder, target=np.zeros(len(DEFAULT_LABELS), np.int8))
        Image.fromarray(pixels).save(row.path)
        yield row


def write_album_lists(data: Path, wide: Path, train: Path, valid: Path) -> None:
    more = wide_photos(wide)
    for seed, (path, (split, (*faces, documents))) in enumerate(zip((train, valid), ADDED.items(), strict=True)):
        photos, folder = listed(data / f"album/{split}.txt", "album"), path.with_name(split)
        added = [*face_rows(listed(data / f"age/{split}.txt"), faces, folder)]
        added += generate(photos, DEFAULT_LABELS, documents, folder, seed)
        added += blank_rows(folder) if path == train else ()
        photos *= LABELLED_REPEATS if path == train else 1
        photos += [photo for number, photo in enumerate(more) if (number % WIDE_STEP == 0) == (path == valid)]
        write_list(path, ALBUM, model_labelled(photos) + added, DEFAULT_LABELS)


def with_more_faces(data: Path, path: Path) -> Path:
    """A longer copy of the training or validation list."""
    split, longer = path.stem, path.with_stem(f"{path.stem}-faces")
    if not longer.exists():
        faces = list(face_rows(listed(data / f"age/{split}.txt"), MORE_FACES[split], longer.with_suffix("")))
        write_list(longer, ALBUM, listed(path, "album") + faces * (2 if split == "train" else 1), DEFAULT_LABELS)
    return longer
