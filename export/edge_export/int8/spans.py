"""Where in a graph channels can be given scales of their own."""

from collections.abc import Iterator
from typing import NamedTuple

import onnx_ir as ir

from edge_export.convert.graphs import array, bounds, inputs, operator, sole_source
from edge_export.int8.channels import Span, only_reader, span_of, swish_of
from edge_export.int8.layers import channels_read, is_conv, weight_of

_SCALE_FREE = ("Add", "MaxPool", "AveragePool", "GlobalAveragePool", "HardSwish")


class Excitation(NamedTuple):
    """The end of a squeeze-and-excitation block: its last convolution, its gate, and the product with that gate."""

    conv: ir.Node
    gate: ir.Value
    product: ir.Value


def scalable_spans(graph: ir.Graph) -> Iterator[Span]:
    """Each swish in them follows a convolution directly."""
    seen = set[ir.Value]()
    for node in graph:
        if is_conv(node) and node.outputs[0] not in seen and (span := span_of(node.outputs[0], _carried)):
            seen.update(span.tensors)
            swished = [value for value in span.tensors if _has_swish(value)]
            is_direct = all(swish_of(value) and value.producer() in span.writers for value in swished)
            if is_direct and span.readers and len({len(weight_of(conv)) for conv in span.writers}) == 1:
                yield span


def hard_excitations(graph: ir.Graph) -> Iterator[Excitation]:
    """Those whose gate is a HardSigmoid, and whose product only convolutions read."""
    for node in graph:
        if operator(node) != "HardSigmoid" or (conv := sole_source(inputs(node)[0])) is None or not is_conv(conv):
            continue
        if (product := only_reader(node.outputs[0])) is None or operator(product) != "Mul":
            continue
        result = product.outputs[0]
        widths = {channels_read(reader) if is_conv(reader) else None for reader in result.consumers()}
        is_inner = not result.is_graph_output() and all(array(value) is None for value in product.inputs)
        if is_inner and widths == {len(weight_of(conv))} and sum(map(_is_gate, inputs(product))) == 1:
            yield Excitation(conv, node.outputs[0], result)


def _carried(node: ir.Node) -> list[ir.Value] | None:
    """The inputs whose scales a step passes on.

    A ReLU6 does: a magnified channel stays below the largest one, so the bound clips no more than the range would.
    """
    if operator(node) == "Mul":
        gated = [value for value in inputs(node) if not _is_gate(value)]
        return gated if len(gated) == 1 else None
    if (limits := bounds(node)) and limits[0] == 0 and limits[1] > 1:
        return inputs(node)[:1]
    return inputs(node) if operator(node) in _SCALE_FREE and len(node.outputs) == 1 else None


def _is_gate(value: ir.Value) -> bool:
    source = value.producer()
    return source is not None and (operator(source) in ("Sigmoid", "HardSigmoid") or bounds(source) == (0, 1))


def _has_swish(value: ir.Value) -> bool:
    return any(operator(reader) in ("HardSwish", "Sigmoid") for reader in value.consumers())
