"""Lowers the body of every kernel from hexir ops to linalg on tensors."""

from mlir import ir
from mlir.dialects import func

from hexir.dialect import types
from hexir.dialect.custom import supplied_code
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Block, Program, Value
from hexir.dialect.kernels import SIZE
from hexir.passes.linalg import sequential, winograd  # noqa: F401  (they register rules)
from hexir.passes.linalg.emitter import Emitter
from hexir.passes.linalg.rules import lower


def lower_to_linalg(program: Program) -> None:
    for function in kernel_functions(program):
        _lower_kernel(function)


def kernel_functions(program: Program) -> list[func.FuncOp]:
    """The kernels that the compiler is to generate; a custom kernel is only declared."""
    functions = (view for view in program.module.body.operations if isinstance(view, func.FuncOp))
    return [f for f in functions if "device" in f.attributes and not f.is_external]


def size_arguments(function: func.FuncOp) -> dict[Dim, ir.Value]:
    """A kernel's arguments after its tensors, by the named size that each holds."""
    notes = function.attributes["arg_attrs"] if "arg_attrs" in function.attributes else []  # noqa: SIM401
    values = [None] * len(notes) if function.is_external else function.arguments
    pairs = zip(notes, values, strict=False)
    return {types.dim_from_mlir(note[SIZE]): value for note, value in pairs if SIZE in note}


def _lower_kernel(function: func.FuncOp) -> None:
    block = Block(function.entry_block)
    e = Emitter(function.attributes["device"].value, fused=supplied_code(function) is None)
    for size, value in size_arguments(function).items():
        e.define(size, value)
    for node in block.nodes:
        with ir.InsertionPoint(node.mlir), node.mlir.location:
            lowered: Value = lower(node.op, e, node.result.type, *node.operands)
        node.result.mlir.replace_all_uses_with(lowered.mlir)
        node.mlir.erase()
