"""What a Python caller can count on."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from edge_export import export
from edge_export.gate.samples import write_demo, write_gate_samples
from edge_export.sources import Trained
from edge_runtime import Analyzer, EdgeError
from edge_train import Checkpoint
from support import released
from support.commands import run

LEAVES_THE_PROCESS_ALONE = """
import ctypes, os, sys, warnings
import edge_export, edge_train, edge_export.pipeline, edge_train.training.pipeline, edge_train.models.cpu.channels_last
import sklearn.metrics, threadpoolctl

def allocator():
    # A large block is mapped apart, and so starts just after a page does, unless keep_freed_memory has been called.
    malloc = ctypes.CDLL(None).malloc
    malloc.restype = ctypes.c_size_t
    return malloc(1 << 29) % 4096

def state():
    pools = {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    return allocator(), pools, list(warnings.filters), dict(os.environ)

os.environ["OPENCV_LOG_LEVEL"] = "INFO"
before = state()
import edge_runtime.camera
folder, out = sys.argv[1:]
lists = {name: f"{folder}/{name}.txt" for name in ("train", "valid", "labels")}
edge_train.train("album", **lists, size=64, epochs=1, out=f"{out}/run")
assert edge_export.export(f"{out}/run", out=f"{out}/bundle").passed
assert edge_export.parity(f"{out}/bundle", f"{out}/run").passed
after = state()
assert after[0] == before[0] and before[1].items() <= after[1].items() and after[2:] == before[2:], (before, after)
"""
MANUALS_NAMES = """
import edge_train
edge_train.twins.joined, edge_train.Checkpoint.load, edge_train.evaluate
import edge_export
edge_export.starters.pack
from edge_runtime import Analyzer, EdgeError, Face, ImageError, Pixels, Result, Tags
from edge_runtime.camera import Watcher
from edge_runtime.camera.sources import VideoSource
from edge_runtime.library import Query, scan, search, write_gallery, write_sidecars
from edge_runtime.memory import keep_freed_memory
"""
RELEASED_ANSWERS = """
import edge_train, json, sys
from pathlib import Path
from edge_export.starters import starters
from edge_runtime.decoding import decode
pixels = lambda model: model.preprocessing(decode(sys.argv[1], model.preprocessing.need).image)[None]
print(json.dumps([model.predict(iter([pixels(model)]))[0].tolist() for model in starters()]))
"""


def test_imports_go_one_way():
    run("lint-imports", "--no-cache", cwd=Path(__file__).parents[2])


def test_the_manuals_names_import():
    subprocess.run([sys.executable, "-c", MANUALS_NAMES], check=True)


def test_training_export_and_the_gate_leave_the_callers_process_alone(trained, tmp_path):
    subprocess.run([sys.executable, "-c", LEAVES_THE_PROCESS_ALONE, trained["album"], tmp_path], check=True)


@pytest.mark.parametrize(("version", "quantize"), [("0.1.0", ()), ("0.2.0", "int8")])
def test_released_checkpoints_export_with_their_answers(tmp_path, version, quantize):
    """0.2.0's age model is mirrored twins. int8 needs photos: the activation ranges that it stored are not enough."""
    tree = released.unpack(version, tmp_path / "release")
    write_demo(tmp_path)
    tags, ages = json.loads(released.python(tree, RELEASED_ANSWERS, tmp_path / "face.jpg"))
    models = [Trained.of(Checkpoint.load(folder), is_starter=True) for folder in tree.glob("export/*/starter_models/*")]
    if quantize:
        with pytest.raises(EdgeError, match="Pass --data"):
            export(*models, out=tmp_path / "int8", quantize=quantize)
        (twins,) = (model for model in models if model.checkpoint.architecture.twin)
        write_gate_samples(faces := tmp_path / "faces", of_faces=True)
        (verdict,) = export(twins, out=tmp_path / "int8", quantize=quantize, data=faces, crops=True, lean=True).verdicts
        assert not verdict.failed  # So few photos can refuse it, but cannot pass it.
    assert export(*models, out=tmp_path / "bundle").passed
    analyzer = Analyzer(tmp_path / "bundle", precision="float")
    np.testing.assert_allclose(list(analyzer.tag(tmp_path / "face.jpg").scores.values()), tags, atol=1e-4)
    assert analyzer.age_of_crop(tmp_path / "face.jpg").age == pytest.approx(np.arange(101) @ ages, abs=0.01)
