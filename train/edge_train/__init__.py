"""Training and evaluating image classifiers with PaddlePaddle. Paddle is loaded only when it is needed."""

import os
import zlib
from typing import TYPE_CHECKING

from edge_runtime.lazy import lazy_names  # Importing the runtime switches ONNX Runtime's telemetry off.

if TYPE_CHECKING:
    from edge_train import twins
    from edge_train.checkpoint import Checkpoint
    from edge_train.evaluation import evaluate
    from edge_train.training.pipeline import train

__all__ = ["Checkpoint", "evaluate", "train", "twins"]
__getattr__ = lazy_names(
    __name__,
    Checkpoint="checkpoint:Checkpoint",
    evaluate="evaluation:evaluate",
    train="training.pipeline:train",
    twins="twins",
)

# Paddle 2.6 exports its own zlib symbols. Unless the real ones are bound first, the next decompression segfaults.
zlib.decompress(zlib.compress(b"bind"))
os.environ.setdefault("GLOG_minloglevel", "2")
# Paddle 3 then saves the static models that paddle2onnx 1 converts, as a transformer's features on a CPU need.
os.environ.setdefault("FLAGS_enable_pir_api", "0")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
