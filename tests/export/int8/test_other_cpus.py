"""The starter tagger on emulated CPUs. Haswell has AVX2 without VNNI, and Denverton has no AVX at all."""

import json
import os
import platform
import subprocess
import sys

import pytest

from edge_export.bundling.assembly import Assembly, Conversion
from edge_export.convert.float_graph import fold_into_convs
from edge_export.gate.samples import write_demo, write_gate_samples
from edge_export.int8.quantizer import Quantizer
from edge_export.sources import starters
from edge_export.splits import ExportSplits
from support.commands import json_lines, program

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="these emulate x86 with this Python")


def emulated(cpu, *arguments):
    command = [program("qemu-x86_64"), "-cpu", cpu, sys.executable, "-m", "edge_runtime", *arguments, "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    """With the mend for saturation (True) and without it."""
    folder, model, made = tmp_path_factory.mktemp("cpus"), starters()[0], {}
    static = model.to_static(folder / "static")
    quantizer = Quantizer(
        model,
        static,
        graph := fold_into_convs(static.to_onnx()),
        ExportSplits(write_gate_samples(folder / "samples", False)),
        folder,
    )
    for mended in (True, False):
        (assembly := Assembly(folder / str(mended))).folder.mkdir()
        int8 = quantizer.onnx(quantizer.first_recipe, limit_pairs=mended)
        assembly.add_model(
            Conversion(model, {"float": model.to_onnx(model.io.wrap(graph, model.task)), "int8": int8}, {}, {})
        )
        made[mended] = assembly.seal().folder
    return made


@pytest.mark.parametrize("cpu", ["Haswell", "Denverton"])
def test_the_answers_are_the_native_ones(bundles, cpu, tmp_path):
    if cpu == "Denverton" and os.environ.get("OPENBLAS_CORETYPE"):
        pytest.skip("OPENBLAS_CORETYPE forces AVX kernels on NumPy. The C example's test covers Denverton without it")
    assert emulated(cpu, "check", "--bundle", bundles[True])[0] == 0
    write_demo(tmp_path)
    arguments = ("tag", tmp_path / "photos", "--bundle", bundles[True])
    for there, here in zip(emulated(cpu, *arguments)[1], json_lines("edge-run", *arguments), strict=True):
        assert there["scores"] == pytest.approx(here["scores"], abs=0.02)


def test_without_the_mend_the_self_test_fails_on_haswell(bundles):
    status, (outcome,) = emulated("Haswell", "check", "--bundle", bundles[False])
    assert (status, outcome["passed"]) == (1, False)
