"""What each node is to placement: only computation is free to move."""

from __future__ import annotations

from enum import Enum, auto

from hexir.dialect import ops
from hexir.dialect.folding import SMALL
from hexir.dialect.graph import Node, Program, Value
from hexir.dialect.types import FLOATS


class Mobility(Enum):
    EVERYWHERE = auto()
    """A constant or a view of one. Any device has it without a transfer."""
    HOST = auto()
    """Control flow and effects."""
    SHAPE = auto()
    """Arithmetic on sizes and loop counters."""
    VIEW = auto()
    """A reshape, which copies nothing."""
    COMPUTE = auto()


def find_mobilities(program: Program) -> dict[Node, Mobility]:
    """Every node, with each operand's producer before its user."""
    mobilities: dict[Node, Mobility] = {}
    sizes = {x for block in program.main.blocks()[1:] for x in block.inputs if _is_counter(x)}

    def is_everywhere(value: Value) -> bool:
        return (producer := value.producer) is not None and mobilities.get(
            producer
        ) is Mobility.EVERYWHERE

    for node in program.main.walk():
        op, operands = node.op, node.operands
        if isinstance(op, ops.Constant | ops.Weight | ops.Sizes | ops.Iota) or (
            isinstance(op, ops.Reshape) and is_everywhere(operands[0])
        ):
            mobilities[node] = Mobility.EVERYWHERE
            if isinstance(op, ops.Sizes) or not sizes.isdisjoint(operands):
                sizes.add(node.result)
        elif op.has_effect or isinstance(op, ops.Control):
            mobilities[node] = Mobility.HOST
        elif (
            not sizes.isdisjoint(operands)
            and all(x in sizes or is_everywhere(x) for x in operands)
            and _is_size_like(node)
        ):
            mobilities[node] = Mobility.SHAPE
            sizes.add(node.result)
        else:
            mobilities[node] = Mobility.VIEW if isinstance(op, ops.Reshape) else Mobility.COMPUTE

    # Sizes that depend on data are recognised from the other end: by what reads them.
    pending = [node.operands[0] for node in mobilities if isinstance(node.op, ops.Bind)]
    while pending:
        producer = pending.pop().producer
        if (
            producer
            and mobilities[producer] in (Mobility.COMPUTE, Mobility.VIEW)
            and _is_size_like(producer)
        ):
            mobilities[producer] = Mobility.SHAPE
            pending += producer.operands
    return mobilities


def _is_counter(value: Value) -> bool:
    return value.rank == 0 and value.dtype not in FLOATS


def _is_size_like(node: Node) -> bool:
    kinds = [value.type for value in (*node.operands, node.result)]
    return all(k.dtype not in FLOATS and isinstance(k.size, int) and k.size <= SMALL for k in kinds)
