"""What a foreign model's outputs are: logits, probabilities, or the logarithms of probabilities."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import array, inputs, operator

_ACTIVATIONS = ("Sigmoid", "HardSigmoid", "Softmax", "LogSoftmax", "Exp")
_LAYERS = ("Conv", "MatMul", "Gemm", "Einsum")
# Only the first input of these holds scores. The others are shapes, axes or indices.
_REARRANGING = ("Reshape", "Squeeze", "Unsqueeze", "Slice", "Gather")
_TOLERANCE = 1e-3


@dataclass(frozen=True)
class OutputKind:
    name: str
    activation: str | None
    """The activation of the tasks that can use such outputs. None if any task can."""
    are_logits: bool
    """Whether the task's activation must still be applied."""


LOGITS = OutputKind("logits", None, are_logits=True)
SIGMOID = OutputKind("sigmoid", "sigmoid", are_logits=False)
SOFTMAX = OutputKind("softmax", "softmax", are_logits=False)
# The softmax of log-probabilities is the probabilities.
LOG_SOFTMAX = OutputKind("log-softmax", "softmax", are_logits=True)


def output_kind(model: ir.Model, scores: np.ndarray) -> OutputKind | None:
    """Judge by the model's last operators, and by `scores`, which are its outputs for a few inputs.

    The scores reveal a softmax that is spelt out in other operators. Returns None for outputs that have been through
    an activation and are no probabilities, such as percentages.
    """
    ends = _last_activations(model.graph.outputs[0])
    scores = scores.astype(np.float64)
    in_range = bool(((scores >= 0) & (scores <= 1 + _TOLERANCE)).all())
    if ends == {"Sigmoid"}:
        return SIGMOID if in_range else None
    if scores.shape[1] > 1:
        totals = scores.sum(axis=1)
        if in_range and np.allclose(totals, 1, atol=_TOLERANCE):
            return SOFTMAX
        if in_range and ends == {"Softmax"} and (totals < 1).all():  # A background class has been cut off.
            return SOFTMAX
        if ends == {"LogSoftmax"} or np.allclose(np.logaddexp.reduce(scores, axis=1), 0, atol=_TOLERANCE):
            return LOG_SOFTMAX
    if ends == {None}:
        return LOGITS
    return SIGMOID if in_range and None not in ends else None


def _last_activations(output: ir.Value) -> set[str | None]:
    """The activation that each of the model's heads has after its last layer, or None for a head that has none."""
    found: set[str | None] = set()
    pending, seen = [output], {output}
    while pending:
        node = pending.pop().producer()
        if node is not None and operator(node) in _ACTIVATIONS:
            found.add(operator(node))
        elif node is not None and (sources := _scores_read_by(node)):
            pending += set(sources) - seen
            seen.update(sources)
        else:
            found.add(None)
    return found


def _scores_read_by(node: ir.Node) -> list[ir.Value]:
    """The inputs that a node only moves, joins, pools or rescales. Empty for a node that makes new scores."""
    if operator(node) in _LAYERS:
        return []
    if operator(node) in _REARRANGING:
        return inputs(node)[:1]
    variables = [value for value in inputs(node) if array(value) is None]
    return variables if len(variables) == 1 or operator(node) == "Concat" else []
