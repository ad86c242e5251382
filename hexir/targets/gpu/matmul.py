"""Matrix products and convolutions (GEMM), tiled in shared memory and in registers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.ops.quantised import BLOCK
from hexir.dialect.types import I32
from hexir.hardware import GPU_GEMV_ROWS, PANEL
from hexir.kernel_lang.function import Contraction
from hexir.kernel_lang.loops import Index
from hexir.kernel_lang.quantised import QuantisedWeights, quantised_matrix
from hexir.kernel_lang.scalar import Scalar, constant
from hexir.targets.gpu import elementwise, gemv, reduction
from hexir.targets.gpu.mma import WARP, Accumulators, Layout, Mma, MmaForTypes, flat
from hexir.targets.gpu.quantised import DecodingLoader
from hexir.targets.gpu.split import JOIN_LATENCIES, Split, possible_parts
from hexir.targets.gpu.tiles import MatrixOperand, SharedTile, TileLoader
from hexir.targets.gpu.vectors import common_factor, pick
from hexir.targets.gpu.workgroup import Config, Workgroup

# A block's rows and columns, and a guess at the share of the peak that it reaches: with plain
# multiply-adds, and on tensor cores. A smaller tile reuses less.
TILES = {
    (128, 128): (0.7, 0.7),
    (128, 64): (0.63, 0.56),
    (64, 64): (0.52, 0.4),
    (32, 32): (0.32, 0.2),
}

# With so few terms, nothing in a tile would be reused enough to pay for the copy.
_FEW_TERMS = 4
_BAND = 8
# The results that a processor stores, or hands to another, in a cycle.
_RESULTS_PER_CYCLE = 8


def candidates(group: Workgroup, mma_for: MmaForTypes) -> list[Config]:
    product = Contraction(group.kernel.structured[group.kernel.root])
    m, n, k = map(group.estimate, (product.m, product.n, product.k))
    # A tile has no place for the statistics of a norm, and would find them for each element.
    has_norm = bool(group.kernel.statistics)
    gemm = _tilings(group, product, mma_for) if product.k != 0 and not has_norm else []
    summed, plain = reduction.candidates(group), elementwise.candidates(group)
    # With few rows, memory bounds the product, and tiles would be mostly empty.
    if has_norm or (m <= GPU_GEMV_ROWS and min(n, k) >= PANEL):
        return [*gemv.candidates(group, product), *summed, *gemm, *plain]
    if dims.at_most(product.k, _FEW_TERMS):
        return [*plain, *gemm, *summed]
    return [*summed, *gemm, *plain] if min(m, n) <= GPU_GEMV_ROWS else [*gemm, *summed, *plain]


def _tilings(group: Workgroup, product: Contraction, mma_for: MmaForTypes) -> list[GemmConfig]:
    """The tiles that fit, led by the one with which the busiest processor is done first."""
    operands, dtype, chip = _operands(group, product), product.op.result.dtype, group.target.chip
    batch, m, n, k = map(group.estimate, (product.batch, product.m, product.n, product.k))
    mma = mma_for(*(x.tensor.dtype for x in operands))
    copied = operands[:1] if quantised_matrix(group.kernel) else operands
    # Wide sums take many registers, and so do operands that are copied an element at a time.
    is_heavy = dtype.itemsize > 4 or any(common_factor(x.contiguous_size, 4) < 4 for x in copied)
    # A second block computes while the first waits, but leaves no registers for intricate indices.
    resident_blocks = 1 if len(product.op.reduced) > 1 or group.kernel.sizes else 2

    def tiles(tile: tuple[int, int]) -> int:
        return batch * math.ceil(m / tile[0]) * math.ceil(n / tile[1])

    def configure(tile: tuple[int, int]) -> Iterator[GemmConfig]:
        warps, depth = mma.warps_and_depth(tile, dtype)
        held = mma.tile_dtype(dtype)
        depth = min(depth, max(16, 32 // held.itemsize)) if is_heavy else depth
        padded = sum(tile) + 2 * mma.is_padded * group.target.widest(held)
        shared_bytes = mma.stages * depth * padded * held.itemsize
        if (
            shared_bytes > chip.max_shared_bytes
            or math.prod(warps) * WARP > chip.max_threads
            or any(tile[i] % (warps[i] * mma.multiple) for i in (0, 1))
        ):
            return
        band = common_factor(dims.ceildiv(product.m, tile[0]), _BAND)
        can_split = shared_bytes < chip.max_shared_bytes and tiles(tile) < chip.processors
        most = min(k // (2 * depth), 4 * chip.processors // tiles(tile)) * can_split
        for parts in possible_parts(group, tiles(tile), math.prod(tile) * dtype.itemsize, most):
            yield GemmConfig(mma, tile, warps, depth, mma.stages, band, resident_blocks, parts)

    def cost(config: GemmConfig) -> tuple[bool, float]:
        """Whether it may spill, and a guess at its cycles."""
        area, parts = math.prod(config.tile), config.parts
        waves = math.ceil(tiles(config.tile) * parts / chip.processors)
        arithmetic = waves * area * config.depth / (mma.peak * TILES[config.tile][mma.tier])
        step, storing = max(arithmetic, chip.latency / config.ahead), area / _RESULTS_PER_CYCLE
        joining = (parts > 1) * (JOIN_LATENCIES * chip.latency + parts * storing)
        cycles = math.ceil(k / parts / config.depth) * step + waves * storing + joining
        return is_heavy and area > 64 * 64, cycles

    return sorted((config for tile in TILES for config in configure(tile)), key=cost)


@dataclass(frozen=True)
class GemmConfig:
    mma: type[Mma]
    tile: tuple[int, int]
    """The rows and columns that a block computes."""
    warps: tuple[int, int]
    depth: int
    """The terms in one step of the main loop."""
    stages: int
    band: int
    """Blocks that run together cover this many rows of tiles, and so share more in the cache."""
    resident_blocks: int
    parts: int
    """Between how many blocks k is split."""

    @property
    def ahead(self) -> int:
        """How many steps ahead of their use the operands are loaded."""
        return self.stages - 1

    def emit(self, group: Workgroup) -> None:
        product = Contraction(group.kernel.structured[group.kernel.root])
        (rows, columns), band, dtype = self.tile, self.band, product.op.result.dtype
        down, across = dims.ceildiv(product.m, rows), dims.ceildiv(product.n, columns)
        group.resident_blocks = self.resident_blocks
        tiles = product.batch, down // band, across, band
        slots, threads = dims.product(tiles), math.prod(self.warps) * WARP
        each = rows * columns // threads
        split = Split(group, dtype, slots, self.parts, holders=threads, count=each)
        with group.grid((split.parts, slots), threads) as (part, slot):
            batch, band_index, column, row = group.split(slot, tiles)
            corner = (band_index * band + row) * rows, column * columns
            mma = self.mma(group, dtype, self.tile, self.warps)
            steps = dims.ceildiv(dims.ceildiv(product.k, self.depth), split.parts)
            sums = self._main_loop(mma, product, (batch, *corner), part * steps, steps)
            with split.joined(slot, part, flat(sums)) as joined:
                index = partial(product.result_index, batch)
                mma.epilogue(mma.grouped(joined), corner, (product.m, product.n), index)

    def _loaders(self, mma: Mma, product: Contraction) -> list[TileLoader | DecodingLoader]:
        def tile(side: int, *layout: bool) -> SharedTile:
            return mma.tile(self.tile[side], self.depth, self.stages, Layout(side == 0, *layout))

        group, (lhs, rhs) = mma.group, _operands(mma.group, product)
        left = TileLoader(lhs, tile(0, lhs.along_k, lhs.in_panels))
        if left.tile.half and self.depth % BLOCK == 0 and quantised_matrix(group.kernel):
            return [left, DecodingLoader(QuantisedWeights(group.elements), tile(1, True))]
        return [left, TileLoader(rhs, tile(1, rhs.along_k, rhs.in_panels))]

    def _main_loop(
        self, mma: Mma, product: Contraction, origin: Index, first: Dim, steps: Dim
    ) -> Accumulators:
        """While one stage of the tiles is multiplied, the later ones are filled."""
        group, loops, loaders = mma.group, mma.group.loops, self._loaders(mma, product)
        (batch, *corner), (lhs, rhs) = origin, (loader.tile for loader in loaders)
        lines = [loader.lines(start) for loader, start in zip(loaders, corner, strict=True)]
        end = dims.ceildiv(product.k, self.depth)

        def load(step: Dim) -> list[Any]:
            position = first + step
            if self.parts > 1:  # Past its own steps, a block reads nothing.
                own, none = (loops.number(x, I32) for x in (position, end))
                position = loops.index(pick(loops.less(step, steps), own, none))
            k = position * self.depth
            return [x.load(batch, at, k) for x, at in zip(loaders, lines, strict=True)]

        def store(loaded: list[Any], stage: Dim) -> list[Callable[[], None]]:
            ends = [loader.store(x, stage) for loader, x in zip(loaders, loaded, strict=True)]
            mma.commit_copies()
            return ends

        def iterate(step: Index, carried: list[Scalar]) -> list[Scalar]:
            full, free, *sums = carried  # The stages to multiply, and to fill.
            loaded = load(step[0] + self.ahead)
            mma.wait_for_copies(self.ahead - 1)
            group.barrier()
            ends = store(loaded, loops.index(free, self.stages))
            stage = loops.index(full, self.stages)
            sums = flat(mma.accumulate(lhs, rhs, stage, mma.grouped(sums)))
            for finish in ends:
                finish()
            return [*((x < self.stages - 1).select(x + 1, 0) for x in (full, free)), *sums]

        # All loads come before the first store that waits for one.
        for finish in [x for step in range(self.ahead) for x in store(load(step), step)]:
            finish()
        initial = [constant(0, I32), constant(self.ahead, I32), *flat(mma.zeros())]
        _, _, *sums = loops.fold((steps,), initial, iterate)
        mma.wait_for_copies(0)
        return mma.grouped(sums)


def _operands(group: Workgroup, product: Contraction) -> tuple[MatrixOperand, MatrixOperand]:
    def left(batch: Dim, m: Dim, k: Dim) -> Index:
        return product.lhs(batch, m, k)[1]

    def right(batch: Dim, n: Dim, k: Dim) -> Index:
        return product.rhs(batch, k, n)[1]

    (lhs, rhs), batch, k = product.op.inputs, product.batch, product.k
    return (
        MatrixOperand.probed(group, lhs, left, (batch, product.m, k), usually_along_k=True),
        MatrixOperand.probed(group, rhs, right, (batch, product.n, k), usually_along_k=False),
    )
