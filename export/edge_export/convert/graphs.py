"""An ONNX graph as a list of nodes and a dictionary of constants, which is easy to rewrite."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

INPUT, OUTPUT = "pixels", "probabilities"
_IR_VERSION = 8  # Runtimes from 2021 on load it.


@dataclass
class Node:
    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def output(self) -> str:
        return self.outputs[0]


@dataclass
class Graph:
    input: str
    output: str
    opset: int
    nodes: list[Node] = field(default_factory=list)
    constants: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def from_onnx(cls, model: onnx.ModelProto) -> "Graph":
        graph = cls(model.graph.input[0].name, model.graph.output[0].name, model.opset_import[0].version)
        constants = graph.constants
        constants.update({tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer})
        for node in model.graph.node:
            attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
            if node.op_type == "Constant":
                constants[node.output[0]] = numpy_helper.to_array(attributes["value"])
            elif node.op_type == "Reshape" and all(name in constants for name in node.input):
                constants[node.output[0]] = constants[node.input[0]].reshape(constants[node.input[1]])
            else:
                graph.nodes.append(Node(node.op_type, list(node.input), list(node.output), attributes))
        return graph

    def emptied(self) -> "Graph":
        """The same ends and constants, with no nodes."""
        return Graph(self.input, self.output, self.opset, [], dict(self.constants))

    def add(self, op: str, *inputs: str | np.ndarray | np.generic, output: str = "", **attributes: Any) -> str:
        """Append a node, and return its output's name. Arrays become constants."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = output or f"{op}:{len(self.nodes)}:{len(self.constants)}"
        self.nodes.append(Node(op, names, [output], attributes))
        return output

    def constant(self, value: np.ndarray | np.generic) -> str:
        self.constants[name := f"constant:{len(self.constants)}"] = np.asarray(value)
        return name

    def consumers(self) -> dict[str, list[Node]]:
        found = defaultdict(list)
        for node in self.nodes:
            for name in node.inputs:
                found[name].append(node)
        return found

    def bypass(self, aliases: dict[str, str]) -> None:
        """Remove the nodes that make those tensors, and read the ones that they stand for instead."""

        def resolved(name: str) -> str:
            return resolved(aliases[name]) if name in aliases else name

        kept = [node for node in self.nodes if node.output not in aliases]
        self.nodes = [Node(node.op, list(map(resolved, node.inputs)), node.outputs, node.attributes) for node in kept]
        self.output = resolved(self.output)

    def serialize(self, size: int, labels: Sequence[str], thresholds: Sequence[float | None]) -> bytes:
        """As a classifier from INPUT to OUTPUT, without unused parts. Long names would be 3% of an int8 file."""
        needed, nodes = {self.output}, []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                needed.update(node.inputs)
                nodes.append(node)
        names = {self.input: INPUT, self.output: OUTPUT, "": ""}

        def short(tensors: list[str]) -> list[str]:
            return [names.setdefault(tensor, f"t{len(names)}") for tensor in tensors]

        graph = helper.make_graph(
            [helper.make_node(n.op, short(n.inputs), short(n.outputs), **n.attributes) for n in reversed(nodes)],
            "classifier",
            [helper.make_tensor_value_info(INPUT, TensorProto.UINT8, ["batch", size, size, 3])],
            [helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, ["batch", len(labels)])],
            [numpy_helper.from_array(value, names[name]) for name, value in self.constants.items() if name in needed],
        )
        opsets = [helper.make_opsetid("", self.opset)]
        model = helper.make_model(graph, producer_name="edge-album", opset_imports=opsets, ir_version=_IR_VERSION)
        # For programs that have no JSON parser for the manifest. No score reaches an untrained label's "inf".
        limits = " ".join(str(np.inf if threshold is None else threshold) for threshold in thresholds)
        helper.set_model_props(model, {"labels": "\n".join(labels), "thresholds": limits})
        onnx.checker.check_model(model)
        return model.SerializeToString()
