"""What ONNX Runtime really makes of an int8 model."""

import tempfile
from pathlib import Path

import onnx

_INT8 = ("QLinearConv", "DynamicQuantizeMatMul", "MatMulIntegerToFloat", "MatMulInteger")
_FLOAT = ("Conv", "FusedConv")


def count_kernels(model: bytes) -> tuple[int, int]:
    """How many layers run as int8 kernels on this CPU, and how many convolutions in float."""
    import onnxruntime

    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(optimized := Path(folder, "optimized.onnx"))
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        ops = [node.op_type for node in onnx.load(optimized).graph.node]
    return sum(map(ops.count, _INT8)), sum(map(ops.count, _FLOAT))
