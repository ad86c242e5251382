"""Turns what ops assume about symbolic sizes into checks, so that no kernel has to make any."""

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Block, Program


def check_sizes(program: Program) -> None:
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
