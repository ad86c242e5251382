"""Applies local rewrites until none applies."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np
from mlir import ir

from hexir.dialect import dims, folding, locations, ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import HOST, Block, Node, Program, Value
from hexir.dialect.op import Op
from hexir.dialect.types import Array
from hexir.dialect.weights import Loader, derived
from hexir.errors import HexirError

# Given a builder placed before a node, a rule returns what replaces it, or builds nothing.
Rule = Callable[[Builder, Node], Value | None]

# A folded constant of this many elements is computed only as the module is written.
_LARGE = 1 << 16


def rewrite(program: Program, *rules: Rule) -> None:
    """A rule should look only at a node and at what feeds it.

    Nodes are taken in order, and new ones at once, so a sweep settles a chain of any length. More
    sweeps are needed only for what the end of a user or the sharing of equal nodes makes possible.
    """
    program.remove_dead_code()
    _share_equal_nodes(program.main)
    while _sweep(program, rules):
        program.remove_dead_code()
        _share_equal_nodes(program.main)


def _sweep(program: Program, rules: Sequence[Rule]) -> bool:
    changed = False
    pending = list(program.main.walk())[::-1]
    while pending:
        node = pending.pop()
        if not _is_pure(node):
            continue
        g = Builder(program, node)
        for rule in rules:
            if value := rule(g, node):
                node.replace(value)
                pending += reversed(g.built)
                changed = True
                break
    return changed


def _is_pure(node: Node) -> bool:
    return node.mlir.name in ops.OPS and not node.op.has_effect


def operands_of(value: Value, kind: type[Op]) -> list[Value]:
    """The operands of the op that gives `value` if it is of this kind, else none."""
    producer = value.producer
    return producer.operands if producer and isinstance(producer.op, kind) else []


def unshaped(value: Value) -> Value:
    return next(iter(operands_of(value, ops.Reshape)), value)


def behind_views(value: Value, *kinds: type[Op]) -> Value:
    """What `value` is a view of, also through ops of these kinds."""
    while (producer := value.producer) and isinstance(producer.op, (*ops.VIEWS, *kinds)):
        value = producer.operands[0]
    return value


def operand_axes(node: Node, axis: int) -> list[int | None]:
    """Each operand's axis that runs along `axis` of the result. Empty if the op mixes along it."""
    operands, from_end = node.operands, node.result.rank - axis
    aligned = [
        x.rank - from_end if from_end <= x.rank and x.shape[-from_end] != 1 else None
        for x in operands
    ]
    match node.op:
        case ops.Linear() if from_end <= 2:
            return [aligned[0], None] if from_end == 2 else [None, aligned[1]]
        case ops.Linear() | ops.Elementwise() | ops.Broadcast():
            return aligned
        case ops.Scan(inner_axes=inner) if from_end != inner + 1:
            return aligned
        case ops.Softmax() | ops.LogSoftmax() | ops.LayerNorm() | ops.ArgSort() if from_end > 1:
            return aligned
        case ops.Transpose(perm):
            return [perm[axis]]
        case ops.Reduce(axes=reduced):
            return [[a for a in range(operands[0].rank) if a not in reduced][axis]]
    return []


def loader_of(
    program: Program,
    value: Value,
    through: tuple[type[Op], ...] = (ops.Reshape, ops.Transpose),
    depth: int = 8,
) -> Loader | None:
    """What gives the elements of a constant, also `through` a few ops; `simplify` leaves no more."""
    op = value.op
    if isinstance(op, ops.Weight):
        return program.weights.loader(op)
    if isinstance(op, ops.Constant):
        return op.reference
    if not depth or not isinstance(op, through) or op.symbols:
        return None
    operands = operands_of(value, Op)
    sources = [load for x in operands if (load := loader_of(program, x, through, depth - 1))]
    return derived(op.reference, *sources) if len(sources) == len(operands) else None


def constant_of(program: Program, value: Value) -> Array | None:
    load = loader_of(program, value)
    return load() if load else None


def splat_of(value: Value) -> float | None:
    """The number that every element of a small constant is."""
    op = value.op
    if isinstance(op, ops.Constant) and op.value.is_splat:
        return np.asarray(op.reference().flat[0]).item()  # type: ignore[no-any-return]
    return None


def fold_constants(g: Builder, node: Node) -> Value | None:
    """Computes an op on constants, unless the result would be much larger than they are."""
    op, operands = node.op, node.operands
    if isinstance(op, ops.Constant | ops.Weight) or not all(map(_is_known, operands)):
        return None
    if not (g.program.imported or isinstance(op, ops.Movement)):
        return None
    result = node.result.type
    sizes = [result.size, *(x.type.size for x in operands)]
    allowed = folding.SMALL if isinstance(op, ops.Broadcast) else _LARGE
    if not all(isinstance(size, int) for size in sizes) or dims.at_most(
        dims.maximum(sum(sizes[1:]), allowed) + 1, sizes[0]
    ):
        return None
    if dims.at_most(_LARGE, result.size) and isinstance(op, ops.Elementwise | ops.Movement):
        return _fold_later(g, node)
    try:
        folded = folding.fold(g.program, op, operands, result)
    except HexirError:
        return None  # It is for the run to fail, if it gets here.
    if folded is None:
        return None
    return g.known(folded, result.dtype)


def _fold_later(g: Builder, node: Node) -> Value | None:
    """For an op that cannot fail, and whose result is too large to keep."""
    op, result = node.op, node.result.type
    loaders = [load for x in node.operands if (load := loader_of(g.program, x))]
    if op.symbols or len(loaders) < len(node.operands):
        return None
    if not g.program.weights.afford(math.prod(result.static_shape) * result.dtype.itemsize):
        return None
    return g.deferred(result, derived(op.reference, *loaders))


def _is_known(value: Value) -> bool:
    return isinstance(value.op, ops.Constant | ops.Weight | ops.Sizes)


def device_of(node: Node) -> str:
    """Where a node runs, before or after partitioning."""
    owner = Node(node.mlir.parent)
    return (owner.device if owner.mlir.name == ops.Region.name else node.device) or HOST


def identity(op: Op) -> Hashable:
    """Equal for ops that compute the same from their operands."""
    fields = vars(op).values()
    # In Python 0.0 equals -0.0, and NaN does not equal itself.
    return op.name, *[x.hex() if isinstance(x, float) else x for x in fields]


def _share_equal_nodes(block: Block) -> None:
    first: dict[Hashable, Node] = {}
    origins: dict[Node, list[ir.Location]] = {}
    for node in block.nodes:
        for body in node.bodies:
            _share_equal_nodes(body)
        if _is_pure(node):
            operands = node.operands
            notes = map(node.annotation, ("device", "by_size", "storage", "weights", "part_of"))
            twin = first.setdefault((identity(node.op), *operands, *notes), node)
            if twin is not node:
                if operands:
                    origins.setdefault(twin, [twin.mlir.location]).append(node.mlir.location)
                node.result.mlir.replace_all_uses_with(twin.result.mlir)
                node.mlir.erase()
    for twin, parts in origins.items():
        twin.mlir.location = locations.merged(parts)
