"""The starter tagger's lists: the album's photos with Child and Selfie model-labelled, faces, and documents."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from edge_runtime.faces import detector
from edge_runtime.faces.alignment import cut_frame
from edge_runtime.pictures.decoding import decode
from edge_runtime.results import expected_age
from edge_train.checkpoint import Lists
from edge_train.data.documents.generation import generate
from edge_train.data.lists import Sample, read_list, targets_of, write_album_list
from edge_train.data.tables import Problems
from edge_train.models import face_detector
from edge_train.models.network import Network
from edge_train.tasks import TASKS
from edge_train.tasks.album import DEFAULT_LABELS

PERSON, CHILD, SELFIE, CARTOONS = map(DEFAULT_LABELS.index, ("Person", "Child", "Selfie", "Cartoons"))
NOT_PHOTOS = [DEFAULT_LABELS.index(label) for label in ("Cartoons", "Screenshot", "BankCard", "Bill")]
FACE_SIZE = TASKS["age"].defaults["size"]
CHILD_BELOW, ADULT_FROM = 10, 18
# A face's width as a share of the picture's short side, and how far from the middle its centre may be.
SELFIE_FROM, NO_SELFIE_BELOW, SELFIE_OFF_CENTRE = 0.3, 0.2, 0.25
# Adults' faces, children's faces and generated documents.
ADDED = {"train": (900, 600, 540), "valid": (360, 120, 90)}


def split_of(data: Path, task: str, split: str) -> list[Sample]:
    return read_list(data / task / f"{split}.txt", TASKS[task], Problems())[0]


def model_labelled(photo: Sample, faces: detector.Detector, ages: Network) -> Sample:
    """Fills in Selfie, and Child where the data does not say, from the faces in the photo."""
    target = np.array(photo.target)
    if target[PERSON] == 0 or target[CARTOONS] == 1:
        target[SELFIE] = 0
        return replace(photo, target=target)
    found, picture = faces.find(decode(photo.path, detector.NEED), FACE_SIZE)
    share = found[0].width / min(picture.size) if found else 0
    if share < NO_SELFIE_BELOW:
        target[SELFIE] = 0
    if target[PERSON] == 1 and found:
        off_centre = abs(found[0].points[:2].mean(axis=0) / picture.size - 0.5).max()
        if share >= SELFIE_FROM and off_centre <= SELFIE_OFF_CENTRE:
            target[SELFIE] = 1
        if target[CHILD] == -1:
            crops = np.stack([cut_frame(picture, face.frame, FACE_SIZE) for face in found])
            youngest = expected_age(TASKS["age"].probabilities(ages.logits(crops))).min()
            target[CHILD] = 1 if youngest < CHILD_BELOW else 0 if youngest >= ADULT_FROM else -1
    return replace(photo, target=target)


def _on_background(face: Image.Image, background: Image.Image, random: np.random.Generator) -> Image.Image:
    side = round(min(background.size) * random.uniform(0.3, 0.8))
    mask, softness = Image.new("L", (side, side)), random.uniform(0, side / 30)
    edges = (softness, softness, side - softness, side - softness)
    ImageDraw.Draw(mask).rounded_rectangle(edges, round(10 * softness), 255)
    corner = random.integers(0, np.subtract(background.size, side)).tolist()
    background.paste(face.resize((side, side)), corner, mask.filter(ImageFilter.GaussianBlur(softness)))
    return background


def _backdrop(random: np.random.Generator, longest: int) -> Image.Image:
    colour = (random.uniform(0, 255) + random.normal(0, 25, 3)).clip(0, 255).astype(int)
    return Image.new("RGB", tuple(random.integers(256, longest, 2).tolist()), tuple(colour.tolist()))


def face_rows(
    crops: list[Sample], photos: list[Sample], counts: list[int], folder: Path, seed: int = 0, longest: int = 400
) -> Iterator[Sample]:
    """Adults, then children: in turn as they are, on a plain backdrop, and set into a photo that has no people.

    A backdrop's sides are between 256 and `longest`.
    """
    random, ages = np.random.default_rng(seed), targets_of(crops)[:, 0]
    backgrounds = np.flatnonzero(targets_of(photos)[:, PERSON] == 0)
    folder.mkdir(parents=True, exist_ok=True)
    for is_child, fitting in enumerate((ages >= ADULT_FROM, ages < CHILD_BELOW)):
        for number, index in enumerate(random.permutation(np.flatnonzero(fitting))[: counts[is_child]]):
            row, target = crops[index], np.zeros(len(DEFAULT_LABELS), np.int8)
            if number % 3:
                background = _backdrop(random, longest)
                if number % 3 == 2:
                    photo = photos[random.choice(backgrounds)]
                    background, target = decode(photo.path).image, np.array(photo.target)
                    target[target == 1] = -1
                image = _on_background(decode(row.path).image, background, random)
                row = Sample(f"face-{index}.jpg", folder, folder)
                image.save(row.path, quality=90)
            target[[PERSON, CHILD, SELFIE]] = 1, is_child, -1
            yield replace(row, target=target)


def album_lists(data: Path, work: Path, ages: Network) -> Lists:
    faces = face_detector.load_detector(data / "face-detector" / face_detector.FILE)
    for seed, (split, (*face_counts, document_count)) in enumerate(ADDED.items()):
        if not (path := work / f"album-{split}.txt").exists():
            photos = [model_labelled(photo, faces, ages) for photo in split_of(data, "album", split)]
            added = [*face_rows(split_of(data, "age", split), photos, face_counts, work / split)]
            added += generate(photos, DEFAULT_LABELS, document_count, work / split, seed)
            write_album_list(path, photos + added, DEFAULT_LABELS)
    return Lists(work / "album-train.txt", work / "album-valid.txt")


def write_parts(photos: list[Sample], scores: np.ndarray, count: int, folder: Path, seed: int) -> None:
    """Parts of photos, for the teacher to label: the photo's own labels may not hold for them.

    Most come from the photos whose `scores` the teacher is unsure of, and from the few with children.
    """
    targets, random = targets_of(photos), np.random.default_rng(seed)
    doubt = (4 * scores * (1 - scores)).sum(axis=1).clip(0.25, 2)
    weights = doubt * np.where(targets[:, CHILD] == 1, 4, 1) * (targets[:, NOT_PHOTOS] != 1).all(axis=1)
    folder.mkdir(parents=True, exist_ok=True)
    for number, index in enumerate(random.choice(len(photos), count, p=weights / weights.sum())):
        image = decode(photos[index].path).image
        size = np.multiply(image.size, random.uniform(0.45, 0.85) * random.uniform(0.85, 1.15, 2))
        corner = random.uniform(0, image.size - size)
        image.crop((*corner, *(corner + size))).save(folder / f"{number:05}.jpg", quality=95)
