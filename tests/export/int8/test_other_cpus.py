"""The starter models on emulated CPUs. Haswell has AVX2 without VNNI, and Denverton has no AVX at all."""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from edge_export.bundling.assembly import Assembly, Conversion
from edge_export.gate.samples import generated_pixels, write_demo
from edge_export.int8.quantize import QuantConfig, quantize
from edge_export.sources import starters
from support.commands import json_lines, program
from support.int8_graphs import float_graph

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="these emulate x86 with this Python")


def emulated(cpu, *arguments):
    command = [program("qemu-x86_64"), "-cpu", cpu, sys.executable, "-m", "edge_runtime", *arguments, "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize("cpu", ["Haswell", "Denverton"])
def test_both_models_give_the_native_answers(plain_starters, cpu, tmp_path):
    if cpu == "Denverton" and os.environ.get("OPENBLAS_CORETYPE"):
        pytest.skip("OPENBLAS_CORETYPE forces AVX kernels on NumPy. The C example's test covers Denverton without it")
    status, tests = emulated(cpu, "check", "--bundle", plain_starters)
    assert (status, [test["task"] for test in tests]) == (0, ["album", "age"])
    assert max(test["difference"] for test in tests) <= 0.002
    write_demo(tmp_path)
    arguments = ("tag", tmp_path / "photos", "--bundle", plain_starters)
    for there, here in zip(emulated(cpu, *arguments)[1], json_lines("edge-run", *arguments), strict=True):
        assert there["scores"] == pytest.approx(here["scores"], abs=0.002)


def test_both_models_give_the_native_answers_on_arm(plain_starters):
    program("qemu-aarch64")
    if not os.environ.get("CI"):
        pytest.skip("it downloads an Arm Python: run tests/check_aarch64.sh, or set CI")
    script = Path(__file__).parents[2] / "check_aarch64.sh"
    tests = list(map(json.loads, subprocess.check_output([script, plain_starters]).splitlines()))
    assert [(test["task"], test["precision"]) for test in tests] == [("album", "int8"), ("age", "int8")]
    assert max(test["difference"] for test in tests) <= 0.002


def test_without_the_mend_for_saturation_the_self_test_fails_on_haswell(tmp_path):
    model = starters()[0]
    graph, pictures = float_graph(model.floats(tmp_path / "static").graph), generated_pixels(model.preprocessing.shape)
    (assembly := Assembly(tmp_path / "bundle")).folder.mkdir()
    int8 = quantize(graph, pictures, QuantConfig(limit_pairs=False)).model
    assembly.add_model(Conversion(model, {"int8": model.to_onnx(int8)}, {}, {}))
    status, (outcome,) = emulated("Haswell", "check", "--bundle", assembly.seal().folder)
    assert (status, outcome["passed"]) == (1, False)
