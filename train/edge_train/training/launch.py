"""The output folder, and how many processes do the work."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from edge_runtime.errors import EdgeError
from edge_runtime.locks import exclusive
from edge_runtime.parallel import available_cpus
from edge_train import checkpoint
from edge_train.checkpoint import Checkpoint
from edge_train.models.devices import check_processes
from edge_train.training import resume
from edge_train.training.distributed import launched, run_locally
from edge_train.training.job import Job
from edge_train.training.run import run

log = logging.getLogger(__name__)
# Each process normalises its own share of a batch, and fewer pictures than this give noisy statistics.
_SMALLEST_SHARE = 16
# In a shorter run, starting processes takes longer than they save.
_FEWEST_STEPS = 200


def launch(job: Job, processes: int | None) -> Checkpoint:
    group, count, settings = launched(), len(job.targets), job.settings
    started = 1 if group.size > 1 or not settings.epochs else processes or _fastest_processes(job)
    members = max(started, group.size)
    check_processes(job.device, started)
    if members > 1 and count // settings.steps_per_epoch(count) < 2 * members:
        raise EdgeError(f"each of {members} processes needs two pictures of a batch: raise --batch-size, or use fewer")
    if settings.epochs:
        how = "1 process" if members == 1 else f"{members} processes"
        log.info("Training on %s, in %s: %d images, %d for validation", job.device, how, count, len(job.splits.valid))
    run(job, group) if started == 1 else run_locally(partial(run, job), started)
    return Checkpoint.load(job.out)


def _fastest_processes(job: Job) -> int:
    settings, count = job.settings, len(job.targets)
    steps = settings.epochs_for(count) * settings.steps_per_epoch(count)
    if job.device != "cpu" or settings.freeze_trunk or steps < _FEWEST_STEPS:
        return 1
    return max(1, min(available_cpus(), settings.batch_size // _SMALLEST_SHARE))


def has_state(out: Path) -> bool:
    return (out / resume.FILE).exists()


def has_model(out: Path) -> bool:
    return (out / checkpoint.FILE).exists()


def check_folder(out: Path, resuming: bool) -> None:
    """A run must not overwrite another's work."""
    if not launched().leads:
        return
    if has_model(out) and not has_state(out):
        raise EdgeError(f"{out}: holds a checkpoint with nothing to resume from. Choose another --out")
    if has_state(out) and not resuming:
        raise EdgeError(f"{out}: holds an earlier run. Pass --resume to continue it, or choose another --out")


@contextmanager
def claim(out: Path, resuming: bool) -> Iterator[None]:
    """Hold `out` for this run."""
    out.mkdir(parents=True, exist_ok=True)
    if not launched().leads:
        yield
        return
    with exclusive(out, f"{out}: another training is writing here"):
        check_folder(out, resuming)
        for leftover in out.glob(".*.part"):
            leftover.unlink()
        yield
