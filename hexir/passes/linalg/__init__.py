"""Lowers the body of every kernel from hexir ops to linalg on tensors."""

from mlir import ir
from mlir.dialects import func

from hexir.dialect.graph import Block, Program, Value
from hexir.dialect.kernels import kernel_functions, size_arguments, supplied_code
from hexir.kernel_lang.contract import verify_kernel
from hexir.passes.linalg import in_place, quantised, sort  # noqa: F401  (they register rules)
from hexir.passes.linalg.emitter import Emitter
from hexir.passes.linalg.rules import lower


def lower_to_linalg(program: Program) -> None:
    for function in kernel_functions(program):
        _lower_kernel(function)


def verify_linalg(program: Program) -> None:
    for function in kernel_functions(program):
        verify_kernel(function)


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
