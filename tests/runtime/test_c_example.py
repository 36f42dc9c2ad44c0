import platform
import subprocess
from pathlib import Path

import pytest

from edge_runtime import Analyzer
from edge_runtime.pictures.decoding import decode
from support.commands import program


@pytest.mark.parametrize(("cpu", "tolerance"), [(None, 1e-3), ("Denverton", 0.002)])
def test_the_c_example_matches_python(starter_bundle, real_data, tmp_path, cpu, tolerance):
    if cpu and platform.machine() != "x86_64":
        pytest.skip("this emulates another x86 CPU")
    prefix = Path(program("mediamtx")).parents[1]  # conda-forge's ONNX Runtime is installed beside it.
    source = Path(__file__).parents[2] / "examples/tag_pixels.c"
    flags = [f"-I{prefix}/include/onnxruntime/core/session", f"-L{prefix}/lib"]
    flags += [f"-Wl,-rpath,{prefix}/lib", "-lonnxruntime", "-Wall", "-Werror"]
    subprocess.run([program("cc"), source, *flags, "-o", tmp_path / "tag"], check=True)

    analyzer, photos = Analyzer(starter_bundle, device="cpu"), sorted((real_data / "photos").iterdir())
    preprocessing = analyzer.bundle.model("album").preprocessing
    pixels = b"".join(preprocessing(decode(path, preprocessing.need).image).tobytes() for path in photos)
    command = [*([program("qemu-x86_64"), "-cpu", cpu] if cpu else []), tmp_path / "tag"]
    output = subprocess.check_output([*command, starter_bundle / "album.int8.onnx"], input=pixels).decode()
    for line, expected in zip(output.splitlines(), map(analyzer.tag, photos), strict=True):
        found = {label: float(score) for label, score in (cell.split("=") for cell in line.split())}
        assert found == pytest.approx({tag: expected.scores[tag] for tag in expected.tags}, abs=tolerance)
