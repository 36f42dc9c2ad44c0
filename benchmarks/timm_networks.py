"""Seven trained ImageNet classifiers as ONNX files: python benchmarks/timm_networks.py FOLDER

Needs torch, onnx and timm, in an environment of their own. timm can be installed with --no-deps, beside
huggingface-hub, safetensors, pyyaml and pillow: only its data pipeline needs torchvision.
"""

import sys
from pathlib import Path
from unittest.mock import MagicMock

NETWORKS = (
    "mobilenetv2_100.ra_in1k",
    "mobilenetv3_small_100.lamb_in1k",
    "mobilenetv3_large_100.ra_in1k",
    "mobilenetv4_conv_small.e2400_r224_in1k",
    "efficientnet_b0.ra_in1k",
    "resnet18.a1_in1k",
    "resnet50.a1_in1k",
)
_OF_TORCHVISION = ("", ".ops", ".ops.misc", ".transforms", ".transforms.functional", ".datasets", ".models")


def save_all(folder: Path) -> None:
    for module in _OF_TORCHVISION:
        sys.modules[f"torchvision{module}"] = MagicMock(FrozenBatchNorm2d=type("FrozenBatchNorm2d", (), {}))
    import timm
    import torch

    folder.mkdir(parents=True, exist_ok=True)
    for name in NETWORKS:
        network = timm.create_model(name, pretrained=True).eval()
        file = folder / f"{name.split('.')[0]}.onnx"
        torch.onnx.export(network, (torch.zeros(1, 3, 224, 224),), file, opset_version=17, dynamo=False)


if __name__ == "__main__":
    save_all(Path(sys.argv[1]))
