"""A foreign model as an original for the export."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import add, session_of, tidy
from edge_export.convert.onnx_files import for_any_batch, standardised, widened
from edge_export.convert.static import StaticModel
from edge_export.foreign.description import Shape
from edge_export.foreign.inputs import InputFormat
from edge_export.foreign.outputs import OutputKind, output_kind
from edge_export.sources import Batches, Original, Quantization
from edge_runtime.parallel import available_cpus, ordered_map
from edge_runtime.sessions import Session

# How far an fp16 model's own outputs may be from its float32 form's, as a share of the largest.
_HALF_TOLERANCE = 0.03


@dataclass(frozen=True)
class Runner:
    """Runs a model as it is, in the framework that its file is for, on batches of our planes."""

    model: Session | StaticModel
    takes: InputFormat

    def rows(self, batches: Batches, outputs: int) -> np.ndarray:
        """A row of that many outputs for each picture."""
        if isinstance(self.model, StaticModel):
            return self.model.run(map(self.takes.converted, batches)).reshape(-1, outputs)
        return np.concatenate(list(ordered_map(self._batch_rows, batches, available_cpus(), 1)))

    def _batch_rows(self, planes: np.ndarray) -> np.ndarray:
        assert isinstance(self.model, Session)
        count, rows = self.takes.batch or len(planes), []
        for start in range(0, len(planes), count):
            filled = np.resize(planes[start : start + count], (count, *planes.shape[1:]))
            rows.append(self.model.run(self.takes.converted(filled))[0].reshape(count, -1))
        return np.concatenate(rows)[: len(planes)]


@dataclass(frozen=True)
class Foreign:
    """Such a model at its real size, and what running it has shown."""

    graph: ir.Model
    """From float32 NCHW planes of three colours to a float32 row of scores for each picture."""
    static: StaticModel | None
    """Its static model, if that takes and returns the same as the graph."""
    original: Runner
    outputs: int
    kind: OutputKind | None
    """None if its outputs are neither logits nor probabilities."""
    one_at_a_time: bool
    source: str
    scratch: TemporaryDirectory[str]
    """It holds the static models."""
    quantization: Quantization | None = None
    """Of a file that is quantized. All the other fields are then of the float model inside it."""

    @classmethod
    def tried(
        cls, graph: ir.Model, static: StaticModel | None, size: Shape, scratch: TemporaryDirectory[str]
    ) -> "Foreign":
        """Adapt a graph, and check it against the model as it is. Raises ValueError, or ONNX Runtime's errors."""
        source = "Paddle static model" if static else "ONNX model"
        takes = InputFormat.of_graph(graph)
        probe = _probe(takes, size)
        if (wide := widened(graph)) is not None:
            # Its own rounding is ten times the gate's limit for float, so the float32 form is the original.
            _check_widened(graph, wide, probe)
            graph, static, takes = wide, None, InputFormat.of_graph(wide)
        session, count = session_of(graph, quiet=True), takes.batch or len(probe)
        returned = session.run(takes.converted(probe[:count]))[0]
        if returned.dtype != np.float32 or (count > 1 and returned.shape[:1] != (count,)):
            raise ValueError(f"it returns {returned.dtype} of shape {returned.shape}, not a row of scores for each")
        outputs = returned.size // count
        expected = Runner(session, takes).rows(iter([probe]), outputs)
        original = Runner(static or session, takes)

        graph = takes.adapted(graph, size)
        if returned.shape != (count, outputs):
            _return_rows(graph, outputs)
        if static is None or not takes.is_ours or returned.shape != (count, outputs):
            graph, static = standardised(graph), None
        is_free = _gives(free := for_any_batch(graph.clone()), probe, expected)
        if not is_free and takes.batch != 1:
            raise ValueError("its answers depend on the batch size. Export it for a batch of 1")
        kind = output_kind(graph, expected)
        return cls(free if is_free else graph, static, original, outputs, kind, not is_free, source, scratch)

    def with_class_weights(self, weights: np.ndarray) -> "Foreign":
        """With a graph whose probabilities are multiplied by these, and then sum to 1 again."""
        model = self.graph.clone()
        graph, scores = model.graph, model.graph.outputs[0]
        if self.kind and self.kind.are_logits:
            result = add(graph, "Add", scores, np.log(weights))
        else:
            weighted = add(graph, "Mul", scores, weights)
            result = add(graph, "Div", weighted, add(graph, "ReduceSum", weighted, np.array([1])))
        result.dtype = ir.DataType.FLOAT
        graph.outputs[0] = result
        return replace(self, graph=tidy(model), static=None)


