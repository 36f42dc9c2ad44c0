"""A foreign model as an original for the export."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import session_of
from edge_export.convert.onnx_files import check_size, for_any_batch, load_onnx, resized, standardised
from edge_export.convert.static import StaticModel
from edge_export.foreign.outputs import OutputKind, output_kind
from edge_export.sources import Batches, Original
from edge_runtime.errors import EdgeError
from edge_runtime.parallel import available_cpus, ordered_map
from edge_runtime.sessions import Session

_INT8 = ("quantize", "qlinear", "integer")


class ForeignFile:
    """A Paddle 2 static model or an ONNX file, as it declares itself."""

    def __init__(self, path: Path) -> None:
        self.path, self._model = (
            path,
            StaticModel(path.with_suffix("")) if path.suffix.lower() == ".pdmodel" else load_onnx(path),
        )
        if isinstance(self._model, StaticModel):
            if not (parameters := self._model.files[1]).is_file():
                raise EdgeError(f"{parameters}: missing. It holds the weights of {path.name}")
            check_size(path, sum(file.stat().st_size for file in self._model.files))
            sides, operators = self._model.signature()
        else:
            sides = [side if isinstance(side, int) else -1 for side in self._model.graph.inputs[0].shape or ()]
            operators = [node.op_type for node in self._model.graph.all_nodes()]
        if len(sides) != 4 or sides[1] not in (-1, 3):
            raise EdgeError(f"{path}: takes {sides}, and not colour pictures as [batch, 3, height, width]")
        if any(word in name.lower() for name in operators for word in _INT8):
            raise EdgeError(f"{path}: is already quantized. Start from the float model")
        self.declared = (sides[2], sides[3]) if min(sides[2:]) > 0 else None

    def at(self, shape: tuple[int, int]) -> "Foreign":
        scratch, static = TemporaryDirectory(), None
        try:
            if isinstance(self._model, StaticModel):
                static = self._model.resized(Path(scratch.name, "model"), shape)
            graph = static.to_onnx() if static else resized(self._model, shape)  # type: ignore[arg-type]
            return Foreign.tried(graph, static, shape, scratch)
        except Exception as error:  # ONNX Runtime's share no base class.
            scratch.cleanup()
            reason = " ".join(str(error).split())[-400:]
            raise EdgeError(f"{self.path}: cannot be run on {shape[0]} × {shape[1]} pixels: {reason}") from error


@dataclass(frozen=True)
class Foreign:
    """Such a model at its real size, and what running it has shown."""

    graph: ir.Model
    static: StaticModel | None
    session: Session
    outputs: int
    kind: OutputKind | None
    """None if its outputs are neither logits nor probabilities."""
    one_at_a_time: bool
    scratch: TemporaryDirectory[str]
    """It holds the static model."""

    @classmethod
    def tried(
        cls, graph: ir.Model, static: StaticModel | None, shape: tuple[int, int], scratch: TemporaryDirectory[str]
    ) -> "Foreign":
        session, batch = session_of(graph, quiet=True), (graph.graph.inputs[0].shape or [None])[0]
        count = batch if isinstance(batch, int) and batch > 1 else 3
        probe = np.random.default_rng(0).normal(0, np.linspace(0.5, 1, count), (*shape, 3, count)).astype("f")
        expected = session.run(probe := np.ascontiguousarray(probe.transpose(3, 2, 0, 1)))[0]
        if expected.ndim != 2 or len(expected) != count or expected.dtype != np.float32:
            raise ValueError(f"it returns {expected.dtype} of shape {expected.shape}, not a row of scores for each")
        graph = graph if static else standardised(graph)
        try:
            freed = session_of(free := for_any_batch(graph.clone()), quiet=True)
            found = np.concatenate([freed.run(part)[0] for part in np.split(probe, [1])])
            is_free = found.shape == expected.shape and np.allclose(found, expected, 1e-3, 1e-4)
        except Exception:
            is_free = False
        if not is_free and batch != 1:
            raise ValueError("its answers depend on the batch size. Export it for a batch of 1")
        reference = freed if is_free and count == batch else session
        kind = output_kind(graph, expected)
        return cls(free if is_free else graph, static, reference, expected.shape[1], kind, not is_free, scratch)


@dataclass(frozen=True, kw_only=True)
class Imported(Original):
    model: Foreign = field(repr=False)

    def predict(self, batches: Batches) -> np.ndarray:
        """By the framework that the file is for."""
        floats: Iterator[np.ndarray] = map(self.io.inputs, batches)
        if self.model.static:
            return self.io.probabilities(self.model.static.run(floats), self.task)
        outputs = ordered_map(lambda batch: self.model.session.run(batch)[0], floats, available_cpus(), 1)
        return self.io.probabilities(np.concatenate(list(outputs)), self.task)

    def foreign_graph(self) -> ir.Model:
        return self.model.graph

    def converted(self, folder: Path) -> tuple[StaticModel | None, ir.Model]:
        return self.model.static, self.model.graph.clone()

    def provenance(self) -> dict[str, Any]:
        return {"source": "Paddle static model" if self.model.static else "ONNX model"}
