"""Matrices that are stored in a few bits for each element, with a scale for each block of a column.

Every operand is in panels of 16 columns, so that one vector load serves 16 results. A column's
codes are in blocks of 32, and a block of b-bit codes is b words. Each byte of a word belongs to one
of four neighbouring codes, a *quad*, so a shift and a mask give a dot-product instruction its operand.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hexir.dialect.op import Op, op, require, require_dtype
from hexir.dialect.types import F32, HALVES, I8, I32, U8, Array, TensorType
from hexir.hardware import PANEL

BLOCK = 32
QUAD = 4
_FACTORS = HALVES | {F32, I8, U8}


class BitPlane(NamedTuple):
    """Bits `low` to `low + width - 1` of a block's codes, in as many words from word `low` on."""

    low: int
    width: int

    def word(self, quad: int) -> int:
        return self.low + quad % self.width

    def shift(self, quad: int) -> int:
        return quad // self.width * self.width

    @property
    def mask(self) -> int:
        """Of the plane's bits in a quad that has been shifted down."""
        return 0x01010101 * ((1 << self.width) - 1)


def bit_planes(bits: int) -> list[BitPlane]:
    """Each width is a power of two, so that no code straddles two bytes."""
    return [BitPlane(bits & -2 * width, width) for width in (8, 4, 2, 1) if bits & width]


class Decode(Op):
    """Never folded, since that would store the result. Each kernel that reads it computes it."""


@op("hexir.dequantize")
class Dequantize(Decode):
    """The f32 matrix (code - zero) * scale + offset, cut to `rows` by `columns`.

    The codes are i32[panels, blocks, bits, 16]. Each other operand is a scalar, or [panels, groups,
    16]: a column has equal groups, of half a block or of whole ones.
    """

    rows: int
    columns: int
    int8_products: bool = False
    """Lets a product with this matrix round its other operand to 8 bits, block by block."""

    def infer(
        self, codes: TensorType, zeros: TensorType, scales: TensorType, offsets: TensorType
    ) -> TensorType:
        require_dtype(frozenset({I32}), codes)
        require(codes.is_static and codes.rank == 4, f"{codes} are not panels of codes")
        panels, blocks, bits, width = codes.static_shape
        fits = 0 < self.rows <= blocks * BLOCK and -(-self.columns // PANEL) == panels > 0
        require(
            fits and 0 < bits <= 8 and width == PANEL,
            f"{codes} are not the codes of {self.rows} rows and {self.columns} columns",
        )
        for factor in (zeros, scales, offsets):
            require_dtype(_FACTORS, factor)
            groups = _groups(factor, panels) if factor.rank else 1
            require(groups == 2 * blocks or blocks % groups == 0, f"{factor} does not fit {codes}")
        return TensorType((self.rows, self.columns), F32)

    def reference(self, codes: Array, zeros: Array, scales: Array, offsets: Array) -> Array:
        panels, blocks, bits, _ = codes.shape
        quads = np.zeros((panels, blocks, BLOCK // QUAD, PANEL), np.uint32)
        for plane in bit_planes(bits):
            for quad in range(BLOCK // QUAD):
                word = codes[:, :, plane.word(quad)].view(np.uint32)
                quads[:, :, quad] |= (word >> plane.shift(quad) & plane.mask) << plane.low
        unpacked = quads.view(U8).reshape(panels, -1, PANEL, QUAD).swapaxes(2, 3)
        zero, scale, offset = (_spread(x, blocks * BLOCK) for x in (zeros, scales, offsets))
        with np.errstate(all="ignore"):
            values = (unpacked.reshape(panels, -1, PANEL) - zero) * scale + offset
        matrix: Array = values.swapaxes(0, 1).reshape(-1, panels * PANEL)
        return matrix[: self.rows, : self.columns]


@op("hexir.rescale")
class Rescale(Decode):
    """Double quantisation: small scales, each run of which shares a factor. The result is f32."""

    def infer(self, scales: TensorType, factors: TensorType) -> TensorType:
        for operand in (scales, factors):
            require_dtype(_FACTORS, operand)
        panels = scales.shape[0] if scales.rank else 0
        fits = _groups(scales, panels) % _groups(factors, panels) == 0
        require(fits, f"{factors} does not fit {scales}")
        return TensorType(scales.shape, F32)

    def reference(self, scales: Array, factors: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(scales.astype(F32) * _spread(factors, scales.shape[1]))


def _groups(factor: TensorType, panels: object) -> int:
    fits = factor.is_static and factor.rank == 3 and factor.shape[::2] == (panels, PANEL)
    require(fits and factor.size != 0, f"{factor} is not {panels} panels of groups")
    return factor.static_shape[1]


def _spread(factor: Array, length: int) -> Array:
    wide = factor.astype(F32)
    return np.repeat(wide, length // factor.shape[1], axis=1) if factor.ndim else wide
