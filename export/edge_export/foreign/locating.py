"""Which file a foreign model's name stands for."""

import shlex
from pathlib import Path

from edge_runtime.errors import EdgeError
from edge_runtime.files import Place
from edge_train.checkpoint import FILE

# The names that Paddle 1 gave a static model's two files.
OLD_PROGRAM, OLD_WEIGHTS = "__model__", "__params__"
# Hugging Face keeps ONNX files in a folder of this name, below their configuration.
ONNX_FOLDER = "onnx"
_PADDLE_3 = """{path}: is in Paddle 3's format. Convert it to ONNX, in an environment of its own, and export that:
  pip install paddlepaddle==3.3.1 paddle2onnx==2.1.0 packaging setuptools
  paddle2onnx --model_dir {folder} --model_filename {program} --params_filename {weights} --save_file {onnx}"""
_WEIGHTS_ALONE = """{path}: holds weights, but not the network. Save a static model where that is defined,
and export it. In PaddleClas:
  python tools/export_model.py -c CONFIG.yaml -o Global.pretrained_model={stem}
In a script of your own:
  network.set_state_dict(paddle.load({text!r}))
  network.eval()
  paddle.jit.save(network, "inference", [paddle.static.InputSpec([None, 3, 224, 224])])"""


def is_static(path: Path) -> bool:
    """Whether it is named as the program of a Paddle static model."""
    return path.suffix.lower() == ".pdmodel" or path.name == OLD_PROGRAM


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def model_file(name: Place) -> Path | None:
    """The foreign model that a name stands for. None if it can only be a checkpoint."""
    path = Path(name)
    files = _candidates(path)
    for is_model in (is_static, is_onnx):
        found = [file for file in files if is_model(file) and (file.exists() or file == path)]
        if len(found) > 1:
            raise EdgeError(f"{path}: holds several models ({', '.join(file.name for file in found)}). Name one")
        if found:
            return found[0]
    _refuse_other_paddle_files(files)
    return None


def _candidates(path: Path) -> list[Path]:
    if path.is_dir():
        if (path / FILE).exists():
            return []
        files = sorted(path.iterdir())
        return files if any(map(is_onnx, files)) else [*files, *sorted(path.glob(f"{ONNX_FOLDER}/*"))]
    if path.name == OLD_WEIGHTS:
        return [path.with_name(OLD_PROGRAM)]
    return [path.with_suffix(".pdmodel"), path] if path.suffix == ".pdiparams" else [path]


def _refuse_other_paddle_files(files: list[Path]) -> None:
    """Paddle 3's format and bare weights get the commands that convert them."""
    for file in files:
        if file.suffix == ".pdiparams" or (file.suffix == ".json" and file.with_suffix(".pdiparams").exists()):
            if not (program := file.with_suffix(".json")).exists():
                raise EdgeError(f"{file}: has neither a .pdmodel nor a .json beside it, which would hold the network")
            parts = {"folder": file.parent, "program": program.name, "weights": f"{file.stem}.pdiparams"}
            quoted = {
                key: shlex.quote(str(part)) for key, part in (parts | {"onnx": file.with_suffix(".onnx")}).items()
            }
            raise EdgeError(*(line.format(path=program, **quoted) for line in _PADDLE_3.splitlines()))
    if weights := next((file for file in files if file.suffix == ".pdparams"), None):
        stem, lines = shlex.quote(str(weights.with_suffix(""))), _WEIGHTS_ALONE.splitlines()
        raise EdgeError(*(line.format(path=weights, stem=stem, text=str(weights)) for line in lines))
