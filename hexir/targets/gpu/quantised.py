"""Quantised weights on a GPU: a block of their codes in registers, and its way into a shared tile."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from hexir.dialect.dims import Dim
from hexir.dialect.ops.quantised import BLOCK, QUAD
from hexir.hardware import PANEL
from hexir.kernel_lang import scalar
from hexir.kernel_lang.quantised import QuantisedWeights
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.memory import GpuMemory
from hexir.targets.gpu.tiles import SharedTile
from hexir.targets.gpu.vectors import pack

QUADS = BLOCK // QUAD


@dataclass(frozen=True)
class Codes:
    """One block of some neighbouring columns, with a lane for each."""

    weights: QuantisedWeights
    words: list[Scalar]
    factors: list[list[Scalar]]
    """For each of the block's groups: the zeros, the scales and the offsets."""

    @staticmethod
    def read(weights: QuantisedWeights, column: Dim, block: Dim, width: int) -> Codes:
        memory, start = weights.elements.inputs[weights.codes], weights.start(column, block)
        assert isinstance(memory, GpuMemory)
        words = [memory.read(start + word * PANEL, width) for word in range(weights.bits)]
        factors = [weights.factors(column, block, n, width) for n in range(weights.groups)]
        return Codes(weights, words, factors)

    def quad(self, number: int) -> Scalar:
        return self.weights.unpack(self.words.__getitem__, number)

    def decoded(self, quad: int) -> list[Scalar]:
        zero, scale, offset = self.factors[quad * len(self.factors) // QUADS]
        codes = self.weights.elements.arithmetic.bytes_as_floats(self.quad(quad))
        return [scalar.fma(code, scale, offset - zero * scale) for code in codes]


class DecodingLoader:
    """Fills a tile of 16-bit floats, like a `TileLoader`. A thread decodes whole blocks.

    Past the end of k it repeats the last block, which the zeros of the other operand cancel.
    """

    def __init__(self, weights: QuantisedWeights, tile: SharedTile) -> None:
        group = self.group = tile.group
        self.weights, self.tile = weights, tile
        self.count = tile.outer * tile.depth // BLOCK
        self.numbers = [first + group.thread for first in range(0, self.count, group.threads)]

    def lines(self, start: Dim) -> list[Dim]:
        columns = (start + number % self.tile.outer for number in self.numbers)
        return [self.group.clamp(column, self.weights.panels * PANEL) for column in columns]

    def load(self, batch: Dim, lines: list[Dim], k: Dim) -> list[Codes]:
        group, weights = self.group, self.weights
        blocks = (k // BLOCK + number // self.tile.outer for number in self.numbers)
        with group.prefetching():
            return [
                Codes.read(weights, column, group.clamp(block, weights.blocks), 1)
                for column, block in zip(lines, blocks, strict=True)
            ]

    def store(self, loaded: list[Codes], stage: Dim) -> Callable[[], None]:
        loops, tile = self.group.loops, self.tile

        def end() -> None:
            assert tile.half is not None
            for number, codes in zip(self.numbers, loaded, strict=True):
                with loops.when(loops.less(number, self.count)):
                    for quad in range(0, QUADS, 2):
                        floats = pack(codes.decoded(quad) + codes.decoded(quad + 1))
                        vector = self.group.elements.arithmetic.narrow(floats, tile.half)
                        k = number // tile.outer * BLOCK + quad * QUAD
                        tile.store(stage, number % tile.outer, k, vector, along_k=True)

        return end
