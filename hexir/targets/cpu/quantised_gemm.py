"""Products with quantised weights, which are decoded only as they are needed.

for each task, up to MC rows by some columns      pack the rows, rounding them to bytes if allowed
  for each NR columns                             decode their codes to bytes, if MC is large
    for each MR rows
      for each block of k                         sum codes times bytes, then scale and add in f32
"""

from __future__ import annotations

from dataclasses import dataclass

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.ops.quantised import BLOCK, QUAD
from hexir.dialect.types import F32
from hexir.hardware import PANEL
from hexir.kernel_lang import scalar
from hexir.kernel_lang.function import Contraction
from hexir.kernel_lang.loops import Index, delinearize
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.cpu.dot_products import Tile, dot_product
from hexir.targets.cpu.epilogue import Epilogue
from hexir.targets.cpu.frame import TASKS_PER_THREAD, Frame, Span
from hexir.targets.cpu.gemm_operands import Operands
from hexir.targets.cpu.microkernel import RegisterTile, Split
from hexir.targets.cpu.quantised_operands import (
    BlockedA,
    DecodedStrip,
    StoredStrip,
    StoredWeights,
    Strip,
)

# A task with this many columns spends little of its time packing its rows.
_TASK_COLUMNS = 256


@dataclass(frozen=True)
class QuantisedGemmConfig:
    tile: RegisterTile
    mc: int
    blocks_ahead: int
    """How far ahead the weights are prefetched, counting on into the following panels."""
    decodes_once: bool = False
    """Whether the NR columns in hand are decoded to bytes, for all MC rows. Only for integer sums."""

    def emit(self, frame: Frame) -> None:
        _QuantisedLoops(frame, self).build()


class _QuantisedLoops:
    def __init__(self, frame: Frame, config: QuantisedGemmConfig) -> None:
        weights = StoredWeights(frame)
        self.frame, self.loops, self.config, self.b = frame, frame.loops, config, weights
        self.product = Contraction(frame.kernel.structured[frame.kernel.root])
        self.tile, self.lanes = config.tile, frame.lanes(F32)
        self.dot = dot = dot_product(frame.cpu, weights)
        # Integer sums are corrected for a shared zero. Other zeros join the offsets.
        self.zero = (weights.whole_zero or 0) - dot.bias if dot.rounds else None
        self.zeros_are_offsets = dot.rounds and weights.whole_zero is None
        self.adds_offsets = weights.has_offsets or self.zeros_are_offsets
        tiles = config.mc // self.tile.mr
        self.a = BlockedA(weights, self.tile.mr, tiles, zero=self.zero, sums=self.adds_offsets)
        self.sums = frame.scratch(self.tile.size, F32)
        self.epilogue = Epilogue(frame, self.product, self.tile)

    def build(self) -> None:
        frame, loops, product = self.frame, self.loops, self.product
        work = (product.m + 4) * product.n * product.k // 16
        rows, columns = self._tasks(frame.useful_threads(work))
        shape = (rows.parts, columns.parts)
        with frame.parallel(dims.product(shape) * dims.minimum(product.m, 1), work) as task:
            row_part, column_part = map(loops.let, delinearize(task, shape), shape)
            row_tiles, column_tiles = rows.span(loops, row_part), columns.span(loops, column_part)
            self._pack(row_tiles)
            with loops.loop(column_tiles.length) as column:
                n = (column_tiles.start + column) * self.tile.nr
                b = self._strip(n)
                with loops.loop(row_tiles.length) as row:
                    self._tile(row, (row_tiles.start + row) * self.tile.mr, n, b)

    def _tasks(self, threads: Dim) -> tuple[Split, Split]:
        """Rows are cut first, since tasks that share rows each pack them."""
        frame, product, tile = self.frame, self.product, self.tile
        row_tiles, column_tiles = dims.ceildiv(product.m, tile.mr), dims.ceildiv(product.n, tile.nr)
        parts = dims.ceildiv(product.m, self.config.mc)
        parts += dims.minimum(parts // threads, 1) * (-parts % threads)
        rows = frame.at_least_one(dims.minimum(parts, row_tiles))
        each = dims.minimum(product.n * rows // (threads * _TASK_COLUMNS), TASKS_PER_THREAD)
        columns = dims.minimum(threads * frame.at_least_one(each) // rows, column_tiles)
        return Split(row_tiles, rows), Split(column_tiles, frame.at_least_one(columns))

    def _pack(self, tiles: Span) -> None:
        loops, product, mr = self.loops, self.product, self.tile.mr
        assert isinstance(product.k, int)
        with loops.nest((tiles.length, mr)) as (tile, r):
            # A tile that hangs over the edge repeats the last row, whose sums are not used.
            row = loops.let(dims.minimum((tiles.start + tile) * mr + r, product.m - 1), product.m)
            Operands(self.frame).start_row(0, row)
            self.a.fill(
                tile,
                r,
                lambda k: self.frame.elements.number(*product.lhs(0, row, k), F32),
                product.k,
            )

    def _strip(self, n: Dim) -> Strip:
        lanes, nr = self.lanes, self.tile.nr
        columns = [n + offset for offset in range(0, nr, lanes)]
        if (stored := dims.ceildiv(self.product.n, PANEL) * PANEL) % nr != 0:
            columns = [dims.minimum(x // lanes, stored // lanes - 1) * lanes for x in columns]
        strip = StoredStrip(self.b, columns, self.config.blocks_ahead, self.zeros_are_offsets)
        return DecodedStrip(strip) if self.config.decodes_once else strip

    def _tile(self, number: Dim, m: Dim, n: Dim, b: Strip) -> None:
        loops, tile, lanes = self.loops, self.tile, self.lanes
        vectors = tile.nr // lanes

        def step(block: Index, flat: list[Scalar]) -> list[Scalar]:
            b.prefetch(block[0])
            totals = [flat[at : at + vectors] for at in range(0, len(flat), vectors)]
            for group in range(self.b.groups):
                totals = self._add_group(totals, number, b, block[0], group)
            return [total for row in totals for total in row]

        self.epilogue.prefetch(0, m, n)
        zeros = [scalar.constant(0, F32).broadcast(lanes)] * (tile.size // lanes)
        for position, total in enumerate(loops.fold((self.b.blocks,), zeros, step)):
            self.sums.store_vector(position * lanes, total)
        rows = 1 if tile.mr == 1 else loops.let(dims.minimum(tile.mr, self.product.m - m))
        with loops.loop(rows) as r:
            self.epilogue.finish_row(0, m + r, n, self.sums, r * tile.nr)

    def _add_group(self, totals: Tile, number: Dim, b: Strip, block: Dim, group: int) -> Tile:
        a, count = self.a, BLOCK // QUAD // self.b.groups
        vectors = range(len(totals[0]))
        sums = self.dot.sums(
            len(totals),
            range(group * count, (group + 1) * count),
            lambda quad: [b.quad(v, block, quad) for v in vectors],
            lambda r, position: a.word(number, r, block, position).broadcast(self.lanes),
            lambda v: b.factors(v, block, group).zero,
        )

        def added(r: int, v: int) -> Scalar:
            _, scale, offset = b.factors(v, block, group)
            products = sums(r, v)
            if self.dot.rounds:
                correction = a.correction(number, r, block, group)
                products = scalar.fma(products, a.scale(number, r, block), correction)
            total = scalar.fma(products, scale, totals[r][v])
            return (
                total
                if offset is None
                else scalar.fma(offset, a.sum(number, r, block, group), total)
            )

        return [[added(r, v) for v in vectors] for r in range(len(totals))]
