"""Multiplies once by weights that share their input, such as Q, K and V, or gate and up.

A token's products are so short that starting each, and rounding its input to bytes, is a real share
of their time. Large f32 products gain nothing, and would lose their own epilogues.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Node, Program, Value
from hexir.hardware import PANEL
from hexir.passes.rewriting import loader_of, operands_of, splat_of


def merge_products(program: Program) -> None:
    has_state = bool(program.main.find(ops.Keep))
    for block in program.main.blocks():
        groups: defaultdict[Hashable, list[Node]] = defaultdict(list)
        for node in block.nodes:
            if not isinstance(node.op, ops.Linear):
                continue
            x, weights = node.operands
            pays = has_state or isinstance(weights.op, ops.Decode)
            fits = weights.rank == 2 and weights.shape[1] % PANEL == 0
            # Weights with another user would then be stored twice.
            if pays and fits and (form := _form(program, weights, 1)) and len(weights.users) == 1:
                groups[node.op, x, node.annotation("storage"), form].append(node)
        for products in groups.values():
            if len(products) > 1:
                _merge(program, products)


def _merge(program: Program, products: list[Node]) -> None:
    g = Builder(program, products[0])
    g.absorb(*products)
    weights = _joined(g, [node.operands[1] for node in products], 1)
    merged, ends = g(products[0].op, products[0].operands[0], weights), products
    if len(adds := [add for node in products if (add := _bias_add(program, node))]) == len(ends):
        g.absorb(*adds)
        merged, ends = g(ops.Add(), merged, _joined(g, [x.operands[1] for x in adds], 0)), adds
    start: Dim = 0
    for node in ends:
        width = node.result.shape[-1]
        node.replace(Builder(program, node).slice(merged, merged.rank - 1, start, width))
        start += width


def _bias_add(program: Program, product: Node) -> Node | None:
    match product.result.users:
        case [add] if isinstance(add.op, ops.Add) and add.block == product.block:
            bias = add.operands[1]
            is_bias = bias.shape == product.result.shape[-1:] and loader_of(program, bias)
            return add if is_bias else None
    return None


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
