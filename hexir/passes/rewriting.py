"""Applies local rewrites until none applies."""

from __future__ import annotations

from collections.abc import Callable, Hashable

import numpy as np

from hexir.dialect import attributes, dims, folding, locations, ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import HOST, Block, Node, Program, Value
from hexir.dialect.op import Op
from hexir.dialect.types import Array
from hexir.errors import HexirError

# Given a builder placed before a node, a rule returns what replaces it, or builds nothing.
Rule = Callable[[Builder, Node], Value | None]


def rewrite(program: Program, *rules: Rule) -> None:
    changed = True
    while changed:
        changed = False
        program.remove_dead_code()
        _share_equal_nodes(program.main)
        for node in program.main.walk():
            if node.op.name not in ops.OPS or node.op.has_effect:
                continue
            g = Builder(program, node)
            if value := next(filter(None, (rule(g, node) for rule in rules)), None):
                node.replace(value)
                changed = True


def operands_of(value: Value, kind: type[Op]) -> list[Value]:
    """The operands of the op that gives `value` if it is of this kind, else none."""
    producer = value.producer
    return producer.operands if producer and isinstance(producer.op, kind) else []


def constant_of(program: Program, value: Value) -> Array | None:
    """The elements of a constant, also through views."""
    producer = value.producer
    if producer and isinstance(producer.op, ops.Reshape | ops.Transpose):
        source = constant_of(program, producer.operands[0])
        return None if source is None else producer.op.reference(source)
    return program.constant(value)


def splat_of(value: Value) -> float | None:
    """The number that every element of a small constant is."""
    op = value.op
    if isinstance(op, ops.Constant) and op.value.is_splat:
        return np.asarray(op.reference().flat[0]).item()  # type: ignore[no-any-return]
    return None


def fold_constants(g: Builder, node: Node) -> Value | None:
    """Computes an op on constants, unless the result would be much larger than they are."""
    op, result = node.op, node.result.type
    if isinstance(op, ops.Constant) or not (g.program.imported or isinstance(op, ops.Movement)):
        return None
    sizes = [x.type.size for x in (node.result, *node.operands)]
    allowed = folding.SMALL if isinstance(op, ops.Broadcast) else 1 << 16
    if not all(isinstance(size, int) for size in sizes) or dims.at_most(
        dims.maximum(sum(sizes[1:]), allowed) + 1, sizes[0]
    ):
        return None
    try:
        folded = folding.fold(g.program, op, node.operands, result)
    except HexirError:
        return None  # It is for the run to fail, if it gets here.
    if folded is None:
        return None
    return g.known(folded, result.dtype)


def device_of(node: Node) -> str:
    """Where a node runs, before or after partitioning."""
    owner = Node(node.mlir.parent)
    return (owner.device if owner.mlir.name == ops.Region.name else node.device) or HOST


def identity(node: Node) -> Hashable:
    """Equal for nodes that compute the same from their operands."""
    # By attributes, since 0.0 and -0.0 are equal in Python.
    return node.op.name, *attributes.encode(node.op).items()


def _share_equal_nodes(block: Block) -> None:
    first: dict[Hashable, Node] = {}
    for node in block.nodes:
        for body in node.bodies:
            _share_equal_nodes(body)
        if node.op.name in ops.OPS and not node.op.has_effect:
            notes = (node.annotation(key) for key in ("device", "storage", "part_of"))
            twin = first.setdefault((identity(node), *node.operands, *notes), node)
            if twin != node:
                if node.operands:
                    twin.mlir.location = locations.merged([twin.mlir.location, node.mlir.location])
                node.replace(twin.result)
