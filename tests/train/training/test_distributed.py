"""Real processes, joined by pipes or on loopback."""

import contextlib
import os
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from edge_train import train
from edge_train.checkpoint import Checkpoint
from support.commands import command, run
from support.toy_data import SIZE, make_lists, sources, training_arguments


@pytest.fixture(scope="module")
def lists(tmp_path_factory):
    """63 pictures, so that some batches split unevenly."""
    return make_lists(tmp_path_factory.mktemp("group"), "album", (63, 21))


def network_sockets(parent):
    """The TCP sockets on which that process's children listen."""
    listening = {
        f"socket:[{fields[9]}]"
        for table in Path("/proc/net").glob("tcp*")
        for fields in map(str.split, table.read_text().splitlines())
        if fields[3] == "0A"
    }
    held = set()
    for child in Path(f"/proc/{parent}/task/{parent}/children").read_text().split():
        with contextlib.suppress(OSError):
            held |= {str(handle.readlink()) for handle in Path(f"/proc/{child}/fd").iterdir()}
    return held & listening


def test_launched_and_local_processes_reach_the_weights_of_one(lists, tmp_path):
    """With a frozen trunk there are no batch statistics, so only rounding may differ."""
    arguments = [*map(str, training_arguments(lists, "album", 3)), "--freeze-trunk", "--out"]
    run("edge-train", *arguments, tmp_path / "one")
    fitted = train("album", out=tmp_path / "fit", freeze_trunk=True, size=SIZE, **sources(lists))
    start = fitted.weights["classifier.weight"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    shared = {"PADDLE_TRAINERS_NUM": "2", "PADDLE_MASTER": address, "GLOO_SOCKET_IFNAME": "lo"}
    shared |= {"PADDLE_CURRENT_ENDPOINT": address, "PADDLE_TRAINER_ENDPOINTS": f"{address},{address}"}
    members = [
        subprocess.Popen(
            command("edge-train", *arguments, tmp_path / "two"),
            env=os.environ | shared | {"PADDLE_TRAINER_ID": rank},
        )
        for rank in "01"
    ]
    assert [member.wait(300) for member in members] == [0, 0]
    run("edge-train", *arguments, tmp_path / "three", "--processes", "3")
    one, *others = (load_file(tmp_path / name / "resume.safetensors") for name in ("one", "two", "three"))
    steps = one["classifier.weight"] - start
    assert abs(steps).mean() > 0.001
    for other in others:
        assert np.quantile(abs(one["classifier.weight"] - other["classifier.weight"]), 0.99) < 1e-4


def test_two_processes_learn_end_with_their_parent_and_resume(lists, tmp_path):
    arguments = ["edge-train", *training_arguments(lists, "album", 14), "--processes", "2", "--out", tmp_path]
    with subprocess.Popen(command(*arguments), stderr=subprocess.PIPE) as parent:
        while not (tmp_path / "curves.png").exists() and parent.poll() is None:
            assert not network_sockets(parent.pid)
            time.sleep(0.02)
        children = Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text().split()
        parent.kill()
        assert b"Epoch 14" not in parent.communicate(timeout=10)[1]  # The pipe closes when the last child ends.
    assert len(children) >= 2
    assert "Resuming after step" in run(*arguments, "--resume").stderr
    assert Checkpoint.load(tmp_path).metrics["mAP"] > 0.95
    assert "seed was 0, is 1" in run(*arguments, "--resume", "--seed", "1", status=1).stderr
