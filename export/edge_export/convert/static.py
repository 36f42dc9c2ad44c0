"""Paddle's static models: saving, running, calibrating with PaddleSlim and converting. All that is tied to Paddle 2."""

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import paddle
from paddle.base.proto import framework_pb2

from edge_train.checkpoint import Checkpoint
from edge_train.models.conversion import StaticModelError, quietly, save_static, static_to_onnx
from edge_train.progress import progress

_RANGE = "@scale"


@contextlib.contextmanager
def _static_mode(scope: Any = None) -> Iterator[Any]:
    paddle.enable_static()
    try:
        programs = paddle.static.program_guard(paddle.static.Program(), paddle.static.Program())
        with quietly(), programs, paddle.static.scope_guard(scope or paddle.static.Scope()):
            yield paddle.static.Executor(paddle.CPUPlace())
    finally:
        paddle.disable_static()


@dataclass(frozen=True)
class StaticModel:
    """`prefix`.pdmodel and `prefix`.pdiparams. It takes normalised NCHW floats."""

    prefix: Path

    @property
    def files(self) -> tuple[Path, Path]:
        return Path(f"{self.prefix}.pdmodel"), Path(f"{self.prefix}.pdiparams")

    @classmethod
    def in_folder(cls, folder: Path) -> "StaticModel":
        return cls(folder / "model")

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint, folder: Path) -> "StaticModel":
        # Names start afresh, so that they are the ones that a checkpoint's activation ranges use.
        with paddle.utils.unique_name.guard():
            save_static(checkpoint.network(), checkpoint.preprocessing.size, folder / "model")
        return cls.in_folder(folder)

    def copied(self, folder: Path) -> "StaticModel":
        """Without the Python call stack that Paddle stores in each operator, which is full of the user's paths."""
        folder.mkdir(parents=True)
        copy, program = StaticModel.in_folder(folder), framework_pb2.ProgramDesc.FromString(self.files[0].read_bytes())
        for attribute in (attribute for block in program.blocks for op in block.ops for attribute in op.attrs):
            if attribute.name == "op_callstack":
                del attribute.strings[:]
        copy.files[0].write_bytes(program.SerializeToString())
        shutil.copyfile(self.files[1], copy.files[1])
        return copy

    @contextlib.contextmanager
    def loaded(self) -> Iterator[tuple[Any, Any, list[str], list[Any]]]:
        """An executor, the program, its inputs' names and its outputs. Paddle's global scope has its weights."""
        with _static_mode() as executor:
            try:
                yield executor, *paddle.static.load_inference_model(str(self.prefix), executor)
            except (OSError, RuntimeError, ValueError) as error:
                reason = str(error).strip().splitlines()[-2:]
                raise StaticModelError(f"Paddle cannot use the static model: {' '.join(reason)}") from error

    def resized(self, folder: Path, shape: tuple[int, int]) -> "StaticModel":
        """A copy that declares that height and width, and a batch of 1 unless it takes any."""
        file = (copy := self.copied(folder)).files[0]
        with _static_mode():
            program = paddle.static.Program.parse_from_string(file.read_bytes())
            block = program.global_block()
            x = block.var(next(op for op in block.ops if op.type == "feed").output_arg_names[0])
            if tuple(x.shape) != (wanted := (min(x.shape[0], 1), 3, *shape)):
                x.desc.set_shape(wanted)
                for op in (op for op in block.ops if op.type not in ("feed", "fetch") and op._has_kernel(op.type)):
                    op.desc.infer_shape(block.desc)  # paddle2onnx reads the shapes between the operators too.
                file.write_bytes(program.desc.serialize_to_string())
        return copy

    def signature(self) -> tuple[list[int], list[str]]:
        """The input's shape, and the operators."""
        with self.loaded() as (_, program, feeds, fetches):
            if len(feeds) != 1 or len(fetches) != 1:
                raise StaticModelError(
                    f"a classifier has one input and one output, not {len(feeds)} and {len(fetches)}"
                )
            block = program.global_block()
            return list(block.var(feeds[0]).shape), [op.type for op in block.ops]

    def run(self, batches: Iterator[np.ndarray]) -> np.ndarray:
        """By Paddle's plain executor, which simulates int8 the same way on every CPU."""
        with self.loaded() as (executor, program, feeds, fetches):
            if program.global_block().var(feeds[0]).shape[0] == 1:
                batches = (one[None] for batch in batches for one in batch)
            return np.concatenate([executor.run(program, {feeds[0]: batch}, fetches)[0] for batch in batches])

    def quantized(self, folder: Path, images: np.ndarray) -> "StaticModel":
        """PaddleSlim's post-training int8. Each range is the mean of the pictures' greatest magnitudes."""
        with self.loaded() as (_, program, feeds, _fetches):
            name, batch = feeds[0], 1 if program.global_block().var(feeds[0]).shape[0] == 1 else 4
        shown = _Images(images)
        with _static_mode() as executor:
            from paddleslim.quant import quant_post_static

            feed = paddle.static.data(name, [None, *images.shape[1:]], "float32")
            loader = paddle.io.DataLoader(
                shown, feed_list=[feed], places=paddle.CPUPlace(), return_list=False, batch_size=batch
            )
            try:
                quant_post_static(
                    executor,
                    str(self.prefix.parent),
                    str(folder),
                    data_loader=loader,
                    model_filename=self.files[0].name,
                    params_filename=self.files[1].name,
                    algo="avg",
                    onnx_format=True,
                )
            except (MemoryError, OSError):
                raise
            except Exception as error:  # It fails on unusual operators, with any kind of exception.
                raise StaticModelError(f"PaddleSlim cannot quantize it: {type(error).__name__}: {error}") from error
        return StaticModel.in_folder(folder)

    def activation_ranges(self) -> dict[str, float]:
        """Of an int8 model: the largest magnitude that each activation can take."""
        with self.loaded() as (_, program, _feeds, _fetches):
            return {name: float(np.array(tensor).item()) for name, tensor in _range_tensors(program).items()}

    def set_activation_ranges(self, ranges: dict[str, float]) -> None:
        with self.loaded() as (executor, program, feeds, fetches):
            for name, tensor in _range_tensors(program).items():
                if name not in ranges:
                    raise StaticModelError(f"the checkpoint has no activation range for {name}: pass --calibration")
                tensor.set(np.full(tensor.shape(), ranges[name], np.float32), paddle.CPUPlace())
            inputs = [program.global_block().var(feeds[0])]
            paddle.static.save_inference_model(str(self.prefix), inputs, fetches, executor, program=program)

    def to_onnx(self) -> ir.Model:
        return static_to_onnx(self.prefix)


def _range_tensors(program: Any) -> dict[str, Any]:
    names = {op.input("Scale")[0] for op in program.global_block().ops if op.type == "quantize_linear"}
    scope = paddle.static.global_scope()
    return {name.removesuffix(_RANGE): scope.find_var(name).get_tensor() for name in sorted(names)}


class _Images(paddle.io.Dataset):
    """It shows the progress of whoever reads it."""

    def __init__(self, images: np.ndarray) -> None:
        self._images = images
        self._steps = iter(progress(range(len(images)), "Calibrating with PaddleSlim", len(images)))

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, index: int) -> list[np.ndarray]:
        next(self._steps, None)
        if index == len(self._images) - 1:
            next(self._steps, None)  # That closes the bar.
        return [self._images[index]]
