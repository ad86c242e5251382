"""Lays a matrix's codes and scales out as `hexir.dequantize` takes them.

Files hold the matrix transposed, so the arrays here have a row for each of its columns.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Value
from hexir.dialect.ops.quantised import BLOCK, QUAD, bit_planes
from hexir.dialect.types import F16, F32, I32, U8, Array, DType, TensorType
from hexir.dialect.weights import Loader
from hexir.hardware import PANEL

# Work goes by pieces of about this many elements, so that NumPy's temporaries stay in the cache.
_PIECE = 1 << 17


def pieces(rows: int, length: int) -> list[slice]:
    """Whole panels of the rows."""
    step = max(_PIECE // (length * PANEL), 1) * PANEL
    return [slice(start, start + step) for start in range(0, rows, step)]


@dataclass(frozen=True)
class Packer:
    """Builds one [k, n] matrix. Its loaders are not called until the module is written."""

    g: Builder
    k: int
    n: int
    group: int = BLOCK
    """The longest run of elements that shares a scale."""

    @property
    def padded(self) -> int:
        step = max(self.group, BLOCK)
        return -(-self.k // step) * step

    def codes(self, bits: int, load: Loader, decode: Callable[[Array, slice], Array]) -> Value:
        """`decode(load()[rows], rows)` is the codes of those rows, a byte each."""
        kind = TensorType((-(-self.n // PANEL), self.padded // BLOCK, bits, PANEL), I32)

        def pack() -> Array:
            source, packed = load(), np.empty(kind.static_shape, I32)
            for rows in pieces(self.n, self.k):
                words = _words(_padded(decode(source[rows], rows), self.padded), bits)
                packed[rows.start // PANEL : rows.stop // PANEL] = _panels(words)
            return packed

        return self.g.deferred(kind, pack)

    def factors(self, dtype: DType, load: Loader, group: int | None = None) -> Value:
        """Scales, zeros or offsets: `load()` has one for each `group` elements of a row."""
        groups = self.padded // (group or self.group)
        kind = TensorType((-(-self.n // PANEL), groups, PANEL), dtype)
        return self.g.deferred(kind, lambda: _panels(_padded(load(), groups)))

    def matrix(
        self,
        codes: Value,
        zeros: Value | float,
        scales: Value,
        offsets: Value | None = None,
        *,
        int8_products: bool,
    ) -> Value:
        zeros = zeros if isinstance(zeros, Value) else self.g.scalar(zeros, F32)
        op = ops.Dequantize(self.k, self.n, int8_products)
        return self.g(op, codes, zeros, scales, offsets or self.g.scalar(0, F32))


def quantised(g: Builder, k: int, n: int, bits: int, load: Loader) -> Value | None:
    """The float matrix in codes of `bits` bits, unless it holds an infinity or a NaN.

    As in GGUF's Q4_0, each block's element of the greatest magnitude takes the code 0. Its sign is
    in the scale, so that no code goes unused.
    """
    packer, zero = Packer(g, k, n), 1 << bits - 1

    def blocks(rows: Array) -> Array:
        padded = _padded(rows, packer.padded)[: len(rows)]
        return padded.astype(F32).reshape(len(rows), -1, BLOCK)

    source = load()
    scales = np.concatenate([_peaks(blocks(source[rows])) for rows in pieces(n, k)]) / -zero
    if not np.isfinite(greatest := np.abs(scales).max()):
        return None
    if np.finfo(F16).smallest_normal <= greatest <= np.finfo(F16).max:
        scales = scales.astype(F16)

    def encode(elements: Array, rows: slice) -> Array:
        step = scales[rows, :, None].astype(F32)
        codes = blocks(elements) / np.where(step == 0, np.inf, step)
        codes += zero + 0.5
        return np.clip(codes, 0, 2 * zero - 1, out=codes).astype(U8).reshape(len(codes), -1)

    stored = packer.factors(scales.dtype, lambda: scales)
    return packer.matrix(packer.codes(bits, load, encode), zero, stored, int8_products=True)


def _peaks(blocks: Array) -> Array:
    """With the sign moved to the lowest bit, floats compare as integers by their magnitude."""
    words = blocks.view(np.uint32)
    greatest = (words << 1 | words >> 31).max(-1)
    return np.asarray(greatest >> 1 | greatest << 31).view(F32)


def _padded(rows: Array, length: int) -> Array:
    padding = (0, -len(rows) % PANEL), (0, length - rows.shape[1])
    return np.ascontiguousarray(np.pad(rows, padding) if np.any(padding) else rows)


def _panels(rows: Array) -> Array:
    return np.moveaxis(rows.reshape(-1, PANEL, *rows.shape[1:]), 1, -1)


def _words(codes: Array, bits: int) -> Array:
    """[rows, blocks, bits]"""
    quads = codes.view(np.uint32).reshape(len(codes), -1, BLOCK // QUAD)
    words = np.zeros((*quads.shape[:2], bits), np.uint32)
    for plane in bit_planes(bits):
        part = quads >> plane.low & plane.mask
        for quad in range(BLOCK // QUAD):
            words[..., plane.word(quad)] |= part[..., quad] << plane.shift(quad)
    return words.view(I32)
