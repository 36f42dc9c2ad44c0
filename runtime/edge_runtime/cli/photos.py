"""edge-run tag, age and classify."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
from PIL import Image

from edge_runtime.analyzer import Analyzer
from edge_runtime.cli.common import expand, threshold_option, with_analyzer
from edge_runtime.console import json_option, options, printable
from edge_runtime.pictures.decoding import decode, long_side
from edge_runtime.pictures.drawing import annotate, save_new
from edge_runtime.results import Result

_DRAWN_SIDE = 1600
_common = options(
    click.argument("paths", metavar="PATH...", nargs=-1, required=True),
    click.option("--draw", type=click.Path(file_okay=False, path_type=Path), help="Save annotated copies there."),
    json_option,
)


@click.command()
@_common
@click.option("--ages", is_flag=True, help="Find faces and their ages too, from the same decode.")
@threshold_option
@with_analyzer
def tag(analyzer: Analyzer, paths: tuple[str, ...], draw: Path | None, as_json: bool, ages: bool) -> None:
    """Tag pictures. A PATH is a file or a folder."""
    _report(analyzer.stream(_inputs(paths, draw), faces=ages), as_json, draw, top=False)


@click.command()
@_common
@click.option("--crops", is_flag=True, help="Each picture is already one face.")
@click.option("--top", is_flag=True, help="Show the five likeliest ages with their probabilities.")
@with_analyzer
def age(analyzer: Analyzer, paths: tuple[str, ...], draw: Path | None, as_json: bool, crops: bool, top: bool) -> None:
    """Find faces and estimate their ages. A PATH is a file or a folder."""
    _report(analyzer.stream(_inputs(paths, draw), tags=False, faces=True, crops=crops), as_json, draw, top)


@click.command()
@_common
@with_analyzer
def classify(analyzer: Analyzer, paths: tuple[str, ...], draw: Path | None, as_json: bool) -> None:
    """Give each picture one label. A PATH is a file or a folder."""
    _report(analyzer.stream(_inputs(paths, draw), tags=False, classes=True), as_json, draw, top=False)


def _inputs(paths: Iterable[str], draw: Path | None) -> Iterable[str]:
    # Listed in advance when drawing, or the drawings could turn up among the inputs.
    return list(expand(paths)) if draw else expand(paths)


def _report(results: Iterable[Result], as_json: bool, draw: Path | None, top: bool) -> None:
    failed = False
    for result in results:
        failed |= result.error is not None
        click.echo(json.dumps(_record(result, top)) if as_json else _lines(result, top))
        if draw and not result.error:
            save_new(_drawn(result), draw, Path(str(result.source)).stem)
    sys.exit(int(failed))


def _record(result: Result, top: bool) -> dict[str, Any]:
    record: dict[str, Any] = {"path": result.source}
    if result.error:
        record["error"] = result.error
    if result.tags:
        record |= {"tags": result.tags.tags, "scores": result.tags.scores}
    if result.choice:
        record |= {"label": result.choice.label, "scores": result.choice.scores}
    if result.faces is not None:
        record["faces"] = [face.to_json() for face in result.faces]
        for entry, face in zip(record["faces"], result.faces, strict=True):
            if top:
                entry["top"] = [{"age": age, "probability": share} for age, share in face.likeliest()]
    return record


def _labels(result: Result) -> list[str]:
    if choice := result.choice:
        return [f"{choice.label} {choice.scores[choice.label]:.2f}"]
    return [f"{tag} {result.tags.scores[tag]:.2f}" for tag in result.tags.tags] if result.tags else []


def _lines(result: Result, top: bool) -> str:
    cells = [f"error: {result.error}"] if result.error else []
    if result.tags or result.choice:
        cells.append(", ".join(_labels(result)) or "no tags")
    if result.faces == []:
        cells.append("no faces")
    for face in result.faces or ():
        cell = "age {:4.1f} ± {:4.1f}  at {},{} {}×{}".format(face.age, face.std, *face.box)
        likeliest = ", ".join(f"{age} ({share:.0%})" for age, share in face.likeliest())
        cells.append(f"{cell}  likeliest: {likeliest}" if top else cell)
    return "\n".join(f"{printable(str(result.source)):<40}  {printable(cell)}" for cell in cells)


def _drawn(result: Result) -> Image.Image:
    picture = decode(result.source, long_side(_DRAWN_SIDE))
    image = picture.image.copy()
    image.thumbnail((_DRAWN_SIDE, _DRAWN_SIDE))
    boxes = [(face.box, f"{face.age:.0f} ± {face.std:.0f}") for face in result.faces or ()]
    annotate(image, _labels(result), boxes, image.width / picture.size[0])
    return image
