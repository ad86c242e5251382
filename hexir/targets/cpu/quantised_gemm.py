"""Products with quantised weights, which are decoded in registers and never stored wider.

for each task, up to MC rows by some columns      pack the rows, rounding them to bytes if allowed
  for each NR columns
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
from hexir.targets.cpu.microkernel import RegisterTile, Split
from hexir.targets.cpu.quantised_operands import BlockedA, QuantisedWeights

# A task with this many columns spends little of its time packing its rows.
_TASK_COLUMNS = 256


@dataclass(frozen=True)
class QuantisedGemmConfig:
    tile: RegisterTile
    mc: int
    blocks_ahead: int
    """How far ahead the weights are prefetched, counting on into the following panels."""

    def emit(self, frame: Frame) -> None:
        _QuantisedLoops(frame, self).build()


class _QuantisedLoops:
    def __init__(self, frame: Frame, config: QuantisedGemmConfig) -> None:
        weights = QuantisedWeights.find(frame)
        assert weights is not None
        self.frame, self.loops, self.config, self.b = frame, frame.loops, config, weights
        self.product = Contraction(frame.kernel.structured[frame.kernel.root])
        self.tile, self.lanes = config.tile, frame.lanes(F32)
        self.dot = dot = dot_product(frame.cpu, weights)
        # Integer sums start from what a shared zero takes away. Other zeros join the offsets.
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
            with loops.nest((column_tiles.length, row_tiles.length)) as (column, row):
                m, n = (
                    (row_tiles.start + row) * self.tile.mr,
                    (column_tiles.start + column) * self.tile.nr,
                )
                self._tile(row, m, n)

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
            self.a.fill(
                tile,
                r,
                lambda k: self.frame.elements.number(*product.lhs(0, row, k), F32),
                product.k,
            )

    def _tile(self, number: Dim, m: Dim, n: Dim) -> None:
        loops, tile, lanes = self.loops, self.tile, self.lanes
        columns = [n + offset for offset in range(0, tile.nr, lanes)]
        if (stored := dims.ceildiv(self.product.n, PANEL) * PANEL) % tile.nr != 0:
            columns = [
                dims.minimum(column // lanes, stored // lanes - 1) * lanes for column in columns
            ]

        def step(block: Index, flat: list[Scalar]) -> list[Scalar]:
            for column in columns[:: PANEL // lanes]:
                self.b.prefetch(column, block[0] + self.config.blocks_ahead)
            totals = [flat[at : at + len(columns)] for at in range(0, len(flat), len(columns))]
            for group in range(self.b.groups):
                totals = self._add_group(totals, number, columns, block[0], group)
            return [total for row in totals for total in row]

        self.epilogue.prefetch(0, m, n)
        zeros = [scalar.constant(0, F32).broadcast(lanes)] * (tile.size // lanes)
        for position, total in enumerate(loops.fold((self.b.blocks,), zeros, step)):
            self.sums.store_vector(position * lanes, total)
        with loops.loop(
            1 if tile.mr == 1 else loops.let(dims.minimum(tile.mr, self.product.m - m))
        ) as r:
            self.epilogue.finish_row(0, m + r, n, self.sums, r * tile.nr)

    def _add_group(
        self, totals: Tile, number: Dim, columns: list[Dim], block: Dim, group: int
    ) -> Tile:
        a, b, rounds = self.a, self.b, self.dot.rounds
        count, rows = BLOCK // QUAD // b.groups, range(self.tile.mr)
        if rounds:
            start = [
                [a.correction(number, r, block, group).broadcast(self.lanes)] * len(columns)
                for r in rows
            ]
        else:
            start = [[b.factors(column, block, group)[0] for column in columns]] * len(rows)
        sums = self.dot.sums(
            start,
            range(group * count, (group + 1) * count),
            lambda quad: [b.quad(column, block, quad) for column in columns],
            lambda r, position: a.word(number, r, block, position).broadcast(self.lanes),
        )
        for v, column in enumerate(columns):
            zero, scale, offset = b.factors(column, block, group)
            if self.zeros_are_offsets:
                offset = offset - zero * scale
            for r in rows:
                factors = (
                    (sums[r][v] * scale, a.scale(number, r, block))
                    if rounds
                    else (sums[r][v], scale)
                )
                sums[r][v] = scalar.fma(*factors, totals[r][v])
                if self.adds_offsets:
                    sums[r][v] = scalar.fma(offset, a.sum(number, r, block, group), sums[r][v])
        return sums
