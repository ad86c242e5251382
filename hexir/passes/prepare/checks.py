"""Refuses a program that is past a limit, and adds the checks that only the run can make."""

from __future__ import annotations

from hexir.dialect import limits, ops
from hexir.dialect.builder import Builder
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Block, Program
from hexir.dialect.limits import check_op_count, check_total, excess, least_bytes
from hexir.errors import HexirError


def check_limits(program: Program) -> None:
    """It runs first, so that a refusal is quick."""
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


def check_sizes(program: Program) -> None:
    """Turns what ops assume about symbolic sizes into checks, so that no kernel has to make any."""
    _check_block(program, program.main, set())


def _check_block(program: Program, block: Block, checked: set[Dim]) -> None:
    """A check counts only within its block, which may not run."""
    own = []
    for node in block.nodes:
        if isinstance(node.op, ops.Require) and node.op.size not in checked:
            checked.add(node.op.size)
            own.append(node.op.size)
        for size, complaint in node.op.conditions(*(operand.type for operand in node.operands)):
            if size not in checked:
                checked.add(size)
                own.append(size)
                Builder(program, node).require(size, "{}: {}", node.op.name, complaint)
        for body in node.bodies:
            _check_block(program, body, checked)
    checked.difference_update(own)
