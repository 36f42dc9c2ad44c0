"""Running a graph on many pictures, a few nodes at a time, so that a layer can be changed before it runs."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from edge_export.convert.graphs import inputs, name
from edge_runtime.parallel import available_cpus, ordered_map

Tensors = dict[str, np.ndarray]


class LayerwiseRun:
    """It holds, for each picture, only the tensors that later nodes still read."""

    def __init__(self, model: ir.Model, pictures: np.ndarray) -> None:
        self._model, self._nodes, self._done = model, list(model.graph), 0
        self._last_read = {name(value): at for at, node in enumerate(self._nodes) for value in _read_by(node)}
        self._tensors: list[Tensors] = [{name(model.graph.inputs[0]): picture[None]} for picture in pictures]

    def inputs_of(self, layer: ir.Node) -> list[np.ndarray]:
        """Runs every node before the layer, and returns what the layer reads of each picture."""
        end = self._nodes.index(layer)
        nodes, self._done = self._nodes[self._done : end], end
        wanted = [name(value) for node in nodes for value in node.outputs if self._is_still_read(name(value))]
        if wanted:
            advance = partial(self._advance, self._session(nodes, wanted), wanted)
            list(ordered_map(advance, self._tensors, available_cpus()))
        return [tensors[name(inputs(layer)[0])] for tensors in self._tensors]

    def _is_still_read(self, key: str) -> bool:
        return bool(key) and self._last_read.get(key, -1) >= self._done

    def _advance(self, session: Any, wanted: list[str], tensors: Tensors) -> None:
        found = session.run(wanted, {one.name: tensors[one.name] for one in session.get_inputs()})
        tensors.update(zip(wanted, found, strict=True))
        for key in [key for key in tensors if not self._is_still_read(key)]:
            del tensors[key]

    def _session(self, nodes: list[ir.Node], wanted: list[str]) -> Any:
        import onnxruntime

        read, held = {name(value): value for node in nodes for value in _read_by(node)}, self._tensors[0]
        graph = onnx.GraphProto(name="part", node=map(ir.serde.serialize_node, nodes))
        graph.output.extend(onnx.ValueInfoProto(name=key) for key in wanted)
        for key, value in read.items():
            if value.const_value is not None:
                graph.initializer.append(onnx.numpy_helper.from_array(value.const_value.numpy(), key))
            elif key in held:
                kind = onnx.helper.np_dtype_to_tensor_dtype(held[key].dtype)
                graph.input.append(onnx.helper.make_tensor_value_info(key, kind, held[key].shape))
        opsets = [onnx.helper.make_opsetid(*pair) for pair in self._model.opset_imports.items()]
        part = onnx.ModelProto(graph=graph, opset_import=opsets, ir_version=max(self._model.ir_version, 8))

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        options.enable_cpu_mem_arena = False  # Its outputs would keep the whole arena alive.
        options.add_session_config_entry("session.disable_quant_qdq", "1")  # Or it would round weights itself.
        return onnxruntime.InferenceSession(part.SerializeToString(), options, providers=["CPUExecutionProvider"])


def _read_by(node: ir.Node) -> Iterator[ir.Value]:
    """Its inputs, and the outer values that its subgraphs read."""
    yield from inputs(node)
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH:
            for inner in attribute.as_graph().all_nodes():
                yield from (value for value in inputs(inner) if value.graph is node.graph)
