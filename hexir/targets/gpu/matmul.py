"""Matrix products and convolutions, tiled in shared memory and in registers."""

from __future__ import annotations

import math
from collections.abc import Callable

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.types import I32
from hexir.kernel.function import Contraction
from hexir.kernel.loops import Index
from hexir.kernel.scalar import Scalar, constant
from hexir.targets.gpu.elementwise import elementwise
from hexir.targets.gpu.lanes import pack, run_length
from hexir.targets.gpu.multiplier import WARP, Multiplier, Sums, flat
from hexir.targets.gpu.reduction import reduction
from hexir.targets.gpu.tiles import Copier, Operand
from hexir.targets.gpu.workgroup import Workgroup

# A block's rows and columns, and its guessed speed against the largest, which reuses the most:
# with plain arithmetic, and on a matrix unit, which is sooner starved of operands.
TILES = {(128, 128): (1, 1), (128, 64): (0.9, 0.8), (64, 64): (0.75, 0.55), (32, 32): (0.45, 0.3)}

# A product with so few rows or columns is bound by memory, and tiles would be mostly empty.
_MOST_VECTORS = 4
# Blocks that run together cover this many rows of tiles, so that they share more in the cache.
_BAND = 8


def matmul(group: Workgroup) -> None:
    product = Contraction(group.kernel.structured[group.kernel.root])
    if dims.at_most(product.k, _MOST_VECTORS):
        elementwise(group)
    elif min(group.estimate(product.m), group.estimate(product.n)) <= _MOST_VECTORS:
        reduction(group)
    else:
        _tiled(group, product)


def _tiled(group: Workgroup, product: Contraction) -> None:
    lhs, rhs = _operands(group, product)
    dtype = product.op.result.dtype
    kind = group.target.matrix_unit(lhs.tensor.dtype) or Multiplier
    # Wide sums take many registers, and so do operands that are copied an element at a time.
    is_heavy = dtype.itemsize > 4 or any(run_length(x.contiguous_size, 4) < 4 for x in (lhs, rhs))
    rows, columns = shape = _choose_tile(group, product, kind, is_heavy)
    warps, depth = kind.plan(shape, dtype)
    if is_heavy:
        depth = min(depth, 16)
    down, across = dims.ceildiv(product.m, rows), dims.ceildiv(product.n, columns)
    band = run_length(down, _BAND)

    # Two blocks cover each other's barriers, but leave no registers for intricate indices.
    group.resident_blocks = 1 if len(product.op.reduced) > 1 or group.kernel.sizes else 2
    grid = (product.batch, down // band, across, band)
    with group.run(grid, math.prod(warps) * WARP) as (batch, band_index, column, row):
        top, left = (band_index * band + row) * rows, column * columns
        multiplier = kind(group, dtype, shape, warps)
        copiers = [
            Copier(x, multiplier.tile(outer, depth, kind.stages, along_k=x.along_k))
            for x, outer in ((lhs, rows), (rhs, columns))
        ]
        sums = _multiply(multiplier, copiers, batch, (top, left))
        finish(
            multiplier,
            sums,
            (top, left),
            (product.m, product.n),
            lambda m, n: product.result_index(batch, m, n),
        )


def _operands(group: Workgroup, product: Contraction) -> tuple[Operand, Operand]:
    def left(batch: Dim, m: Dim, k: Dim) -> Index:
        return product.lhs(batch, m, k)[1]

    def right(batch: Dim, n: Dim, k: Dim) -> Index:
        return product.rhs(batch, k, n)[1]

    (lhs, rhs), batch, k = product.op.inputs, product.batch, product.k
    return (
        Operand.probed(group, lhs, left, (batch, product.m, k), usually_along_k=True),
        Operand.probed(group, rhs, right, (batch, product.n, k), usually_along_k=False),
    )


def _choose_tile(
    group: Workgroup, product: Contraction, kind: type[Multiplier], is_heavy: bool
) -> tuple[int, int]:
    """The tile with which the busiest processor is done first."""
    batch, m, n = map(group.estimate, (product.batch, product.m, product.n))

    def time(tile: tuple[int, int]) -> float:
        blocks = batch * math.ceil(m / tile[0]) * math.ceil(n / tile[1])
        speed = TILES[tile][kind is not Multiplier]
        return math.ceil(blocks / group.target.processors) * math.prod(tile) / speed

    tiles = [tile for tile in TILES if math.prod(tile) <= 64 * 64 or not is_heavy]
    return min(tiles, key=time)


def _multiply(multiplier: Multiplier, copiers: list[Copier], batch: Dim, corner: Index) -> Sums:
    """The main loop. While one stage of the tiles is multiplied, the later ones are filled."""
    group, stages = multiplier.group, multiplier.stages
    lhs, rhs = (copier.tile for copier in copiers)
    lines = [copier.lines(start) for copier, start in zip(copiers, corner, strict=True)]

    def load(step: Dim) -> list[list[Scalar]]:
        return [c.load(batch, at, step * lhs.depth) for c, at in zip(copiers, lines, strict=True)]

    def store(loaded: list[list[Scalar]], stage: Dim) -> list[Callable[[], None]]:
        ends = [copier.store(runs, stage) for copier, runs in zip(copiers, loaded, strict=True)]
        multiplier.commit_copies()
        return ends

    def iterate(step: Index, carried: list[Scalar]) -> list[Scalar]:
        full, free, *sums = carried
        loaded = load(step[0] + stages - 1)
        multiplier.wait_for_copies(stages - 2)
        group.barrier()
        ends = store(loaded, group.loops.index(free, stages))
        stage = group.loops.index(full, stages)
        sums = flat(multiplier.accumulate(lhs, rhs, stage, multiplier.grouped(sums)))
        for end in ends:
            end()
        return [(full < stages - 1).select(full + 1, 0), full, *sums]

    for step in range(stages - 1):
        for end in store(load(step), step):
            end()
    steps = dims.ceildiv(copiers[0].operand.k, lhs.depth)
    initial = [constant(0, I32), constant(stages - 1, I32), *flat(multiplier.zeros())]
    _, _, *sums = group.loops.fold((steps,), initial, iterate)
    multiplier.wait_for_copies(0)
    return multiplier.grouped(sums)


def finish(
    multiplier: Multiplier,
    sums: Sums,
    corner: Index,
    size: dims.Shape,
    index: Callable[[Dim, Dim], Index],
) -> None:
    """Runs the epilogue on those of a thread's sums that lie inside a matrix of `size`."""
    group = multiplier.group
    width = run_length(size[1], multiplier.runs[1])
    for row, elements in zip(multiplier.rows, sums, strict=True):
        with group.within(corner[0] + row, size[0]) as m:
            for first in range(0, len(elements), width):
                run = pack(elements[first : first + width])
                with group.within(corner[1] + multiplier.columns[first], size[1], width) as n:
                    group.elements.finish(index(m, n), run)
