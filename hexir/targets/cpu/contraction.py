"""Matrix products and convolutions: loops around the microkernel that keep its operands cached.

for each task, a range of rows by a range of columns      shared among threads
  for each block of k                                     copy the right operand, if needed
    for each block of rows                                copy the left one; it stays in L2
      for each tile of columns                            its panel stays in L1
        for each tile of rows                             microkernel, then the epilogue
"""

from __future__ import annotations

import os
from dataclasses import dataclass

from hexir.dialect import dims, scalar
from hexir.dialect.dims import Dim
from hexir.dialect.loops import Index, delinearize, linearize
from hexir.dialect.scalar import Scalar
from hexir.passes.pack_weights import PANEL
from hexir.targets.common.kernel import Contraction
from hexir.targets.cpu.frame import Frame
from hexir.targets.cpu.microkernel import UNROLL, Microkernel, Split, Tile
from hexir.targets.cpu.operands import PanelCopy, RowCopy, View


def T(name, default):
    return int(os.environ.get(name, default))


@dataclass(frozen=True)
class _Span:
    start: Dim
    length: Dim


def contraction(frame: Frame) -> None:
    _Schedule(frame).build()


class _Schedule:
    def __init__(self, frame: Frame) -> None:
        self.frame, self.loops, self.elements = frame, frame.loops, frame.elements
        self.product = product = Contraction(frame.kernel.structured[frame.kernel.root])
        self.dtype = dtype = product.op.result.dtype
        self.tile = tile = Tile.for_machine(frame.machine, dtype, product.m, product.n)
        self.row_tiles = Split(product.m, dims.ceildiv(product.m, tile.rows))
        self.column_tiles = dims.ceildiv(product.n, tile.columns)

        self.rhs_view = self._rhs_in_place()
        self.max_depth = self._choose_depth()
        self.k_blocks = dims.maximum(dims.ceildiv(product.k, self.max_depth), 1)
        self.lhs_view = self._lhs_in_place()

        tile_bytes = tile.rows * self.max_depth * dtype.itemsize
        self.block_tiles = _at_most(
            frame.machine.l2_bytes * T("L2", 10) // 16 // tile_bytes, self.row_tiles.parts
        )
        # A copy of the right operand pays off over many rows; one in place has no such cost.
        self.task_tiles = _at_most(
            self.block_tiles * (1 if self.rhs_view else 6), self.row_tiles.parts
        )
        columns = 4096 if product.m == 1 else T("NC", 512) if self.rhs_view else T("NCS", 1024)
        self.task_columns = _at_most(columns // tile.columns, self.column_tiles)

        kept_tiles = 1 if self.k_blocks == 1 else self.task_tiles * self.task_columns
        self.sums = frame.scratch(kept_tiles * tile.size, dtype)
        if not self.lhs_view:
            self.lhs_copy = RowCopy(frame, self.block_tiles * tile.rows, self.max_depth, dtype)
        if not self.rhs_view:
            self.rhs_copy = PanelCopy(frame, tile, self.max_depth, self.task_columns)

    def _rhs_in_place(self) -> View | None:
        """Packed weights, or anything with contiguous rows that is read only once."""
        product, width = self.product, self.tile.width
        shape = (product.batch, product.k, product.n)
        view = View.find(self.frame, shape, product.rhs, self.dtype)
        if not view or (view.stride(1) != PANEL and self.row_tiles.parts != 1):
            return None
        batch, k, vector, lane = map(
            self.loops.unknown, (*shape[:2], dims.ceildiv(product.n, width), width)
        )
        offset = view.offset(batch, k, vector * width + lane)
        return (
            view if dims.stride(offset, lane) == 1 and dims.at_most(offset + 1, view.size) else None
        )

    def _lhs_in_place(self) -> View | None:
        product = self.product
        long_axes = [size for size in product.op.reduced if size != 1]
        if len(long_axes) > 1 and self.k_blocks != 1:
            return None
        shape = (product.batch, product.m, *product.op.reduced)
        view = View.find(self.frame, shape, lambda b, m, *k: product.lhs(b, m, k), self.dtype)
        if not view or (view.stride(-1) not in (0, 1) and not dims.at_most(product.n, 128)):
            return None
        # Rows that are a multiple of a page apart compete for the same few cache sets.
        stride = view.stride(1)
        crowded = (
            isinstance(stride, int)
            and stride > 0
            and stride * self.dtype.itemsize % T("CROWD", 4096) == 0
        )
        return None if crowded and dims.at_most(256, product.n) else view

    def _choose_depth(self) -> int:
        """The most steps of k in a block: even blocks, with a panel that fits in L1."""
        product, itemsize = self.product, self.dtype.itemsize
        deepest = (
            self.frame.machine.l1_bytes
            * T("KC", 12)
            // 16
            // (min(self.tile.columns, PANEL) * itemsize)
        )
        if self.rhs_view and self.row_tiles.parts == 1:
            # Nothing is reused, so go through memory in order: down a panel, or along a few rows.
            deepest = 8192 if self.rhs_view.stride(1) == PANEL else 8
        if not isinstance(product.k, int):
            return deepest
        blocks = -(-product.k // deepest)
        return (
            product.k
            if blocks == 1
            else -(-product.k // (blocks * 16)) * 16
            if deepest > 16
            else deepest
        )

    def build(self) -> None:
        frame, loops, product = self.frame, self.loops, self.product
        work = (
            product.batch * product.m * product.n * (product.k + 8) // (1 if product.m == 1 else 4)
        )
        rows, columns = self._tasks(frame.useful_threads(work))
        shape = (product.batch, columns.parts, rows.parts)
        with frame.parallel(
            dims.product(shape) * dims.minimum(product.m * product.n, 1), work
        ) as task:
            batch, column_part, row_part = map(loops.let, delinearize(task, shape), shape)
            task_rows = _Span(*rows.range(loops, row_part))
            task_columns = _Span(*columns.range(loops, column_part))
            with loops.loop(self.k_blocks) as k_block:
                self._k_block(batch, task_rows, task_columns, k_block)

    def _tasks(self, threads: Dim) -> tuple[Split, Split]:
        """Cuts the larger operand further, until every thread gets as many tasks."""
        product = self.product
        rows = dims.ceildiv(self.row_tiles.parts, self.task_tiles)
        columns = dims.ceildiv(self.column_tiles, self.task_columns)
        tall = self.loops.let(dims.minimum(dims.maximum(product.m - product.n, 0), 1))
        cuts = self.frame.at_least_one(
            threads * dims.minimum(dims.maximum(8 * threads - product.batch, 0), 1)
        )

        def split(total: Dim, parts: Dim, wanted: Dim) -> Split:
            more = dims.ceildiv(parts, cuts) * cuts - parts
            return Split(total, self.frame.at_least_one(dims.minimum(parts + wanted * more, total)))

        return split(self.row_tiles.parts, rows, tall), split(self.column_tiles, columns, 1 - tall)

    def _k_block(self, batch: Dim, task_rows: _Span, columns: _Span, k_block: Dim) -> None:
        loops, product = self.loops, self.product
        k = _Span(k_block * self.max_depth, product.k if self.k_blocks == 1 else self.max_depth)
        if self.k_blocks != 1 and product.k % self.max_depth != 0:
            grain = 16 if product.k % 16 == 0 and self.max_depth % 16 == 0 else 1
            k = _Span(
                k.start, loops.let(dims.minimum(k.length, product.k - k.start) // grain) * grain
            )
        if not self.rhs_view:

            def rhs(step: Dim, n: Dim) -> Scalar:
                position = loops.let(k.start + step, product.k)
                return self.elements.number(*product.rhs(batch, position, n), self.dtype)

            self.rhs_copy.fill(rhs, k.length, columns.start, columns.length, product.n)

        count = (
            1
            if self.task_tiles == self.block_tiles
            else dims.ceildiv(task_rows.length, self.block_tiles)
        )
        blocks = Split(task_rows.length, self.frame.at_least_one(count))
        with loops.loop(blocks.parts) as block:
            first, tiles = blocks.range(loops, block)
            rows = _Span(task_rows.start + first, tiles)
            top = loops.let(self.row_tiles.start(rows.start))
            if not self.lhs_view:
                self._copy_lhs(batch, _Span(top, self.row_tiles.start(rows.start + tiles) - top), k)
            rows_outside = dims.at_most(
                product.k * product.n * self.dtype.itemsize, T("RO", 128) * 1024
            )
            order = slice(None, None, -1 if rows_outside else 1)
            with loops.nest((columns.length, tiles)[order]) as position:
                column, row = position[order]
                slot = 0 if self.k_blocks == 1 else first * self.task_columns + column * tiles + row
                self._tile(
                    batch,
                    rows,
                    row,
                    top,
                    columns,
                    column,
                    k,
                    k_block,
                    slot * self.tile.size,
                    rows_outside,
                )

    def _copy_lhs(self, batch: Dim, rows: _Span, k: _Span) -> None:
        product, loops = self.product, self.loops
        width = 64
        while width > 16 and any(
            size % width != 0 for size in (product.op.reduced[-1], self.max_depth)
        ):
            width //= 2

        def lhs(row: Dim, step: Dim) -> Scalar:
            m = loops.let(rows.start + row, product.m)
            return self.elements.number(*product.lhs(batch, m, step), self.dtype)

        self.lhs_copy.fill(lhs, loops.let(rows.length), k.start, k.length, product.k, width)

    def _tile(self, batch, rows, row, top, columns, column, k, k_block, slot, rows_outside) -> None:
        loops, product, tile = self.loops, self.product, self.tile
        m, height = self.row_tiles.range(loops, rows.start + row)
        n = (columns.start + column) * tile.columns
        nested = self.lhs_view is not None and self.k_blocks == 1
        depth = product.op.reduced if nested else (k.length,)
        last_vector = dims.ceildiv(product.n, tile.width) - 1
        ms = [
            loops.let(m + r, product.m)
            if self.lhs_view and self.lhs_view.stride(1) is None
            else m + r
            for r in range(tile.rows)
        ]

        def lhs(r: int, step: Index) -> Scalar:
            if not self.lhs_view:
                return self.lhs_copy.load(m - top + r, step[0])
            reduced = product.op.reduced
            inner = (
                step if nested else tuple(0 if size == 1 else k.start + step[0] for size in reduced)
            )
            return self.lhs_view.buffer.load(self.lhs_view.offset(batch, ms[r], *inner))

        def rhs(step: Index, vector: int) -> Scalar:
            position = linearize(step, depth)
            if not self.rhs_view:
                return self.rhs_copy.load(column, position, vector)
            # A tile that hangs over the edge repeats the last vector, whose sums are not used.
            number = n // tile.width + vector
            if vector and product.n % tile.columns != 0:
                number = dims.minimum(number, last_vector)
            offset = self.rhs_view.offset(batch, k.start + position, number * tile.width)
            return self.rhs_view.buffer.load_vector(offset, tile.width)

        def put(r: int, vector: int, total: Scalar) -> None:
            place = slot + r * tile.columns + vector * tile.width
            if self.k_blocks != 1:
                first = loops.number(k_block, dims_i32).equals(0)
                total = scalar.select(
                    first, total, total + self.sums.load_vector(place, tile.width)
                )
            self.sums.store_vector(place, total)

        def prefetch(group: Dim) -> None:
            for vector in range(tile.vectors):
                self.rhs_view.buffer.prefetch(ahead[vector] + group * pace, 2)

        hook = {}
        if self.rhs_view and self.rhs_view.stride(1) == PANEL and not rows_outside and T("PF", 1):
            pace = loops.let(dims.ceildiv(UNROLL * PANEL, self.frame.at_least_one(rows.length)))
            wraps = loops.let(dims.maximum(column + 2 - columns.length, 0))
            done = row * pace * (k.length // UNROLL)
            ahead = []
            for vector in range(tile.vectors):
                after = self.rhs_view.offset(batch, k.start, n + tile.columns + vector * tile.width)
                again = self.rhs_view.offset(
                    batch, k.start + k.length, columns.start * tile.columns + vector * tile.width
                )
                ahead.append(
                    loops.let(done + after + (0 if self.k_blocks == 1 else wraps * (again - after)))
                )
            hook = {"prefetch": prefetch}
        Microkernel(loops, tile, depth, lhs, rhs, put, **hook).build(
            height, self.row_tiles.lengths(tile.rows)
        )

        with loops.when(loops.less(self.k_blocks - 2, k_block)), loops.loop(height) as r:
            position = loops.let(m + r, product.m)

            def finish(index: Dim) -> None:
                total = self.sums.load(slot + r * tile.columns + index - n)
                self.elements.finish(product.result_index(batch, position, index), total)

            whole = product.n % tile.columns == 0
            count = tile.columns if whole else loops.let(dims.minimum(tile.columns, product.n - n))
            self.frame.sweep(count, tile.width, finish, n, product.n)


from hexir.dialect.types import I32 as dims_i32


def _at_most(count: int, needed: Dim) -> int:
    return max(min(count, needed) if isinstance(needed, int) else count, 1)
