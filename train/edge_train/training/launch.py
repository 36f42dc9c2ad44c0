"""From checked data to a checkpoint: the output folder, and how many processes do the work."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from edge_runtime.errors import EdgeError
from edge_runtime.files import exclusive
from edge_runtime.parallel import available_cpus
from edge_train import checkpoint
from edge_train.checkpoint import Checkpoint
from edge_train.models.devices import check_processes, use_device
from edge_train.training import resume
from edge_train.training.distributed import Processes, run_locally
from edge_train.training.run import Job

log = logging.getLogger(__name__)
# Each process normalises its own share of a batch, and fewer pictures than this give noisy statistics.
_SMALLEST_SHARE = 16
# In a shorter run, starting processes takes longer than they save.
_FEWEST_STEPS = 200


def _fastest_processes(job: Job) -> int:
    settings = job.settings
    steps = settings.epochs * settings.steps_per_epoch(len(job.data.train))
    if job.device != "cpu" or settings.freeze_trunk or steps < _FEWEST_STEPS:
        return 1
    return max(1, min(available_cpus(), settings.batch_size // _SMALLEST_SHARE))


def train(job: Job, *, resuming: bool = False, processes: int | None = 1) -> Checkpoint:
    """Train, and keep in `job.out` the epoch that validates best.

    `processes` is how many to start on this machine, or None for the fastest number. They import the main module, so
    a script needs its `if __name__ == "__main__"`. Under Paddle's launcher, none are started.
    """
    job = replace(job, device=use_device(job.device))
    group, count = Processes.launched(), len(job.data.train)
    started = 1 if group.size > 1 else processes or _fastest_processes(job)
    members = max(started, group.size)
    check_processes(job.device, started)
    if members > 1 and count // job.settings.steps_per_epoch(count) < 2 * members:
        raise EdgeError(f"each of {members} processes needs two pictures of a batch: raise --batch-size, or use fewer")
    message = "Training on %s, in %s: %d images, %d for validation"
    log.info(message, job.device, "1 process" if members == 1 else f"{members} processes", count, len(job.data.valid))
    if not group.leads:
        job.run()
    else:
        with _claim(job.out, resuming):
            job.run() if started == 1 else run_locally(job.run, started)
    return Checkpoint.load(job.out)


@contextmanager
def _claim(out: Path, resuming: bool) -> Iterator[None]:
    """Hold `out` for this run, which must not overwrite another's work."""
    out.mkdir(parents=True, exist_ok=True)
    with exclusive(out, f"{out}: another training is writing here"):
        has_state, has_model = (out / resume.FILE).exists(), (out / checkpoint.FILE).exists()
        if has_model and not has_state:
            raise EdgeError(f"{out}: holds a checkpoint with nothing to resume from. Choose another --out")
        if has_state and not resuming:
            raise EdgeError(f"{out}: holds an earlier run. Pass --resume to continue it, or choose another --out")
        for leftover in out.glob(".*.part"):
            leftover.unlink()
        yield
