"""What a foreign model takes, and how it is made to take what ours do: float32 NCHW planes of three colours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edge_export.convert.graphs import add, tidy
from edge_export.foreign.description import Shape

_TYPES = (ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.UINT8)
# The shares of red, green and blue in grey, in Pillow, OpenCV and torchvision alike.
_LUMA = np.array([0.299, 0.587, 0.114], np.float32).reshape(1, 3, 1, 1)


@dataclass(frozen=True)
class InputFormat:
    dtype: ir.DataType
    is_grey: bool
    channels_last: bool
    batch: int | None
    """None if it takes any."""
    size: Shape | None
    """The height and width that it declares."""

    @classmethod
    def of(cls, dtype: ir.DataType | None, shape: Sequence[object]) -> "InputFormat":
        """From an input's declaration. Raises ValueError if that is not of pictures."""
        sides = [side if isinstance(side, int) and side > 0 else 0 for side in shape]
        channels_last = len(sides) == 4 and sides[3] in (1, 3) and sides[1] not in (1, 3)
        if channels_last:
            sides = [sides[axis] for axis in (0, 3, 1, 2)]
        if dtype is None or dtype not in _TYPES or len(sides) != 4 or sides[1] not in (0, 1, 3):
            raise ValueError(
                f"takes {dtype} of shape [{', '.join(map(str, shape))}], and not a batch of colour or grey pictures "
                "as float32, float16 or uint8"
            )
        size = (sides[2], sides[3]) if min(sides[2:]) else None
        return cls(dtype, sides[1] == 1, channels_last, sides[0] or None, size)

    @classmethod
    def of_graph(cls, model: ir.Model) -> "InputFormat":
        return cls.of(model.graph.inputs[0].dtype, list(model.graph.inputs[0].shape or ()))

    @property
    def takes_pixels(self) -> bool:
        """Whether it takes uint8 levels as they are, and normalises them itself."""
        return self.dtype == ir.DataType.UINT8

    @property
    def is_ours(self) -> bool:
        return self.dtype == ir.DataType.FLOAT and not self.is_grey and not self.channels_last

    def shape_at(self, size: Shape) -> list[int | str]:
        """Its input's shape, for pictures of that height and width."""
        batch, channels = self.batch or "batch", 1 if self.is_grey else 3
        return [batch, *size, channels] if self.channels_last else [batch, channels, *size]

    def converted(self, planes: np.ndarray) -> np.ndarray:
        """Our planes, as the model takes them."""
        if self.is_grey:
            planes = (planes * _LUMA).sum(axis=1, keepdims=True)
        if self.takes_pixels:
            planes = planes.round()
        if self.channels_last:
            planes = planes.transpose(0, 2, 3, 1)
        return np.ascontiguousarray(planes, self.dtype.numpy())

    def adapted(self, model: ir.Model, size: Shape) -> ir.Model:
        """A copy of a float32 or uint8 model that takes our planes, and converts them itself."""
        copy = model.clone()
        if self.is_ours:
            return copy
        graph = copy.graph
        x = planes = ir.val("edge:nchw", ir.DataType.FLOAT, ir.Shape([self.batch or "batch", 3, *size]))
        if self.is_grey:
            x = add(graph, "Conv", x, _LUMA, kernel_shape=[1, 1])
        if self.is_grey and self.takes_pixels:
            x = add(graph, "Round", x)
        if self.channels_last:
            x = add(graph, "Transpose", x, perm=[0, 2, 3, 1])
        if self.takes_pixels:
            _retype_as_float(graph.inputs[0])
        graph.inputs[0].replace_all_uses_with(x)
        graph.inputs[0] = planes
        return tidy(copy)


def _retype_as_float(pixels: ir.Value) -> None:
    """Declare as float what a model computes from its uint8 input before it casts that."""
    for node in pixels.consumers():
        for value in node.outputs:
            if node.op_type not in ("Cast", "Shape") and value.dtype in (None, ir.DataType.UINT8):
                value.type = None
                _retype_as_float(value)
