"""Which networks there are, and what a checkpoint must record to rebuild one."""

from dataclasses import dataclass, field

import numpy as np

# Each backbone's pretrained weights on Hugging Face.
BACKBONES = {
    "mobilenetv2": "timm/mobilenetv2_100.ra_in1k",
    "mobilenetv3": "timm/mobilenetv3_large_100.ra_in1k",
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "dinov2": "facebook/dinov2-small",
}
# Its trunk stays frozen, and it cannot be exported.
TEACHER_ONLY = "dinov2"
IMAGENET_MEAN, IMAGENET_STD = np.array([123.675, 116.28, 103.53]), np.array([58.395, 57.12, 57.375])
# One whole-number mean for all colours lets an int8 model take the uint8 pixels as they are, as a quantized tensor.
PIXEL_MEAN, PIXEL_STD = 116.0, 58.0


@dataclass(frozen=True)
class Architecture:
    backbone: str
    outputs: int
    channels: dict[str, int] = field(default_factory=dict)
    """Output channels of the layers that pruning has narrowed."""
    twin: bool = False
    """Whether a second trunk sees the picture too, and the classifier reads the features of both."""
    mirrored: bool = False
    """Whether the features are the mean of the picture's and its mirror image's."""

    def __post_init__(self) -> None:
        if self.backbone not in BACKBONES:
            raise ValueError(f"unknown backbone {self.backbone!r}: choose from {', '.join(BACKBONES)}")
