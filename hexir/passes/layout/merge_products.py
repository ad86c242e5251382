"""Multiplies once by weights that share their input, such as Q, K and V, or gate and up.

A token's products are so short that starting each, and rounding its input to bytes, is a real share
of their time. A GPU gains a launch and fuller waves of blocks at any size, unless an epilogue is lost.
Large f32 products on a CPU gain nothing.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import HOST, Node, Program, Value
from hexir.dialect.storage import STREAMED
from hexir.dialect.types import Array
from hexir.hardware import PANEL
from hexir.passes.rewriting import (
    behind_views,
    device_of,
    identity,
    loader_of,
    operands_of,
    splat_of,
)


def merge_products(program: Program) -> None:
    has_state = bool(program.main.find(ops.Keep))
    for block in program.main.blocks():
        groups: defaultdict[tuple[Hashable, ...], list[Node]] = defaultdict(list)
        for node in block.nodes:
            if not isinstance(node.op, ops.Linear):
                continue
            x, weights = node.operands
            is_short = has_state or isinstance(weights.op, ops.Decode)
            pays = is_short or device_of(node) != HOST
            fits = weights.rank == 2 and weights.shape[1] % PANEL == 0
            # Weights with another user would then be stored twice.
            if pays and fits and (form := _form(program, weights, 1)) and len(weights.users) == 1:
                is_streamed = node.annotation("weights") == STREAMED
                notes = node.annotation("storage"), node.annotation("by_size"), is_streamed
                groups[is_short, node.op, x, notes, form].append(node)
        for (always_pays, *_), products in groups.items():
            if len(products) > 1:
                steps = _common_steps(program, products)
                if always_pays or not any(map(_needs_own_kernel, steps[-1])):
                    _merge(program, steps)


def _needs_own_kernel(node: Node) -> bool:
    """Whether, as a slice of a merged result, it would take a kernel for an epilogue or a copy."""
    return any(
        isinstance(user.op, ops.Elementwise | ops.Boundary)
        or (isinstance(user.op, ops.Reshape) and _needs_own_kernel(user))
        for user in node.result.users
    )


def _common_steps(program: Program, products: list[Node]) -> list[list[Node]]:
    """The products, and then each elementwise op that follows them all alike, as a bias does."""
    steps = [products]
    while all(len(node.result.users) == 1 for node in steps[-1]):
        users = [node.result.users[0] for node in steps[-1]]
        pairs = list(zip(users, steps[-1], strict=True))
        if not all(
            isinstance(user.op, ops.Elementwise)
            and (user.op, user.block) == (users[0].op, node.block)
            and user.result.shape == node.result.shape
            for user, node in pairs
        ):
            break
        own = [node.result for node in steps[-1]]
        operands = map(list, zip(*(user.operands for user in users), strict=True))
        if not all(x == own or _can_join(program, x, products[0]) for x in operands):
            break
        steps.append(users)
    return steps


def _can_join(program: Program, values: Sequence[Value], first: Node, depth: int = 2) -> bool:
    """Whether one operand can stand for these: each is a row of constants, or all are one number."""
    if _is_one_number(values):
        producer = values[0].producer
        return not producer or producer.block != first.block or _can_precede(producer, first)
    if any(x.type.size != (x.shape or (1,))[-1] or x.dtype != values[0].dtype for x in values):
        return False
    if all(loader_of(program, x) for x in values):
        return True
    operands = [operands_of(x, ops.Elementwise) for x in values]
    return (
        depth > 0
        and all(operands)
        and len({identity(x.op) for x in values if x.op}) == 1
        and all(_can_join(program, x, first, depth - 1) for x in zip(*operands, strict=True))
    )


def _is_one_number(values: Sequence[Value]) -> bool:
    return len(set(values)) == 1 and values[0].type.size == 1


def _can_precede(node: Node, first: Node) -> bool:
    """Whether it stands before `first`, or is a cast of what does."""
    source = behind_views(node.result, ops.Cast).producer
    return not source or source.block != first.block or source.mlir.is_before_in_block(first.mlir)


def _merge(program: Program, steps: list[list[Node]]) -> None:
    products, widths = steps[0], [x.operands[1].type.static_shape[1] for x in steps[0]]
    g = Builder(program, products[0])

    def number(x: Value) -> Value:
        node = x.producer
        if (
            node
            and node.block == products[0].block
            and products[0].mlir.is_before_in_block(node.mlir)
        ):
            return g(node.op, *map(number, node.operands))
        return x

    def joined(values: Sequence[Value]) -> Value:
        if _is_one_number(values):
            return number(values[0])
        loaders = [load for x in values if (load := loader_of(program, x))]
        if len(loaders) < len(values):
            op = values[0].op
            assert op is not None
            operands = zip(*(operands_of(x, ops.Elementwise) for x in values), strict=True)
            return g(op, *map(joined, operands))

        def row() -> Array:
            parts = zip(loaders, widths, strict=True)
            return np.concatenate([np.broadcast_to(load().ravel(), n) for load, n in parts])

        return g.deferred(values[0].type.with_shape((sum(widths),)), row)

    g.absorb(*products)
    weights = _joined(g, [node.operands[1] for node in products], 1)
    merged = g(products[0].op, products[0].operands[0], weights)
    for before, nodes in itertools.pairwise(steps):
        g.absorb(*nodes)
        operands = zip(*(node.operands for node in nodes), strict=True)
        merged = g(
            nodes[0].op, *(merged if x[0] == before[0].result else joined(x) for x in operands)
        )
    start = 0
    for node, width in zip(steps[-1], widths, strict=True):
        node.replace(Builder(program, node).slice(merged, merged.rank - 1, start, width))
        start += width


def _form(program: Program, value: Value, axis: int) -> Hashable | None:
    """Equal for constants that can be joined along `axis`, and that no other entry has."""
    if isinstance(op := value.op, ops.Decode):
        parts = [_form(program, x, 0) for x in operands_of(value, ops.Decode)]
        return (_with_columns(op, 0), *parts) if all(parts) else None
    if loader_of(program, value) is None or op in program.shared:
        return None
    rest = value.shape[:axis] + value.shape[axis + 1 :]
    return value.dtype, rest if value.rank else splat_of(value)


def _joined(g: Builder, values: Sequence[Value], axis: int) -> Value:
    first = values[0]
    if first.rank == 0:
        return g.scalar(splat_of(first) or 0, first.dtype)
    shape = list(first.shape)
    shape[axis] = length = sum(x.type.static_shape[axis] for x in values)
    if isinstance(op := first.op, ops.Decode):
        operands = zip(*(operands_of(x, ops.Decode) for x in values), strict=True)
        return g(_with_columns(op, length), *(_joined(g, same, 0) for same in operands))
    loaders = [load for x in values if (load := loader_of(g.program, x))]
    kind = first.type.with_shape(tuple(shape))
    return g.deferred(kind, lambda: np.concatenate([load() for load in loaders], axis))


def _with_columns(op: ops.Decode, columns: int) -> ops.Decode:
    return replace(op, columns=columns) if isinstance(op, ops.Dequantize) else op
