"""The operands of a product with quantised weights: B as it is stored, and A packed by blocks."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

from mlir.dialects import vector

from hexir.dialect.dims import Dim
from hexir.dialect.ops.quantised import BLOCK, QUAD
from hexir.dialect.types import F32, I8, I32, U32
from hexir.hardware import CACHE_LINE, PANEL
from hexir.kernel_lang import scalar
from hexir.kernel_lang.quantised import QuantisedWeights, rounded_to_bytes
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.cpu.frame import Frame
from hexir.targets.cpu.lanes import across_lanes, split_lanes


class StoredWeights(QuantisedWeights):
    """A column is named by the first of a register's worth."""

    def __init__(self, frame: Frame) -> None:
        super().__init__(frame.elements)
        self.frame = frame

    def quad(self, column: Dim, block: Dim, quad: int) -> Scalar:
        codes, lanes = self.frame.buffers[self.codes], self.frame.lanes(I32)
        start = self.start(column, block)
        return self.unpack(lambda word: codes.load_vector(start + word * PANEL, lanes), quad)

    def prefetch(self, column: Dim, block: Dim) -> None:
        """`block` may lie in a later panel."""
        for x in self.stored:
            per_panel = math.prod(x.type.static_shape[1:])
            start = column // PANEL * per_panel + block * per_panel // self.blocks
            for offset in range(0, -(-per_panel // self.blocks), CACHE_LINE // x.dtype.itemsize):
                self.frame.buffers[x].prefetch(start + offset, locality=2)


class Factors(NamedTuple):
    zero: Scalar
    scale: Scalar
    offset: Scalar | None


@dataclass(frozen=True)
class StoredStrip:
    """NR columns of B, as vectors that are decoded in registers."""

    weights: StoredWeights
    columns: list[Dim]
    blocks_ahead: int
    zeros_are_offsets: bool

    def quad(self, vector: int, block: Dim, quad: int) -> Scalar:
        return self.weights.quad(self.columns[vector], block, quad)

    def factors(self, vector: int, block: Dim, group: int) -> Factors:
        lanes = self.weights.frame.lanes(F32)
        zero, scale, offset = self.weights.factors(self.columns[vector], block, group, lanes)
        if self.zeros_are_offsets:
            return Factors(zero, scale, offset - zero * scale)
        return Factors(zero, scale, offset if self.weights.has_offsets else None)

    def prefetch(self, block: Dim) -> None:
        for column in self.columns[:: PANEL // self.weights.frame.lanes(F32)]:
            self.weights.prefetch(column, block + self.blocks_ahead)


class DecodedStrip:
    """The same in scratch memory, with a byte for each code and the factors in f32."""

    def __init__(self, stored: StoredStrip) -> None:
        weights, self.vectors = stored.weights, len(stored.columns)
        self.lanes = weights.frame.lanes(F32)
        self.has_offsets = weights.has_offsets or stored.zeros_are_offsets
        self.record = BLOCK // QUAD + weights.groups * (1 + self.has_offsets)
        size = weights.blocks * self.record * self.vectors * self.lanes
        self.buffer = weights.frame.scratch(size, U32)
        with weights.frame.loops.loop(weights.blocks) as block:
            stored.prefetch(block)
            for v in range(self.vectors):
                words = [stored.quad(v, block, quad) for quad in range(BLOCK // QUAD)]
                for group in range(weights.groups):
                    factors = stored.factors(v, block, group)[1:]
                    words += [x.bitcast(U32) for x in factors if x is not None]
                for position, word in enumerate(words):
                    self.buffer.store_vector(self._place(v, block, position), word)

    def quad(self, vector: int, block: Dim, quad: int) -> Scalar:
        return self.buffer.load_vector(self._place(vector, block, quad), self.lanes)

    def factors(self, vector: int, block: Dim, group: int) -> Factors:
        first = BLOCK // QUAD + group * (1 + self.has_offsets)
        scale = self.quad(vector, block, first).bitcast(F32)
        offset = self.quad(vector, block, first + 1).bitcast(F32) if self.has_offsets else None
        return Factors(scale.like(0), scale, offset)

    def prefetch(self, block: Dim) -> None:
        """It is in the cache already."""

    def _place(self, vector: int, block: Dim, position: int) -> Dim:
        return ((block * self.record + position) * self.vectors + vector) * self.lanes


Strip: TypeAlias = StoredStrip | DecodedStrip


class BlockedA:
    """Tiles of MR rows of A, as a record for each block of a row, in the order of their use.

    A record is the block's elements, then for each group their sum. If they are rounded to bytes,
    there follow their scale and, for each group, what the zero takes from the products.
    """

    def __init__(
        self, weights: StoredWeights, mr: int, tiles: int, *, zero: int | None, sums: bool
    ) -> None:
        """`zero` is None if the elements stay f32. Without `sums`, those are left unwritten."""
        self.frame, self.mr, self.zero, self.keeps_sums = weights.frame, mr, zero, sums
        self.blocks, self.groups = weights.blocks, weights.groups
        self._sums = BLOCK if zero is None else BLOCK // QUAD
        self._scale = self._sums + self.groups * sums
        self._record = self._scale + (zero is not None) * (1 + self.groups)
        self.buffer = self.frame.scratch(tiles * self.blocks * mr * self._record, I32)

    def fill(self, tile: Dim, row: Dim, source: Callable[[Dim], Scalar], k: int) -> None:
        """Packs source(0) to source(k - 1), and zeros after them."""
        loops = self.frame.loops

        def pack(block: Dim, count: int) -> None:
            elements = scalar.constant(0, F32).broadcast(BLOCK)
            if count > 0:
                with loops.vector(block * BLOCK, BLOCK, k, count) as index:
                    found = loops.spread(source(index))
                    elements = found if loops.mask is None else loops.mask.select(found, 0)
            self._pack(self._start(tile, row, block), elements)

        with loops.loop(k // BLOCK) as block:
            pack(block, BLOCK)
        for last in range(k // BLOCK, self.blocks):
            pack(last, k - last * BLOCK)

    def word(self, tile: Dim, row: int, block: Dim, position: int) -> Scalar:
        """An element's bits, or a quad of bytes."""
        return self.buffer.load(self._start(tile, row, block) + position)

    def sum(self, tile: Dim, row: int, block: Dim, group: int) -> Scalar:
        return self.word(tile, row, block, self._sums + group).bitcast(F32)

    def scale(self, tile: Dim, row: int, block: Dim) -> Scalar:
        return self.word(tile, row, block, self._scale).bitcast(F32)

    def correction(self, tile: Dim, row: int, block: Dim, group: int) -> Scalar:
        if not self.zero:
            return scalar.constant(-0.0, F32)
        return self.word(tile, row, block, self._scale + 1 + group).bitcast(F32)

    def _start(self, tile: Dim, row: Dim, block: Dim) -> Dim:
        return ((tile * self.blocks + block) * self.mr + row) * self._record

    def _pack(self, start: Dim, elements: Scalar) -> None:
        buffer, length = self.buffer, BLOCK // self.groups
        if self.zero is None:
            buffer.store_vector(start, elements.bitcast(I32))
            for group, run in enumerate(split_lanes(elements, length) * self.keeps_sums):
                total = across_lanes(Scalar.__add__, run)
                buffer.store(start + self._sums + group, total.bitcast(I32))
            return
        codes, scale = rounded_to_bytes(elements, partial(across_lanes, Scalar.maximum))
        words = vector.bitcast(scalar.register_type(I32, BLOCK // QUAD), codes.convert(I8).value)
        buffer.store_vector(start, Scalar(words, I32))
        buffer.store(start + self._scale, scale.bitcast(I32))
        for group, run in enumerate(split_lanes(codes, length)):
            total = across_lanes(Scalar.__add__, run).convert(F32) * scale
            if self.zero:
                buffer.store(start + self._scale + 1 + group, (total * -self.zero).bitcast(I32))
            if self.keeps_sums:
                buffer.store(start + self._sums + group, total.bitcast(I32))
