"""Rebuild a starter model: python recipes/build_starters.py age|album DATA

DATA has the `age`, `album` and `face-detector` folders that docs/model-card.md describes. Build `age` first: it labels
the album's faces. A run that was interrupted continues where it was.
"""

from pathlib import Path

import click

from age_recipe import build_age
from album_recipe import build_album
from edge_export.starters import FOLDER, pack
from edge_runtime.console import user_errors
from edge_train.models.devices import use_device
from edge_train.tasks import TASKS

TERMS = {
    "age": "Non-commercial research use only: trained on UTKFace (Zhang, Song and Qi, 2017), from ImageNet weights. "
    "Ages are estimates, unfit for checking anyone's age. See docs/model-card.md in edge-album.",
    "album": "Non-commercial research use only: trained on MIRFLICKR, COCO, UTKFace and other research data sets, "
    "from ImageNet weights. See docs/model-card.md in edge-album for the credits.",
}


@click.command()
@click.argument("name", type=click.Choice(list(TASKS)))
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--work", type=click.Path(file_okay=False, path_type=Path), default="runs", show_default=True)
@user_errors()
def main(name: str, data: Path, work: Path) -> None:
    work.mkdir(exist_ok=True)
    use_device()
    best = {"age": build_age, "album": build_album}[name](data, work)
    pack(best, TERMS[name]).save(FOLDER / name)
    click.echo(best.task.describe(best.metrics))


if __name__ == "__main__":
    main()
