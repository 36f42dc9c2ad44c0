"""edge-run scan, search and gallery."""

import json
import os
import sys
from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click
import orjson

from edge_runtime.analyzer import Analyzer
from edge_runtime.cli.common import json_option, threshold_option, with_analyzer
from edge_runtime.console import printable, user_errors

if TYPE_CHECKING:
    from edge_runtime.library import Photo

_index = click.option("--index", required=True, type=click.Path(dir_okay=False), metavar="FILE")


@click.command()
@click.argument("folder")
@_index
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
@_index
@click.option("--tag", "all_tags", multiple=True, metavar="LABEL", help="Has this tag. Repeat for several.")
@click.option("--any", "any_tags", multiple=True, metavar="LABEL", help="Has at least one of these tags.")
@click.option("--not", "not_tags", multiple=True, metavar="LABEL", help="Has none of these tags.")
@click.option("--min-score", type=click.FloatRange(0, 1), help="In place of the thresholds of --tag and --any.")
@click.option("--name", metavar="WORDS", help="Has these words in its file's or its folders' names.")
@click.option("--folder", type=click.Path(), metavar="DIR", help="Is below this folder.")
@click.option("--since", metavar="DATE", help="Taken in or after YYYY, YYYY-MM or YYYY-MM-DD.")
@click.option("--until", metavar="DATE", help="Taken in or before it.")
@click.option("--min-age", type=click.FloatRange(0), help="Has a face at least this old,")
@click.option("--max-age", type=click.FloatRange(0), help="and at most this old.")
@click.option("--failed", is_flag=True, help="List the files that could not be read, with the reasons.")
@click.option("--print0", "-0", is_flag=True, help="Print only paths, for xargs -0.")
@json_option
@user_errors()
def search(index: str, print0: bool, as_json: bool, **parts: Any) -> None:
    """List the indexed photos that match every filter given."""
    from edge_runtime import library

    if print0 and as_json:
        raise click.UsageError("pass either --print0 or --json")
    try:
        query = library.Query(**parts)
    except library.LibraryError as error:
        raise click.UsageError(str(error)) from error
    photos = library.search(index, query)
    if print0:
        sys.stdout.buffer.writelines(photo.raw_path + b"\0" for photo in photos)
    elif as_json:
        sys.stdout.buffer.writelines(map(_json_line, photos))
    else:
        sys.stdout.writelines(_row(photo) + os.linesep for photo in photos)
    sys.stdout.flush()


def _json_line(photo: "Photo") -> bytes:
    try:
        return orjson.dumps(photo.to_json(), option=orjson.OPT_APPEND_NEWLINE)
    except orjson.JSONEncodeError:  # It is ten times as fast, but takes no name that is not UTF-8.
        return f"{json.dumps(photo.to_json())}\n".encode()


def _row(photo: "Photo") -> str:
    ages = [f"age {face['age']:.0f}" for face in photo.faces or ()]
    return printable(
        f"{(photo.taken or '-')[:10]:<10}  {photo.error or ', '.join(photo.tags + ages):<32}  {photo.path}"
    )


@click.command()
@_index
@click.option("--out", required=True, type=click.Path(file_okay=False), metavar="DIR")
@click.option("--size", type=click.IntRange(512, 4096), default=1280, show_default=True, help="Of the large view.")
@click.option(
    "--originals/--no-originals", default=None, help="Link to the photos.  [default: if it is beside them and private]"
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


COMMANDS = (scan, search, gallery)
