"""What each node is to placement: only computation is free to move."""

from __future__ import annotations

from enum import Enum, auto

from hexir.dialect import ops
from hexir.dialect.folding import SMALL
from hexir.dialect.graph import Node, Program, Value
from hexir.dialect.types import FLOATS


class Role(Enum):
    EVERYWHERE = auto()
    """A constant or a view of one. Any device has it without a transfer."""
    HOST = auto()
    """Control flow and effects."""
    SHAPE = auto()
    """Arithmetic on sizes and loop counters."""
    VIEW = auto()
    """A reshape, which copies nothing."""
    COMPUTE = auto()


def assign_roles(program: Program) -> dict[Node, Role]:
    """Every node, with each operand's producer before its user."""
    roles: dict[Node, Role] = {}
    sizes = {x for block in program.main.blocks()[1:] for x in block.inputs if _is_counter(x)}

    def is_everywhere(value: Value) -> bool:
        return (producer := value.producer) is not None and roles.get(producer) is Role.EVERYWHERE

    for node in program.main.walk():
        op, operands = node.op, node.operands
        if isinstance(op, ops.Constant | ops.Weight | ops.Sizes | ops.Iota) or (
            isinstance(op, ops.Reshape) and is_everywhere(operands[0])
        ):
            roles[node] = Role.EVERYWHERE
            if isinstance(op, ops.Sizes) or not sizes.isdisjoint(operands):
                sizes.add(node.result)
        elif op.has_effect or isinstance(op, ops.Control):
            roles[node] = Role.HOST
        elif (
            not sizes.isdisjoint(operands)
            and all(x in sizes or is_everywhere(x) for x in operands)
            and _is_size_like(node)
        ):
            roles[node] = Role.SHAPE
            sizes.add(node.result)
        else:
            roles[node] = Role.VIEW if isinstance(op, ops.Reshape) else Role.COMPUTE

    # Sizes that depend on data are recognised from the other end: by what reads them.
    pending = [node.operands[0] for node in roles if isinstance(node.op, ops.Bind)]
    while pending:
        producer = pending.pop().producer
        if producer and roles[producer] in (Role.COMPUTE, Role.VIEW) and _is_size_like(producer):
            roles[producer] = Role.SHAPE
            pending += producer.operands
    return roles


def _is_counter(value: Value) -> bool:
    return value.rank == 0 and value.dtype not in FLOATS


def _is_size_like(node: Node) -> bool:
    kinds = [value.type for value in (*node.operands, node.result)]
    return all(k.dtype not in FLOATS and isinstance(k.size, int) and k.size <= SMALL for k in kinds)
