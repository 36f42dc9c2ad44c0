"""edge-run scan and gallery."""

import json
import sys
from collections import Counter
from dataclasses import asdict
from typing import Any

import click

from edge_runtime.analyzer import Analyzer
from edge_runtime.cli.common import threshold_option, with_analyzer
from edge_runtime.cli.search import index_option
from edge_runtime.console import json_option, printable, user_errors


@click.command()
@click.argument("folder")
@index_option
@click.option("--ages/--no-ages", default=None, help="Keep faces and their ages too.  [default: as the last time]")
@click.option("--xmp", is_flag=True, help="Write the tags to sidecars that Immich and digiKam read.")
@click.option("--xmp-remove", is_flag=True, help="Take our tags out of the sidecars again.")
@click.option("--dry-run", is_flag=True, help="List the changes to sidecars, and make none. The index is updated.")
@click.option("--forget-missing", is_flag=True, help="Also drop the photos of folders that seem unmounted.")
@threshold_option
@json_option
@with_analyzer
def scan(analyzer: Analyzer, folder: str, index: str, ages: bool | None, as_json: bool, **flags: bool) -> None:
    """Bring an index up to date with a folder. Photos are only read."""
    from edge_runtime import library

    remove, dry_run = flags["xmp_remove"], flags["dry_run"]
    if (flags["xmp"] and remove) or (dry_run and not flags["xmp"] and not remove):
        raise click.UsageError("pass either --xmp or --xmp-remove; --dry-run goes with one of them")
    counts = library.scan(analyzer, folder, index, ages=ages, forget_missing=flags["forget_missing"], progress=True)
    for path in counts.unavailable:
        message = "unreadable or not mounted, so its photos stay in the index (--forget-missing drops them)"
        click.echo(f"{printable(path)}: {message}", err=True)
    record, actions = asdict(counts), Counter[str]()
    if flags["xmp"] or remove:
        for change in library.write_sidecars(index, folder, remove=remove, dry_run=dry_run):
            actions[change.action] += 1
            if dry_run or change.action == "leave":
                verb = "left alone:" if change.action == "leave" else f"would {change.action}:"
                click.echo(printable(f"{change.path}: {verb} {change.detail}"), err=True)
        record["sidecars"] = {action: actions[action] for action in ("create", "update", "delete", "leave")}
    click.echo(json.dumps(record) if as_json else _summary(record))
    sys.exit(1 if counts.failed or counts.unavailable or actions["leave"] else 0)


def _summary(record: dict[str, Any]) -> str:
    counts = ", ".join(f"{count} {name}" for name, count in record.items() if isinstance(count, int))
    sidecars = ", ".join(f"{action} {count}" for action, count in record.get("sidecars", {}).items())
    return f"{counts}\nsidecars: {sidecars}" if sidecars else counts


@click.command()
@index_option
@click.option("--out", required=True, type=click.Path(file_okay=False), metavar="DIR")
@click.option("--size", type=click.IntRange(512, 4096), default=1280, show_default=True, help="Of the large view.")
@click.option(
    "--originals/--no-originals",
    default=None,
    help="Link to the photos. --no-originals is remembered.  [default: if it is beside them and private]",
)
@click.option("--threads", type=click.IntRange(1, 1024), help="[default: the CPUs]")
@json_option
@user_errors()
def gallery(index: str, out: str, size: int, originals: bool | None, threads: int | None, as_json: bool) -> None:
    """Write or update a static site of the index. Open its index.html."""
    from edge_runtime.library import write_gallery

    counts = write_gallery(index, out, size=size, originals=originals, threads=threads, progress=True)
    click.echo(json.dumps(asdict(counts)) if as_json else _summary(asdict(counts)))
    if counts.unavailable:
        click.echo("Some photos are gone or have changed since the scan, and have no picture. Scan again.", err=True)
        sys.exit(1)
