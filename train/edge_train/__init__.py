"""Training and evaluating the album tagger and the age estimator with PaddlePaddle."""

import os
import zlib

import edge_runtime  # noqa: F401 - It switches ONNX Runtime's telemetry off.

# Paddle 2.6 exports its own zlib symbols. Unless the real ones are bound first, the next decompression segfaults.
zlib.decompress(zlib.compress(b"bind"))
os.environ.setdefault("GLOG_minloglevel", "2")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
