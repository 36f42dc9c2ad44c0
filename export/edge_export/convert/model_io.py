"""Between a static model's floats and the bundle's interface: uint8 RGB pixels in, probabilities out."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import INPUT, add, operator, tidy
from edge_train.models.registry import PIXEL_MEAN, PIXEL_STD
from edge_train.tasks.base import Task

# The pixels as NCHW, and what the static model takes.
PLANES, NORMALISED = "edge:planes", "edge:normalised"


@dataclass(frozen=True)
class ModelIO:
    """What a static model takes and returns. The mean and deviation are in levels of 255, in its colour order."""

    mean: tuple[float, ...] = (PIXEL_MEAN,) * 3
    std: tuple[float, ...] = (PIXEL_STD,) * 3
    bgr: bool = False
    returns_logits: bool = True

    def inputs(self, pixels: np.ndarray) -> np.ndarray:
        ordered = pixels[..., ::-1] if self.bgr else pixels
        normalised = (ordered - np.array(self.mean, np.float32)) / np.array(self.std, np.float32)
        return np.ascontiguousarray(normalised.transpose(0, 3, 1, 2))

    def probabilities(self, outputs: np.ndarray, task: Task) -> np.ndarray:
        return task.probabilities(outputs) if self.returns_logits else outputs

    @property
    def pixels_are_quantized_input(self) -> bool:
        """Whether one scale and one zero point say exactly how pixels become the input."""
        return not self.bgr and len({*self.mean}) == len({*self.std}) == 1 and self.mean[0] in range(256)

    def wrap(self, inner: ir.Model, task: Task) -> ir.Model:
        """A copy with normalisation before it and the task's activation after it."""
        model = inner.clone()
        graph, pixels = model.graph, ir.val(f"edge:{INPUT}", ir.DataType.UINT8, ir.Shape([None, None, None, 3]))
        x = add(graph, "Transpose", pixels, perm=[0, 3, 1, 2])
        x.name = PLANES
        if self.bgr:
            x = add(graph, "Gather", x, np.array([2, 1, 0]), axis=1)
        mean, std = (np.array(values, np.float32).reshape(3, 1, 1) for values in (self.mean, self.std))
        x = add(graph, "Mul", add(graph, "Sub", add(graph, "Cast", x, to=ir.DataType.FLOAT), mean), 1 / std)
        x.name = NORMALISED
        graph.inputs[0].replace_all_uses_with(x)
        graph.inputs[0] = pixels
        if self.returns_logits:
            graph.outputs[0] = add(graph, task.activation.title(), graph.outputs[0])
        elif (last := graph.outputs[0].producer()) and operator(last) != task.activation.title():
            # The fp16 form casts the last node's first input back to float32, so that node must have no other.
            graph.outputs[0] = add(graph, "Identity", graph.outputs[0])
        return tidy(model)
