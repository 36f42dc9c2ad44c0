"""Tiny graphs as taggers, for the int8 steps."""

from edge_export.convert.float_graph import fold_into_convs
from edge_export.convert.graphs import serialize, session_of
from edge_export.convert.model_io import ModelIO
from edge_export.gate.kernels import count_kernels
from edge_export.int8.quantize import FloatGraph
from edge_export.int8.ranges import RangeSource
from edge_runtime.parity.checks import log_odds
from edge_train.tasks import TASKS


def float_graph(model, io=None):
    return FloatGraph.of(RangeSource("ONNX Runtime", fold_into_convs(model)), io or ModelIO(), TASKS["album"])


def logits(model, pixels):
    return log_odds(session_of(model).run(pixels)[0], 1e-7)


def error(candidate, pixels):
    return abs(logits(candidate.model, pixels) - logits(candidate.graph.model, pixels)).mean()


def as_bytes(model, pixels):
    labels = list(map(str, range(logits(model, pixels[:1]).shape[1])))
    return serialize(model, ("n", *pixels.shape[1:3]), labels, ())


def kernels(candidate):
    """How many layers ONNX Runtime runs in int8, and how many convolutions in float."""
    return count_kernels(as_bytes(candidate.model, candidate.pictures))
