"""Matrix products and convolutions (GEMM), tiled in shared memory and in registers."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.types import I32
from hexir.hardware import GPU_GEMV_ROWS
from hexir.kernel_lang.function import Contraction
from hexir.kernel_lang.loops import Index
from hexir.kernel_lang.scalar import Scalar, constant
from hexir.targets.gpu import elementwise, reduction
from hexir.targets.gpu.mma import WARP, Accumulators, Mma, MmaForType, flat
from hexir.targets.gpu.tiles import MatrixOperand, TileLoader
from hexir.targets.gpu.vectors import common_factor
from hexir.targets.gpu.workgroup import Config, Workgroup

# A block's rows and columns, and its guessed speed against the largest, which reuses the most:
# with the plain `Mma`, and with a target's own, which is sooner starved of operands.
TILES = {(128, 128): (1, 1), (128, 64): (0.9, 0.8), (64, 64): (0.75, 0.55), (32, 32): (0.45, 0.3)}

# With so few terms, nothing in a tile would be reused enough to pay for the copy.
_FEW_TERMS = 4
_BAND = 8


def candidates(group: Workgroup, mma_for: MmaForType) -> list[Config]:
    product = Contraction(group.kernel.structured[group.kernel.root])
    gemm = _tilings(group, product, mma_for) if product.k != 0 else []
    gemv, plain = reduction.candidates(group), elementwise.candidates(group)
    if dims.at_most(product.k, _FEW_TERMS):
        return [*plain, *gemm, *gemv]
    if min(group.estimate(product.m), group.estimate(product.n)) <= GPU_GEMV_ROWS:
        return [*gemv, *gemm, *plain]  # Memory bounds it, and tiles would be mostly empty.
    return [*gemm, *gemv, *plain]


def _tilings(group: Workgroup, product: Contraction, mma_for: MmaForType) -> list[GemmConfig]:
    """The tiles that fit, led by the one with which the busiest processor is done first."""
    operands, dtype, chip = _operands(group, product), product.op.result.dtype, group.target.chip
    mma = mma_for(operands[0].tensor.dtype)
    batch, m, n = map(group.estimate, (product.batch, product.m, product.n))
    # Wide sums take many registers, and so do operands that are copied an element at a time.
    is_heavy = dtype.itemsize > 4 or any(common_factor(x.contiguous_size, 4) < 4 for x in operands)
    # A second block computes while the first waits, but leaves no registers for intricate indices.
    resident_blocks = 1 if len(product.op.reduced) > 1 or group.kernel.sizes else 2

    def cost(tile: tuple[int, int]) -> tuple[bool, float]:
        may_spill = is_heavy and math.prod(tile) > 64 * 64
        blocks = batch * math.ceil(m / tile[0]) * math.ceil(n / tile[1])
        speed = TILES[tile][mma is not Mma]
        return may_spill, math.ceil(blocks / chip.processors) * math.prod(tile) / speed

    def configure(tile: tuple[int, int]) -> GemmConfig:
        warps, depth = mma.warps_and_depth(tile, dtype)
        depth = min(depth, 16) if is_heavy else depth
        band = common_factor(dims.ceildiv(product.m, tile[0]), _BAND)
        return GemmConfig(mma, tile, warps, depth, band, resident_blocks)

    def fits(config: GemmConfig) -> bool:
        held = mma.tile_dtype(dtype)
        padded = sum(config.tile) + 2 * mma.is_padded * group.target.widest(held)
        return (
            mma.stages * config.depth * padded * held.itemsize <= chip.max_shared_bytes
            and math.prod(config.warps) * WARP <= chip.max_threads
            and all(config.tile[i] % (config.warps[i] * mma.multiple) == 0 for i in (0, 1))
        )

    return list(filter(fits, map(configure, sorted(TILES, key=cost))))


@dataclass(frozen=True)
class GemmConfig:
    mma: type[Mma]
    tile: tuple[int, int]
    """The rows and columns that a block computes."""
    warps: tuple[int, int]
    depth: int
    """The terms in one step of the main loop."""
    band: int
    """Blocks that run together cover this many rows of tiles, and so share more in the cache."""
    resident_blocks: int

    def emit(self, group: Workgroup) -> None:
        product = Contraction(group.kernel.structured[group.kernel.root])
        operands, (rows, columns), band = _operands(group, product), self.tile, self.band
        down, across = dims.ceildiv(product.m, rows), dims.ceildiv(product.n, columns)
        group.resident_blocks = self.resident_blocks
        grid = (product.batch, down // band, across, band)
        with group.grid(grid, math.prod(self.warps) * WARP) as (batch, band_index, column, row):
            corner = (band_index * band + row) * rows, column * columns
            mma = self.mma(group, product.op.result.dtype, self.tile, self.warps)
            loaders = [
                TileLoader(x, mma.tile(outer, self.depth, mma.stages, along_k=x.along_k))
                for x, outer in zip(operands, self.tile, strict=True)
            ]
            sums = _main_loop(mma, loaders, batch, corner)
            mma.epilogue(sums, corner, (product.m, product.n), partial(product.result_index, batch))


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


def _main_loop(mma: Mma, loaders: list[TileLoader], batch: Dim, corner: Index) -> Accumulators:
    """While one stage of the tiles is multiplied, the later ones are filled."""
    group, stages = mma.group, mma.stages
    lhs, rhs = (loader.tile for loader in loaders)
    lines = [loader.lines(start) for loader, start in zip(loaders, corner, strict=True)]

    def load(step: Dim) -> list[list[Scalar]]:
        return [x.load(batch, at, step * lhs.depth) for x, at in zip(loaders, lines, strict=True)]

    def store(loaded: list[list[Scalar]], stage: Dim) -> list[Callable[[], None]]:
        ends = [loader.store(x, stage) for loader, x in zip(loaders, loaded, strict=True)]
        mma.commit_copies()
        return ends

    def iterate(step: Index, carried: list[Scalar]) -> list[Scalar]:
        full, free, *sums = carried  # The stages to multiply, and to fill.
        loaded = load(step[0] + stages - 1)
        mma.wait_for_copies(stages - 2)
        group.barrier()
        ends = store(loaded, group.loops.index(free, stages))
        stage = group.loops.index(full, stages)
        sums = flat(mma.accumulate(lhs, rhs, stage, mma.grouped(sums)))
        for end in ends:
            end()
        return [(full < stages - 1).select(full + 1, 0), full, *sums]

    for step in range(stages - 1):
        for end in store(load(step), step):
            end()
    steps = dims.ceildiv(loaders[0].operand.k, lhs.depth)
    initial = [constant(0, I32), constant(stages - 1, I32), *flat(mma.zeros())]
    _, _, *sums = group.loops.fold((steps,), initial, iterate)
    mma.wait_for_copies(0)
    return mma.grouped(sums)
