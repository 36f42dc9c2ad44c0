"""A foreign model's file: what it declares, and the model that it gives at a size."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from edge_export.convert.dequantizing import QUANTIZERS, UnknownQuantization, dequantized, to_onnx_with_peaks
from edge_export.convert.graphs import name
from edge_export.convert.onnx_files import load_onnx, redeclared
from edge_export.foreign.description import Shape
from edge_export.foreign.inputs import InputFormat
from edge_export.foreign.locating import is_static
from edge_export.foreign.models import Foreign
from edge_export.foreign.paddle_files import PaddleFiles
from edge_export.sources import Quantization
from edge_runtime.errors import CallError, EdgeError

_INT8 = ("quantize", "qlinear", "integer")


class ForeignFile:
    """A Paddle static model or an ONNX file, as it declares itself."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._model = model = PaddleFiles(path) if is_static(path) else load_onnx(path)
        self.metadata = {} if isinstance(model, PaddleFiles) else dict(model.metadata_props)
        try:
            if isinstance(model, PaddleFiles):
                self.takes = InputFormat.of(model.input_type, model.input_shape)
                self.outputs, operators = model.outputs, model.operators
            else:
                self.takes = InputFormat.of_graph(model)
                self.outputs = [name(output) for output in model.graph.outputs]
                operators = [node.op_type for node in model.graph.all_nodes()]
        except ValueError as error:
            raise EdgeError(f"{path}: {error}") from None
        self._is_quantized = not QUANTIZERS.isdisjoint(operators)
        for operator in operators:
            if operator not in QUANTIZERS and any(word in operator.lower() for word in _INT8):
                raise EdgeError(
                    f"{path}: is already quantized, with {operator}. "
                    "Start from the float model, or from the .pdmodel that PaddleSlim saved"
                )

    def position_of(self, output: str | int) -> int:
        """Of the output with that name, or that number from 0."""
        for choices in (self.outputs, [str(position) for position in range(len(self.outputs))]):
            if str(output) in choices:
                return choices.index(str(output))
        raise CallError(
            f"{self.path.name} has no output {output!r}. It has: {', '.join(self.outputs)}. "
            "The bundle's folder is --out"
        )

    def at(self, size: Shape, output: int) -> Foreign:
        """The model for pictures of that height and width, with the output at that position."""
        scratch = TemporaryDirectory()
        try:
            if isinstance(self._model, PaddleFiles):
                return self._from_paddle(self._model, size, output, scratch)
            return Foreign.tried(redeclared(self._model, self.takes.shape_at(size), output), None, size, scratch)
        except Exception as error:  # ONNX Runtime's share no base class.
            scratch.cleanup()
            if isinstance(error, UnknownQuantization):
                raise EdgeError(f"{self.path}: {error}. Start from the float model") from error
            reason = " ".join(str(error).split())[-400:]
            raise EdgeError(f"{self.path}: cannot be run on {size[0]} × {size[1]} pixels: {reason}") from error

    def _from_paddle(self, files: PaddleFiles, size: Shape, output: int, scratch: TemporaryDirectory[str]) -> Foreign:
        folder, quantization = Path(scratch.name), None
        static = files.staged(folder / "staged", output)
        static.signature()  # Paddle reports damaged weights here. paddle2onnx would end the process.
        if self.takes.is_ours:
            static = static.resized(folder / "model", size)
        if self._is_quantized:
            in_float, peaks = dequantized(static, folder / "float")
            graph, peaks = to_onnx_with_peaks(in_float, peaks, folder / "tapped")
            static, quantization = in_float, Quantization(peaks, static)
        else:
            graph = static.to_onnx()
        if not self.takes.is_ours:
            graph = redeclared(graph, self.takes.shape_at(size), 0)
        return replace(Foreign.tried(graph, static, size, scratch), quantization=quantization)
