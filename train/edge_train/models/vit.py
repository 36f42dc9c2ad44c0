"""DINOv2-small as a frozen trunk, for teachers. ONNX Runtime runs it on the CPU, with int8 matrices."""

from functools import cached_property

import numpy as np
import paddle
from PIL import Image

from edge_runtime.parallel import available_cpus, ordered_map
from edge_runtime.sessions import Session
from edge_train.models.registry import IMAGENET_MEAN, IMAGENET_STD

PATCH, WIDTH, LAYERS = 14, 384, 12
_LINEAR = {"qkv": (WIDTH, 3 * WIDTH), "mix": (WIDTH, WIDTH), "fc1": (WIDTH, 4 * WIDTH), "fc2": (4 * WIDTH, WIDTH)}
_LAYER = """
    a# = LayerNormalization <epsilon = 1e-6> (x#, norm1_weight#, norm1_bias#)
    b# = com.microsoft.DynamicQuantizeMatMul (a#, qkv_weight#, qkv_scale#, , qkv_bias#)
    q#, k#, v# = Split <axis = 2> (b#)
    c# = com.microsoft.MultiHeadAttention <num_heads = 6> (q#, k#, v#)
    d# = com.microsoft.DynamicQuantizeMatMul (c#, mix_weight#, mix_scale#, , mix_bias#)
    e# = Add (x#, d#)
    f# = LayerNormalization <epsilon = 1e-6> (e#, norm2_weight#, norm2_bias#)
    g# = com.microsoft.DynamicQuantizeMatMul (f#, fc1_weight#, fc1_scale#, , fc1_bias#)
    h# = com.microsoft.Gelu (g#)
    i# = com.microsoft.DynamicQuantizeMatMul (h#, fc2_weight#, fc2_scale#, , fc2_bias#)
    x+ = Add (e#, i#)
"""
# With larger weights, sums saturate on CPUs that have AVX2 but no VNNI.
_LARGEST_WEIGHT = 64
Arrays = dict[str, np.ndarray]


def from_published(published: Arrays) -> Arrays:
    """Hugging Face's tensors as ours: queries, keys and values joined, and layer scales folded into the weights."""
    arrays = {
        "patch_weight": published["embeddings.patch_embeddings.projection.weight"].transpose(2, 3, 1, 0),
        "patch_bias": published["embeddings.patch_embeddings.projection.bias"],
        "token": published["embeddings.cls_token"][0] + published["embeddings.position_embeddings"][0, :1],
        "positions": published["embeddings.position_embeddings"][0, 1:].reshape(37, 37, WIDTH),
        "norm_weight": published["layernorm.weight"],
        "norm_bias": published["layernorm.bias"],
    }
    for index in range(LAYERS):
        prefix = f"encoder.layer.{index}."
        layer = {key.removeprefix(prefix): value.T for key, value in published.items() if key.startswith(prefix)}
        for kind in ("weight", "bias"):
            parts = [layer[f"attention.attention.{part}.{kind}"] for part in ("query", "key", "value")]
            arrays |= {
                f"qkv_{kind}{index}": np.concatenate(parts, axis=-1),
                f"mix_{kind}{index}": layer[f"attention.output.dense.{kind}"] * layer["layer_scale1.lambda1"],
                f"fc1_{kind}{index}": layer[f"mlp.fc1.{kind}"],
                f"fc2_{kind}{index}": layer[f"mlp.fc2.{kind}"] * layer["layer_scale2.lambda1"],
                f"norm1_{kind}{index}": layer[f"norm1.{kind}"],
                f"norm2_{kind}{index}": layer[f"norm2.{kind}"],
            }
    return arrays


class Dino(paddle.nn.Layer):
    """From uint8 NHWC pixels to the class token beside the mean of the patch tokens."""

    def __init__(self) -> None:
        super().__init__()
        shapes: dict[str, tuple[int, ...]] = {"patch_weight": (PATCH, PATCH, 3, WIDTH), "positions": (37, 37, WIDTH)}
        shapes |= {"token": (1, WIDTH), "patch_bias": (WIDTH,), "norm_weight": (WIDTH,), "norm_bias": (WIDTH,)}
        for index in range(LAYERS):
            for name, shape in (_LINEAR | {"norm1": (WIDTH,), "norm2": (WIDTH,)}).items():
                shapes |= {f"{name}_weight{index}": shape, f"{name}_bias{index}": shape[-1:]}
        for name in shapes:
            self.register_buffer(name, paddle.zeros(shapes[name]))

    @cached_property
    def _session(self) -> Session:
        import onnx

        layers = "".join(_LAYER.replace("#", str(i)).replace("+", str(i + 1)) for i in range(LAYERS))
        model = onnx.parser.parse_model(
            f'<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]> '
            f"dino (float[n, t, {WIDTH}] x0) => (float[n, t, {WIDTH}] y) "
            f"{{ {layers} y = LayerNormalization <epsilon = 1e-6> (x{LAYERS}, norm_weight, norm_bias) }}"
        )
        used = {name for node in model.graph.node for name in node.input}
        arrays = {name: tensor.numpy() for name, tensor in self.state_dict().items() if name in used}
        for name, matrix in [item for item in arrays.items() if item[1].ndim == 2]:
            scale = arrays[name.replace("weight", "scale")] = abs(matrix).max(axis=0).clip(1e-12) / _LARGEST_WEIGHT
            arrays[name] = np.round(matrix / scale).astype(np.int8)
        model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in arrays.items())
        return Session(model.SerializeToString())

    def forward(self, pixels: np.ndarray) -> paddle.Tensor:
        count, cells = len(pixels), pixels.shape[1] // PATCH
        x = ((pixels[:, : cells * PATCH, : cells * PATCH] - IMAGENET_MEAN) / IMAGENET_STD).astype(np.float32)
        patches = x.reshape(count, cells, PATCH, cells, -1).swapaxes(2, 3).reshape(count, cells * cells, -1)
        planes = (Image.fromarray(plane) for plane in self.positions.numpy().transpose(2, 0, 1))
        positions = np.dstack([np.asarray(plane.resize((cells, cells), Image.Resampling.BICUBIC)) for plane in planes])
        tokens = patches @ self.patch_weight.numpy().reshape(-1, WIDTH)
        tokens += self.patch_bias.numpy() + positions.reshape(-1, WIDTH)
        pictures = (np.concatenate([self.token.numpy(), picture]) for picture in tokens)
        output = np.stack(list(ordered_map(self._session.predict, pictures, available_cpus())))
        return paddle.to_tensor(np.concatenate([output[:, 0], output[:, 1:].mean(axis=1)], axis=1))
