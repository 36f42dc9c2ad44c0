"""What a float graph's layers see of the calibration pictures."""

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import add, inputs, name, operator, tidy
from edge_runtime.sessions import Session


def input_means(model: ir.Model, images: np.ndarray) -> dict[str, np.ndarray]:
    """For each convolution, by its weight's name: the mean of each channel that it reads."""
    probe = model.clone()
    read = {name(inputs(node)[1]): inputs(node)[0] for node in probe.graph if operator(node) == "Conv"}
    if not read:
        return {}
    probe.graph.outputs[:] = [add(probe.graph, "GlobalAveragePool", value) for value in read.values()]
    session = Session(ir.to_proto(tidy(probe)).SerializeToString())
    means = zip(*(session.run(image[None]) for image in images), strict=True)
    return {layer: np.mean(found, axis=0).ravel() for layer, found in zip(read, means, strict=True)}
