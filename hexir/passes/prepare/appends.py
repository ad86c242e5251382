"""Finds the concatenations by which a loop grows a value, which then copy only what is new."""

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Node, Program, Value


def append_in_place(program: Program) -> None:
    """The planner relies on there being no other `Append`; `simplify` leaves none."""
    for loop in program.main.find(ops.While):
        (body,) = loop.bodies
        for carried, following in zip(body.inputs, body.outputs, strict=True):
            for node, axis in _growth(carried, following):
                node.replace(Builder(program, node)(ops.Append(axis), *node.operands))


def _growth(start: Value, end: Value) -> list[tuple[Node, int]]:
    """The concatenations from `start` to `end`, if each only adds bytes after those it has."""
    steps = []
    while end != start:
        node = end.producer
        if not (
            node and isinstance(op := node.op, ops.Concat) and set(end.shape[: op.axis]) <= {1}
        ):
            return []
        steps.append((node, op.axis))
        end = node.operands[0]
    return steps
