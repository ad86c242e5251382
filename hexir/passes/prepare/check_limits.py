"""Refuses a program that is past a limit. It runs first, so that a refusal is quick."""

from __future__ import annotations

from hexir.dialect import limits, ops
from hexir.dialect.graph import Program
from hexir.dialect.limits import check_op_count, check_total, excess, least_bytes
from hexir.errors import HexirError


def check_limits(program: Program) -> None:
    bounds, main = program.bounds, program.main
    for name, value in zip(program.input_names, main.inputs, strict=True):
        if complaint := excess(value.type, bounds):
            raise HexirError(f"the input '{name}': {complaint}")
    splat_bytes = 0
    for count, node in enumerate(main.walk(), 1):
        check_op_count(count)
        for result in node.results:
            if complaint := excess(result.type, bounds):
                raise node.error(complaint)
        if isinstance(op := node.op, ops.Constant) and op.value.is_splat:
            splat_bytes += least_bytes(node.result.type, bounds)
    check_total("the constants of one repeated value", splat_bytes, limits.MAX_ABRIDGED_BYTES)
    interface = sum(least_bytes(value.type, bounds) for value in (*main.inputs, *main.outputs))
    check_total("the inputs and results", interface, limits.MAX_INTERFACE_BYTES)
