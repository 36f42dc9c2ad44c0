"""A foreign Paddle static model under the names that Paddle 2 loads, and with one output."""

from pathlib import Path

import onnx_ir as ir
from paddle.base.proto import framework_pb2

from edge_export.convert.onnx_files import check_size
from edge_export.convert.static import StaticModel
from edge_export.foreign.locating import OLD_PROGRAM, OLD_WEIGHTS
from edge_runtime.errors import EdgeError

_TYPES = {
    framework_pb2.VarType.FP32: ir.DataType.FLOAT,
    framework_pb2.VarType.FP16: ir.DataType.FLOAT16,
    framework_pb2.VarType.UINT8: ir.DataType.UINT8,
}


class PaddleFiles:
    """A static model's program and weights, and what the program declares."""

    def __init__(self, path: Path) -> None:
        self._weights = path.with_name(OLD_WEIGHTS) if path.name == OLD_PROGRAM else path.with_suffix(".pdiparams")
        if not self._weights.is_file():
            raise EdgeError(f"{self._weights}: missing. It holds the weights of {path.name}")
        check_size(path, path.stat().st_size + self._weights.stat().st_size)
        try:
            self._program = framework_pb2.ProgramDesc.FromString(path.read_bytes())
            block = self._program.blocks[0]
            feeds = [op.outputs[0].arguments[0] for op in block.ops if op.type == "feed"]
            self.outputs: list[str] = [op.inputs[0].arguments[0] for op in block.ops if op.type == "fetch"]
            tensors = [var.type.lod_tensor.tensor for var in block.vars if var.name in feeds]
        except Exception as error:  # Protobuf's share no base class with a missing part's.
            raise EdgeError(f"{path}: not a readable Paddle static model ({error})") from error
        if len(tensors) != 1:
            raise EdgeError(f"{path}: a classifier has one input, not {len(tensors)}")
        kinds = [attribute.s for op in block.ops for attribute in op.attrs if attribute.name == "quantization_type"]
        if any(kind.startswith("post_weight") for kind in kinds):
            raise EdgeError(
                f"{path}: is from quant_post_dynamic, whose weights Paddle itself cannot run. "
                "Start from the float model"
            )
        self.input_type = _TYPES.get(tensors[0].data_type, ir.DataType.UNDEFINED)
        self.input_shape: list[int] = list(tensors[0].dims)
        self.operators: list[str] = [op.type for op in block.ops]

    def staged(self, folder: Path, output: int) -> StaticModel:
        """The model in a new folder, with only the output at that position."""
        program = framework_pb2.ProgramDesc()
        program.CopyFrom(self._program)
        operators = program.blocks[0].ops
        fetches = [position for position, op in enumerate(operators) if op.type == "fetch"]
        for attribute in operators[fetches.pop(output)].attrs:
            if attribute.name == "col":
                attribute.i = 0
        for position in reversed(fetches):
            del operators[position]
        folder.mkdir()
        model = StaticModel.in_folder(folder)
        model.files[0].write_bytes(program.SerializeToString())
        model.files[1].symlink_to(self._weights.resolve())
        return model
