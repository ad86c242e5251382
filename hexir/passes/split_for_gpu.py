"""Splits a long sum with few results into parts that are added afterwards.

On a GPU a result is the work of one block, so such an op would leave most processors idle.
"""

from __future__ import annotations

import dataclasses
import math

from hexir.dialect import dims, ops
from hexir.dialect.builder import Builder
from hexir.dialect.dims import Dim
from hexir.dialect.graph import HOST, Node, Program, Value
from hexir.dialect.types import HALVES, working_dtype
from hexir.passes.rewriting import operands_of

_BLOCKS = 128
_FEW_BLOCKS = 32
# What one block computes of a product, and of one with only a few rows.
_TILE = 64
_MOST_VECTORS = 4
_STEP = 16
# A part must be worth more than storing it and reading it again.
_LEAST_PRODUCTS = 256
_LEAST_TERMS = 512


def split_for_gpu(program: Program) -> None:
    for node in program.main.walk():
        if node.device not in (None, HOST) and node.op.name in ops.OPS and not node.op.has_effect:
            value = _split(Builder(program, node), node) if node.result.type.is_static else None
            if value:
                node.replace(value)


def _split(g: Builder, node: Node) -> Value | None:
    match node.op:
        case ops.Reduce() as op:
            return _reduction(g, op, node.operands[0], node.result)
        case _ if node.result.dtype in HALVES:
            return None  # The parts would be rounded to 16 bits.
        case ops.Linear() if not operands_of(node.operands[0], ops.Softmax):
            return _linear(g, *node.operands, node.result)
        case ops.Conv(channels_last=True, groups=1) as op:
            return _conv(g, op, *node.operands, node.result)
    return None


def _parts(result: Value, matrices: Dim, length: Dim, taps: Dim = 1) -> int:
    """Into how many equal parts to cut an axis of a product that gives so many matrices."""
    if not (isinstance(matrices, int) and isinstance(length, int) and isinstance(taps, int)):
        return 1
    *leading, columns = result.type.static_shape
    rows = math.prod(leading) // max(matrices, 1)
    height, width = (1, _STEP) if rows <= _MOST_VECTORS else (_TILE, _TILE)
    tiles = matrices * math.ceil(rows / height) * math.ceil(columns / width)
    if tiles > _FEW_BLOCKS:
        return 1
    most = min(_BLOCKS // max(tiles, 1), length * taps // _LEAST_PRODUCTS)
    return next((parts for parts in range(most, 1, -1) if length % (parts * _STEP) == 0), 1)


def _linear(g: Builder, lhs: Value, rhs: Value, result: Value) -> Value | None:
    *batch, k, n = rhs.shape
    parts = _parts(result, dims.product(batch), k)
    if parts == 1:
        return None
    pieces, rows = g.reshape(lhs, (*lhs.shape[:-1], parts, k // parts)), lhs.rank - 2
    left = g.transpose(pieces, (*range(rows), rows + 1, rows, rows + 2))
    partial = g(ops.Linear(), left, g.reshape(rhs, (*batch, parts, k // parts, n)))
    return g(ops.Reduce("sum", (partial.rank - 3,)), partial)


def _conv(g: Builder, op: ops.Conv, image: Value, filter: Value, result: Value) -> Value | None:
    """Each part of the channels is a group, with all the outputs."""
    outputs, channels, window = op.split_filter(filter.shape)
    parts = _parts(result, 1, channels, dims.product(window))
    if parts == 1:
        return None
    pieces = g.reshape(filter, (dims.product(window), parts, channels // parts, outputs))
    grouped = g.transpose(pieces, (0, 2, 1, 3))
    grouped = g.reshape(grouped, (*window, channels // parts, parts * outputs))
    partial = g(dataclasses.replace(op, groups=parts), image, grouped)
    partial = g.reshape(partial, (*result.shape[:-1], parts, outputs))
    return g(ops.Reduce("sum", (partial.rank - 2,)), partial)


def _reduction(g: Builder, op: ops.Reduce, x: Value, result: Value) -> Value | None:
    """A size that is known only at run time is taken to be long."""
    side_by_side = 1 if x.rank - 1 in op.axes else _STEP
    long = [axis for axis in op.axes if not dims.at_most(x.shape[axis], _BLOCKS * _LEAST_TERMS - 1)]
    if not long or not dims.at_most(result.type.size, _FEW_BLOCKS * side_by_side):
        return None
    axis, wide = long[0], g.cast(x, working_dtype(x.dtype))
    part = dims.ceildiv(x.shape[axis], _BLOCKS * _STEP) * _STEP
    high = tuple(_BLOCKS * part - size if a == axis else 0 for a, size in enumerate(x.shape))
    if any(size != 0 for size in high):
        identity = ops.COMBINERS[op.combine].identity(wide.dtype)
        wide = g(ops.Pad((0,) * x.rank, high), wide, identity)
    pieces = g.reshape(wide, (*x.shape[:axis], _BLOCKS, part, *x.shape[axis + 1 :]))
    partial = g(ops.Reduce(op.combine, tuple(a + (a >= axis) for a in op.axes)), pieces)
    position = axis - sum(a < axis for a in op.axes)
    return g.cast(g(ops.Reduce(op.combine, (position,)), partial), x.dtype)
