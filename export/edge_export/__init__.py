"""From checkpoints to a bundle: pruning, quantization, ONNX and the parity gate."""

from typing import TYPE_CHECKING

import edge_train  # noqa: F401 - It prepares the process for Paddle.
from edge_runtime.lazy import lazy_names

if TYPE_CHECKING:
    from edge_export import starters
    from edge_export.foreign.reading import imported
    from edge_export.gate.verdict import GateResult
    from edge_export.pipeline import export
    from edge_export.regating import parity

__all__ = ["GateResult", "export", "imported", "parity", "starters"]
__getattr__ = lazy_names(
    __name__,
    GateResult="gate.verdict:GateResult",
    export="pipeline:export",
    imported="foreign.reading:imported",
    parity="regating:parity",
    starters="starters",
)
