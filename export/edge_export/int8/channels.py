"""Following a convolution's channels through the steps that treat each one by itself."""

from collections.abc import Callable
from dataclasses import dataclass

import onnx_ir as ir

from edge_export.convert.graphs import inputs, operator, sole_source
from edge_export.int8.layers import is_conv


@dataclass(frozen=True)
class Span:
    """Tensors that have the same channels, and that nothing sees but convolutions."""

    tensors: list[ir.Value]
    writers: list[ir.Node]
    readers: list[ir.Node]


def span_of(start: ir.Value, carried: Callable[[ir.Node], list[ir.Value] | None]) -> Span | None:
    """`carried` gives the inputs whose channels a step passes on. None if another step would notice a change."""
    span = Span([start], [], [])
    for value in span.tensors:
        if (source := value.producer()) is None or value.is_graph_output():
            return None
        for node in (source, *value.consumers()):
            if node.graph is not start.graph:
                return None
            if (sources := carried(node)) is not None and (node is source or value in sources):
                span.tensors.extend({one: None for one in (*sources, *node.outputs) if one not in span.tensors})
            elif is_conv(node):
                (span.writers if node is source else span.readers).append(node)
            elif node is source or (swish := swish_of(value)) is None or operator(swish) != "Mul":
                return None
    return span


def swish_of(value: ir.Value) -> ir.Node | None:
    """The last step of a hard swish or of a SiLU, which is x × sigmoid(x), if that is all that reads the value."""
    readers = {operator(node): node for node in value.consumers()}
    if value.is_graph_output() or len(readers) != len(value.uses()):
        return None
    if readers.keys() == {"Sigmoid", "Mul"}:
        gate = readers["Sigmoid"].outputs[0]
        return readers["Mul"] if sole_source(gate) and gate in inputs(readers["Mul"]) else None
    return readers["HardSwish"] if readers.keys() == {"HardSwish"} else None


def only_reader(value: ir.Value) -> ir.Node | None:
    readers = value.consumers()
    return readers[0] if sole_source(value) and readers[0].graph is value.graph else None
