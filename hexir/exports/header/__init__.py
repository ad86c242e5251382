"""`-emit=header`: an elementwise program as a C, C++ and CUDA function of one element."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import func
from mlir.passmanager import PassManager

from hexir.dialect import ops
from hexir.dialect.graph import Node, Program, Value
from hexir.dialect.types import HALVES
from hexir.errors import HexirError
from hexir.exports.header.c_source import header_text
from hexir.kernel_lang import scalar
from hexir.kernel_lang.scalar import Scalar

_ONLY_ELEMENTWISE = "a header can hold only elementwise ops"


def export_header(program: Program, name: str) -> str:
    program = program.copy()
    program.remove_dead_code()
    main = program.main
    if program.states:
        raise HexirError(
            "a header has no session to keep state or a seed in; -emit=hxb compiles it"
        )
    if not main.outputs:
        raise HexirError("a header needs a function that has a result")
    for value in (*main.inputs, *(result for node in main.nodes for result in node.results)):
        if value.dtype in HALVES:
            raise HexirError(f"C has no type for {value.dtype}, so a header cannot use it")
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):

        @func.FuncOp.from_py_func(*(scalar.register_type(x.dtype) for x in main.inputs))  # type: ignore[untyped-decorator]
        def element(*arguments: ir.Value) -> list[ir.Value]:
            known = {
                x: Scalar(value, x.dtype) for x, value in zip(main.inputs, arguments, strict=True)
            }
            for node in main.nodes:
                if not isinstance(node.op, ops.Require):
                    known[node.result] = _element(program, node, known)
            return [known[output].value for output in main.outputs]

    # Also removes unused values, of which C compilers would warn.
    PassManager.parse("builtin.module(cse)").run(module.operation)
    inputs = dict(zip(program.input_names, (x.dtype for x in main.inputs), strict=True))
    outputs = dict(zip(program.output_names, (x.dtype for x in main.outputs), strict=True))
    return header_text(name, inputs, outputs, module.body.operations[0].entry_block)


def _element(program: Program, node: Node, known: dict[Value, Scalar]) -> Scalar:
    op, operands = node.op, [known[operand] for operand in node.operands]
    if isinstance(op, ops.Elementwise):
        return op.compute(*operands)
    if isinstance(op, ops.Broadcast) or (
        isinstance(op, ops.Reshape) and node.result.type.size == 1
    ):
        return operands[0]
    if not isinstance(op, ops.Constant | ops.Weight):
        raise node.error(_ONLY_ELEMENTWISE)
    array = program.constant(node.result)
    assert array is not None
    if array.size == 0 or (array.size > 1 and (array != array.flat[0]).any()):
        raise node.error(f"{_ONLY_ELEMENTWISE}, and constants of one number")
    return scalar.constant(array.flat[0], array.dtype)
