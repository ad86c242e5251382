"""Computes products of dequantised bytes on the bytes themselves.

The zero points are taken out afterwards: (a - p)(b - q) is ab - p sum(b) - q sum(a - p).
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hexir.dialect import dims, ops
from hexir.dialect.builder import Builder
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Node, Program, Value
from hexir.dialect.types import I8, I32, U8
from hexir.passes.rewriting import constant_of, loader_of

# More terms than this, each of up to 255 * 255, could overflow an i32.
_MOST_TERMS = 1 << 15
# Gathering an image's colours into words of bytes takes longer than multiplying them as floats.
_FEW_CHANNELS = 4


class _Quantised(NamedTuple):
    """The operands of `hexir.dequantize_linear`."""

    data: Value
    zero: Value
    scale: Value

    def is_uniform_along(self, *axes: int) -> bool:
        """The axes count from the end."""
        return all(x.rank < -a or x.shape[a] == 1 for x in (self.zero, self.scale) for a in axes)

    @property
    def is_uniform(self) -> bool:
        return self.zero.type.size == self.scale.type.size == 1


def integer_products(program: Program) -> None:
    """It runs before `simplify`, which would dequantise the weights."""
    if not program.main.find(ops.DequantizeLinear):
        return
    for node in program.main.find(ops.Linear, ops.Conv):
        g = Builder(program, node)
        a, b = (_bytes_behind(g, x) for x in node.operands)
        if a and b and a.data.dtype == b.data.dtype == I8 and loader_of(program, b.data):
            a = _unsigned(g, a)
        if a and b and (product := _on_bytes(g, node, a, b)):
            node.replace(product)
    program.remove_dead_code()


def _bytes_behind(g: Builder, value: Value, depth: int = 8) -> _Quantised | None:
    """What `value` is dequantised from, also through a few views."""
    if not depth or not (node := value.producer):
        return None
    op = node.op
    if isinstance(op, ops.DequantizeLinear):
        data, zero, _ = found = _Quantised(*node.operands)
        fits = data.dtype == zero.dtype in (I8, U8) and data.shape == value.shape
        return found if fits else None
    source = isinstance(op, ops.VIEWS) and _bytes_behind(g, node.operands[0], depth - 1)
    if source and source.is_uniform:
        return _Quantised(g(op, source.data), *(g.reshape(x, ()) for x in source[1:]))
    if source and isinstance(op, ops.Transpose):
        whole = (g.reshape(x, (1,) * (value.rank - x.rank) + x.shape) for x in source)
        return _Quantised(*(g(op, x) for x in whole))
    return None


def _unsigned(g: Builder, x: _Quantised) -> _Quantised:
    """x86's quickest instructions multiply unsigned bytes by signed ones."""
    data, zero = (g(ops.Xor(), g.cast(part, U8), 128) for part in (x.data, x.zero))
    return _Quantised(data, zero, x.scale)


def _on_bytes(g: Builder, node: Node, a: _Quantised, b: _Quantised) -> Value | None:
    op, dtype = node.op, node.result.dtype
    is_conv = isinstance(op, ops.Conv)
    terms = dims.product(b.data.shape[1:]) if is_conv else a.data.shape[-1]
    if dtype != I32 and not dims.at_most(terms, _MOST_TERMS):
        return None
    match op:
        case ops.Conv(groups=1) if dtype != I32 and dims.at_most(a.data.shape[1], _FEW_CHANNELS):
            return None
        case ops.Linear() if a.is_uniform_along(-1) and b.is_uniform_along(-2):
            sums, scales = _linear(g, a, b, terms), (a.scale, b.scale)
        case ops.Conv(channels_last=False) if a.is_uniform and b.is_uniform_along(
            *range(1 - b.data.rank, 0)
        ):
            sums = _conv(g, replace(op, half=""), a, b, terms)
            scales = g.reshape(a.scale, ()), _per_channel(g, b.scale, sums)
        case _:
            return None
    return g(ops.Mul(), g.cast(sums, dtype), g(ops.Mul(), *scales))


def _linear(g: Builder, a: _Quantised, b: _Quantised, terms: Dim) -> Value:
    sums = g(ops.Linear(), a.data, b.data)
    if p := _offset(g, a.zero):
        sums = _less(g, sums, p, _sum(g, b.data, b.data.rank - 2))
    if q := _offset(g, b.zero):
        rows = _sum(g, a.data, a.data.rank - 1)
        sums = _less(g, sums, q, _less(g, rows, p, _count(g, terms)) if p else rows)
    return sums


def _conv(g: Builder, op: ops.Conv, image: _Quantised, weights: _Quantised, terms: Dim) -> Value:
    x, filter, zero = image.data, weights.data, g.reshape(image.zero, ())
    if (p := _offset(g, zero)) and any(op.low + op.high):
        none = (0,) * len(op.low)
        x, op = g(op.padding(), x, zero), replace(op, low=none, high=none)
    sums = g(op, x, filter)
    if p:
        sums = _less(g, sums, p, _per_channel(g, _sum(g, filter, *range(1, filter.rank)), sums))
    if q := _offset(g, weights.zero):
        seen = g(op, x, g.broadcast(g.scalar(1, filter.dtype), (op.groups, *filter.shape[1:])))
        seen = _less(g, seen, p, _count(g, terms)) if p else seen
        batch, channels, *space = sums.shape
        grouped = g.reshape(seen, (batch, op.groups, 1, *space))
        spread = g.broadcast(grouped, (batch, op.groups, channels // op.groups, *space))
        sums = _less(g, sums, _per_channel(g, q, sums), g.reshape(spread, sums.shape))
    return sums


def _offset(g: Builder, zero: Value) -> Value | None:
    """A zero point as i32, unless it is known to be 0."""
    known = constant_of(g.program, zero)
    return g.cast(zero, I32) if known is None or known.any() else None


def _less(g: Builder, x: Value, a: Value, b: Value) -> Value:
    """x - ab"""
    return g(ops.Sub(), x, g(ops.Mul(), a, b))


def _sum(g: Builder, x: Value, *axes: int) -> Value:
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    return g.reshape(g(ops.Reduce("sum", axes), g.cast(x, I32)), kept)


def _count(g: Builder, terms: Dim) -> Value:
    return g.known(np.array(terms, object), I32)


def _per_channel(g: Builder, x: Value, image: Value) -> Value:
    size = x.type.size
    return g.reshape(x, () if size == 1 else (size, *[1] * (image.rank - 2)))
