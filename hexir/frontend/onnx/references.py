"""The weights that MLIR text refers to, in the ONNX files that hold them."""

import os
from pathlib import Path

from hexir.dialect import ops
from hexir.dialect.graph import Program
from hexir.dialect.op import require
from hexir.errors import HexirError
from hexir.frontend.onnx.model_file import read_model
from hexir.frontend.onnx.preflight import check_model
from hexir.frontend.onnx.stored import StoredTensors


def resolve_weights(program: Program) -> None:
    """Finds the data of each `hexir.weight`."""
    files: dict[str, StoredTensors] = {}
    for node in program.main.walk():
        weight = node.op
        if not isinstance(weight, ops.Weight):
            continue
        try:
            require(weight.file, f"the weight '{weight.tensor}' names no file")
            if weight.file not in files:
                files[weight.file] = _tensors_in(Path(weight.file))
            files[weight.file].supply(program, weight)
        except HexirError as error:
            raise node.error(error) from None


def _tensors_in(path: Path) -> StoredTensors:
    require(os.path.isfile(path), f"there is no file {path}")
    model = read_model(path)
    check_model(model)
    return StoredTensors(model, path)
