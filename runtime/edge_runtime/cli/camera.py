"""edge-run watch."""

import json
import os
import select
import signal
import sys
import threading
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from edge_runtime.analyzer import Analyzer
from edge_runtime.cli.common import threshold_option, with_analyzer
from edge_runtime.console import FiniteRange, require_extra

PASSWORD_VARIABLE = "EDGE_CAMERA_PASSWORD"
_PATH = click.Path(path_type=Path)
_PASSWORD_FILE = click.File(encoding="utf-8-sig", errors="surrogateescape")


class _Stop(BaseException):
    """Raised in the main thread by a signal, wherever it is waiting."""


def _zone(text: str) -> tuple[float, ...]:
    if len(parts := text.replace("%", "").replace(",", " ").split()) != 4:
        raise ValueError("write four numbers, as in 25,0,50,100 for the middle half")
    percentages = [float(part) for part in parts]
    if all(0 <= number <= 1 for number in percentages):
        meant = ",".join(f"{100 * number:g}" for number in percentages)
        raise ValueError(f"the numbers are in percent of the frame, and not shares of 1. Did you mean {meant}?")
    return tuple(number / 100 for number in percentages)


# Click would repeat a surplus argument in its error, and that may be half of a password with a space in it.
@click.command(context_settings={"allow_extra_args": True})
@click.argument("source")
@click.option("--ages", is_flag=True, help="Follow faces and estimate their ages.")
@click.option("--fps", type=FiniteRange(0), default=10.0, show_default=True, help="At most; 0 for every frame.")
@click.option("--agree", type=click.IntRange(1), default=3, show_default=True, help="Frames that make an event.")
@click.option("--per-frame", is_flag=True, help="Also write each frame's raw results.")
@click.option("--timeout", type=FiniteRange(1), default=8.0, show_default=True, help="Seconds that make a stall.")
@click.option("--password-file", type=_PASSWORD_FILE, help=f"Or set {PASSWORD_VARIABLE}.")
@click.option("--save-video", type=_PATH, metavar="FILE", help="An annotated .mp4, .mkv or .avi.")
@click.option("--snapshots", type=_PATH, metavar="DIR", help="An annotated picture for each event.")
@click.option(
    "--snapshots-limit", type=FiniteRange(0, min_open=True), metavar="MB", help="Save no more.  [default: 1000]"
)
@click.option("--zone", type=_zone, metavar="LEFT,TOP,WIDTH,HEIGHT", help="Look only there. In percent of the frame.")
@threshold_option
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
@with_analyzer
def watch(analyzer: Analyzer, source: str, ages: bool, fps: float, agree: int, per_frame: bool, **chosen: Any) -> None:
    """Write JSON lines of what a video file, a camera device, or an RTSP or MJPEG address shows."""
    if click.get_current_context().args:
        raise click.UsageError("watch takes one SOURCE. Put quotes around an address")
    require_extra("camera", "av")
    from edge_runtime.camera import Watcher, watching
    from edge_runtime.camera.sources import VideoSource

    file = chosen["password_file"]
    parsed = VideoSource.parse(source, file.read().rstrip("\r\n") if file else os.environ.get(PASSWORD_VARIABLE))
    watcher = Watcher(analyzer, ages=ages, agree=agree, per_frame=per_frame, zone=chosen["zone"])
    saving = {"video": chosen["save_video"], "snapshots": chosen["snapshots"]}
    if megabytes := chosen["snapshots_limit"]:
        if not chosen["snapshots"]:
            raise click.UsageError("--snapshots-limit goes with --snapshots")
        saving["snapshot_bytes"] = 1e6 * megabytes
    try:
        with closing(watching.watch(watcher, parsed, fps=fps, stall_seconds=chosen["timeout"], **saving)) as events:
            _stop_on_signals()
            for event in events:
                click.echo(json.dumps(event))
    except (_Stop, BrokenPipeError):
        os._exit(0)  # The capture thread may be stuck inside FFmpeg, where Python's own shutdown could crash it.


def _stop_on_signals() -> None:
    """SIGTERM, Ctrl-C, and the closing of our output pipe, which no write would reveal while nothing happens."""

    def stop(*_: object) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)  # Let the video be finished.
        raise _Stop

    def wait_for_hang_up(main_thread: int) -> None:
        poller = select.poll()
        poller.register(sys.stdout, select.POLLERR | select.POLLHUP)
        poller.poll()
        signal.pthread_kill(main_thread, signal.SIGTERM)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    threading.Thread(target=wait_for_hang_up, args=[threading.get_ident()], daemon=True).start()