def _probe(takes: InputFormat, size: Shape) -> np.ndarray:
    """A batch of noise in the range of the model's input."""
    count = max(takes.batch or 0, 3)
    noise = np.random.default_rng(0).normal(0, np.linspace(0.5, 1, count), (*size, 3, count)).transpose(3, 2, 0, 1)
    if takes.takes_pixels:
        noise = (128 + 60 * noise).round().clip(0, 255)
    return np.ascontiguousarray(noise, np.float32)


def _check_widened(half: ir.Model, wide: ir.Model, probe: np.ndarray) -> None:
    runners = [Runner(session_of(graph, quiet=True), InputFormat.of_graph(graph)) for graph in (half, wide)]
    expected, found = (runner.rows(iter([probe]), -1) for runner in runners)
    if not abs(found - expected).max() <= _HALF_TOLERANCE * max(abs(found).max(), 1):
        raise ValueError("it gives other answers in float32 than in its own fp16. Start from the float model")


def _return_rows(model: ir.Model, outputs: int) -> None:
    rows = add(model.graph, "Reshape", model.graph.outputs[0], np.array([-1, outputs]))
    rows.dtype = ir.DataType.FLOAT
    model.graph.outputs[0] = rows


def _gives(model: ir.Model, probe: np.ndarray, expected: np.ndarray) -> bool:
    """Whether a model gives those outputs in batches of other sizes."""
    try:
        session = session_of(model, quiet=True)
        found = np.concatenate([session.run(part)[0] for part in np.split(probe, [1])])
    except Exception:  # ONNX Runtime's share no base class.
        return False
    return found.shape == expected.shape and np.allclose(found, expected, 1e-3, 1e-4)


@dataclass(frozen=True, kw_only=True)
class Imported(Original):
    model: Foreign = field(repr=False)
    class_threshold: float | None = None
    """The original's probability from which the second of two classes is the answer. Its graph has that built in."""

    def with_class_threshold(self, threshold: float) -> "Imported":
        """With its two probabilities rescaled, so that the second is the larger from a threshold above 0."""
        model = self.model.with_class_weights(_class_weights(threshold)) if threshold else self.model
        return replace(self, model=model, class_threshold=threshold)

    def predict(self, batches: Batches) -> np.ndarray:
        """By the framework that the file is for."""
        runner = self.model.original
        if self.quantization:
            runner = replace(runner, model=self.quantization.static)
        rows = runner.rows(map(self.io.inputs, batches), self.model.outputs)
        probabilities = self.io.probabilities(rows, self.task)
        if not self.class_threshold:
            return probabilities
        weighted = probabilities * _class_weights(self.class_threshold)
        return weighted / weighted.sum(axis=1, keepdims=True)

    @property
    def quantization(self) -> Quantization | None:
        return self.model.quantization

    def in_float(self) -> "Imported":
        return replace(self, model=replace(self.model, quantization=None)) if self.quantization else self

    def foreign_graph(self) -> ir.Model:
        return self.model.graph

    def converted(self, folder: Path) -> tuple[StaticModel | None, ir.Model]:
        return self.model.static, self.model.graph.clone()

    def provenance(self) -> dict[str, Any]:
        threshold = {"class_threshold": self.class_threshold} if self.class_threshold else {}
        source = f"quantized {self.model.source}" if self.quantization else self.model.source
        return {"source": source, **threshold}


def _class_weights(threshold: float) -> np.ndarray:
    """The factors that make the probabilities 1 - threshold and threshold equal."""
    return np.array([threshold, 1 - threshold], np.float32)
