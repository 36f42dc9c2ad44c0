"""DINOv2-small. Its features are the class token beside the mean of the patch tokens."""

from typing import Any

import paddle

from edge_train.models.layers import Arrays
from edge_train.models.vit import Shape, VisionTransformer, renamed

_BLOCK = {
    "norm": "norm1",
    "qkv": [f"attention.attention.{part}" for part in ("query", "key", "value")],
    "mix": "attention.output.dense",
    "feed.norm": "norm2",
    "feed.fc1": "mlp.fc1",
    "feed.fc2": "mlp.fc2",
}
_IN_FORMAT_2 = {"norm": "norm1", "qkv": "qkv", "mix": "mix", "feed.norm": "norm2", "feed.fc1": "fc1", "feed.fc2": "fc2"}
_KINDS = ("weight", "bias")


class DinoV2(VisionTransformer):
    shape = Shape(384, 12, 14)

    def build(self) -> None:
        super().build()
        self.width, self.token = 2 * self.shape.width, self.create_parameter([1, 1, self.shape.width])

    def forward(self, x: Any) -> Any:
        tokens = self.tokens(x)
        tokens = self.encoder(paddle.concat([tokens[:, :1] * 0 + self.token, tokens], axis=1))
        return paddle.concat([tokens[:, 0], tokens[:, 1:].mean(axis=1)], axis=1)

    def from_published(self, published: Arrays) -> Arrays:
        positions = published["embeddings.position_embeddings"]
        weight, bias = (published[f"embeddings.patch_embeddings.projection.{kind}"] for kind in _KINDS)
        arrays = self.embeddings(weight, bias, positions[0, 1:], self.size)
        arrays |= renamed(published, {"encoder.norm": "layernorm"})
        for index in range(self.shape.depth):
            ours, theirs = f"encoder.blocks.{index}.", f"encoder.layer.{index}."
            arrays |= renamed(published, _BLOCK, ours, theirs)
            for name, scale in (("mix", "layer_scale1"), ("feed.fc2", "layer_scale2")):
                for kind in _KINDS:
                    arrays[f"{ours}{name}.{kind}"] *= published[f"{theirs}{scale}.lambda1"]
        return arrays | {"token": published["embeddings.cls_token"] + positions[:, :1]}

    @classmethod
    def from_stored(cls, stored: Arrays, version: int, size: int) -> Arrays:
        if version > 2:
            return stored
        old = {name.removeprefix("dino."): array for name, array in stored.items()}
        arrays = cls.embeddings(old["patch_weight"].transpose(3, 2, 0, 1), old["patch_bias"], old["positions"], size)
        for kind in _KINDS:
            arrays |= {f"encoder.norm.{kind}": old[f"norm_{kind}"], f"classifier.{kind}": old[f"classifier.{kind}"]}
            for index in range(cls.shape.depth):
                arrays |= {
                    f"encoder.blocks.{index}.{name}.{kind}": old[f"{former}_{kind}{index}"]
                    for name, former in _IN_FORMAT_2.items()
                }
        return arrays | {"token": old["token"][None]}
