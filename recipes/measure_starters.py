"""The model card's figures, through the runtime: python recipes/measure_starters.py BUNDLE DATA valid|test"""

import csv
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter, ImageOps

from album_lists import ADULT_FROM, CHILD_BELOW, PERSON, model_labelled, split_of
from edge_export.starters import FOLDER
from edge_runtime import Analyzer
from edge_runtime.console import table
from edge_runtime.pictures.decoding import Source
from edge_train.checkpoint import Checkpoint
from edge_train.data.documents.generation import generate
from edge_train.data.lists import Sample, targets_of
from edge_train.tasks.album import DEFAULT_LABELS, average_precisions


def scores_of(analyzer: Analyzer, sources: Iterable[Source]) -> np.ndarray:
    """As a margin over each label's threshold."""
    thresholds = np.array(analyzer.bundle.model("album").thresholds, float)
    rows = [result.tags.scores for result in analyzer.stream(sources) if result.tags]
    return np.array([[row.get(label, np.nan) for label in DEFAULT_LABELS] for row in rows]) - thresholds


def print_labels(title: str, scores: np.ndarray, targets: np.ndarray) -> None:
    precisions = average_precisions(np.nan_to_num(scores), targets)
    rows = [("label", "AP", "found", "false positives")]
    for label, precision, score, truth in zip(DEFAULT_LABELS, precisions, scores.T, targets.T, strict=True):
        counts = (f"{(score[truth == kind] >= 0).sum()} of {(truth == kind).sum()}" for kind in (1, 0))
        rows.append((label, f"{precision:.3f}", *counts))
    print(f"{title}: mAP {np.nanmean(precisions):.4f} over {np.isfinite(precisions).sum()} labels\n{table(rows)}\n")


def album(analyzer: Analyzer, data: Path, photos: list[Sample]) -> None:
    scores, targets = scores_of(analyzer, (photo.path for photo in photos)), targets_of(photos)
    print_labels("All pictures", scores, targets)
    with (data / "album/provenance.csv").open(encoding="utf-8") as file:
        sources = {row["file"]: row["source"] for row in csv.DictReader(file)}
    for source in ("mirflickr", "coco"):
        rows = [sources[photo.name] == source for photo in photos]
        precisions = average_precisions(np.nan_to_num(scores[rows]), targets[rows])
        print(
            f"{source}: mAP {np.nanmean(precisions):.4f}, {np.isfinite(precisions).sum()} labels, {sum(rows)} pictures"
        )
    selfies = scores[targets[:, PERSON] == 0, DEFAULT_LABELS.index("Selfie")] >= 0
    print(f"Selfie on pictures with no Person: {selfies.sum()} of {len(selfies)}\n")
    ages = Checkpoint.load(FOLDER / "age").network()
    labelled = [model_labelled(photo, analyzer.detector, ages) for photo in photos]
    print_labels("With Child and Selfie model-labelled", scores, targets_of(labelled))
    with tempfile.TemporaryDirectory() as folder:
        documents = generate(photos, DEFAULT_LABELS, 300, Path(folder), seed=2)
        print_labels("Generated documents", scores_of(analyzer, (one.path for one in documents)), targets_of(documents))


def padded(face: Image.Image) -> Image.Image:
    return ImageOps.expand(face, (face.width, face.height // 2), "grey")


def small(face: Image.Image) -> Image.Image:
    return face.resize((40, 40))


def grey_and_blurred(face: Image.Image) -> Image.Image:
    return face.convert("L").filter(ImageFilter.GaussianBlur(face.width / 100))


def tilted(face: Image.Image) -> Image.Image:
    return padded(face).rotate(20, Image.Resampling.BICUBIC, fillcolor="grey")


def old_scan(face: Image.Image) -> Image.Image:
    grainy = np.asarray(grey_and_blurred(face)) + np.random.default_rng(0).normal(0, 8, face.size[::-1])
    return padded(ImageOps.colorize(Image.fromarray(grainy.clip(0, 255).astype(np.uint8)), "#302010", "#f0e0c0"))


def age(analyzer: Analyzer, faces: list[Sample]) -> None:
    truth, images = targets_of(faces)[:, 0], [Image.open(face.path).convert("RGB") for face in faces]
    rows = [("faces", "found", "MAE", "within 1 std", "within 2")]
    for change in (Image.Image.copy, grey_and_blurred, small, padded, tilted, old_scan):
        results = analyzer.stream(
            map(change, images), tags=False, faces=True, crops=change not in (padded, tilted, old_scan)
        )
        answers = np.array([(one.faces[0].age, one.faces[0].std) if one.faces else (np.nan, np.nan) for one in results])
        found = np.isfinite(answers[:, 0])
        errors, std = abs(answers[:, 0] - truth)[found], answers[found, 1]
        within = (f"{(errors <= count * std).mean():.1%}" for count in (1, 2))
        rows.append((change.__name__, str(found.sum()), f"{errors.mean():.3f}", *within))
    print(table(rows))
    for change in (Image.Image.copy, padded):
        child = scores_of(analyzer, map(change, images))[:, DEFAULT_LABELS.index("Child")] >= 0
        adults, children = child[truth >= ADULT_FROM], child[truth < CHILD_BELOW]
        shares = f"{adults.mean():.1%} of {len(adults)} adults, {children.mean():.1%} of {len(children)} children"
        print(f"Child, {change.__name__}: {shares}")


if __name__ == "__main__":
    bundle, data, split = Analyzer(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
    album(bundle, data, split_of(data, "album", split))
    age(bundle, split_of(data, "age", split))
