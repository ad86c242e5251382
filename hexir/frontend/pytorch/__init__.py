"""PyTorch programs come in through PyTorch's own ONNX exporter."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import torch

from hexir.errors import HexirError
from hexir.frontend.pytorch.fused_ops import DECOMPOSITIONS

if TYPE_CHECKING:
    import onnx


def to_onnx(program: Any) -> onnx.ModelProto:
    """The results are named `result0` and so on, and sizes keep the names that the export has."""
    if not isinstance(program, torch.export.ExportedProgram):
        given = type(program).__name__
        raise HexirError(f"compile takes the result of torch.export.export, not a {given}")
    try:
        with warnings.catch_warnings():
            # The exporter warns of its own use of PyTorch's older functions.
            warnings.simplefilter("ignore", FutureWarning)
            program = program.run_decompositions(dict(DECOMPOSITIONS))
            signature = program.graph_signature
            names = [f"result{i}" for i in range(len(signature.user_outputs))]
            # The optimiser takes any constant near 0 or 1 for exactly that: `x + 1e-8` becomes `x`.
            exported = torch.onnx.export(
                program, dynamo=True, optimize=False, verbose=False, output_names=names
            )
    except ImportError as error:
        raise HexirError(f"{error}; install Hexir's [torch] extra") from None
    except torch.onnx.OnnxExporterError as error:
        raise HexirError(f"PyTorch cannot export the program: {_first_cause(error)}") from error
    for name in (*signature.buffers_to_mutate.values(), *signature.user_inputs_to_mutate.values()):
        raise HexirError(f"the program changes '{name}' in place; is the model in eval() mode?")
    assert exported is not None
    model: onnx.ModelProto = exported.model_proto
    return model


def _first_cause(error: BaseException) -> str:
    return _first_cause(error.__cause__) if error.__cause__ else str(error).partition("\n")[0]
