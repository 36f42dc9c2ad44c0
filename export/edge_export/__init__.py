"""From checkpoints to a bundle: pruning, quantization, ONNX and the parity gate."""

import edge_train  # noqa: F401 - It prepares the process for Paddle.
