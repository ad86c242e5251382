"""Matrix products and convolutions: loops around the microkernel that keep its operands cached.

for each task, a range of rows by a range of columns      shared among threads
  for each block of k                                     copy the right operand, if needed
    for each block of rows                                copy the left one; it stays in L2
      for each tile of columns                            its panel is fetched ahead
        for each tile of rows                             microkernel, then the epilogue
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.types import I32
from hexir.hardware import CACHE_LINE, PANEL
from hexir.kernel import scalar
from hexir.kernel.loops import Index, delinearize, linearize
from hexir.kernel.scalar import Scalar
from hexir.targets.cpu.blocking import choose_blocking
from hexir.targets.cpu.factors import Factors
from hexir.targets.cpu.frame import Frame, Span
from hexir.targets.cpu.microkernel import UNROLL, Microkernel, Split
from hexir.targets.cpu.operands import DEPTH_GRAIN, PanelCopy, TileCopy, View


@dataclass(frozen=True)
class _Block:
    """Rows and columns count tiles."""

    batch: Dim
    rows: Span
    columns: Span
    k: Span
    k_block: Dim


def contraction(frame: Frame) -> None:
    _Schedule(frame).build()


class _Schedule:
    def __init__(self, frame: Frame) -> None:
        self.frame, self.loops = frame, frame.loops
        self.factors = factors = Factors(frame)
        self.product = factors.product
        self.plan = plan = choose_blocking(factors)
        self.tile = tile = plan.tile
        # The steps of one tile: the loops over a window if they are read in place, else flat.
        self.nested = plan.lhs is not None and plan.k_blocks == 1

        unfinished = 1 if plan.k_blocks == 1 else plan.task_rows * plan.task_columns
        self.sums = frame.scratch(unfinished * tile.size, tile.dtype)
        self.lhs = plan.lhs or TileCopy(frame, tile, plan.block_rows, plan.depth)
        # Packed weights that need converting are copied a panel at a time, just in time.
        copied = 1 if plan.packed else plan.task_columns
        self.rhs = plan.rhs or PanelCopy(frame, tile, plan.depth, copied, by_panels=copied == 1)
        self.epilogue_tensors = self._epilogue_tensors()

    def build(self) -> None:
        frame, loops, product = self.frame, self.loops, self.product
        # With few rows, reading the right operand takes longer than the arithmetic.
        work = product.batch * (product.m + 4) * product.n * (product.k + 8) // 4
        rows, columns = self._tasks(frame.useful_threads(work))
        shape = (product.batch, columns.parts, rows.parts)
        tasks = dims.product(shape) * dims.minimum(product.m * product.n, 1)
        with frame.parallel(tasks, work) as task:
            batch, column_part, row_part = map(loops.let, delinearize(task, shape), shape)
            task_rows, task_columns = rows.span(loops, row_part), columns.span(loops, column_part)
            with loops.loop(self.plan.k_blocks) as k_block:
                self._k_block(batch, task_rows, task_columns, k_block)

    def _tasks(self, threads: Dim) -> tuple[Split, Split]:
        """Cuts the larger operand further, until every thread gets as many tasks."""
        frame, plan, product = self.frame, self.plan, self.product

        def positive(size: Dim) -> Dim:
            return self.loops.let(dims.minimum(dims.maximum(size, 0), 1))

        tall = positive(product.m - product.n)
        cuts = frame.at_least_one(threads * positive(8 * threads - product.batch))

        def split(tiles: Dim, per_task: int, larger: Dim) -> Split:
            parts = dims.ceildiv(tiles, per_task)
            parts += larger * (-parts % cuts)
            return Split(tiles, frame.at_least_one(dims.minimum(parts, tiles)))

        rows = split(plan.row_tiles.parts, plan.task_rows, tall)
        return rows, split(plan.column_tiles, plan.task_columns, 1 - tall)

    def _k_block(self, batch: Dim, task_rows: Span, columns: Span, k_block: Dim) -> None:
        loops, plan, k = self.loops, self.plan, self._steps(k_block)
        if not plan.packed:
            self._copy_rhs(batch, k, columns)

        blocks = Split(task_rows.length, 1)
        if plan.task_rows > plan.block_rows:
            count = dims.ceildiv(task_rows.length, plan.block_rows)
            blocks = Split(task_rows.length, self.frame.at_least_one(count))
        with loops.loop(blocks.parts) as number:
            within = blocks.span(loops, number)
            rows = Span(task_rows.start + within.start, within.length)
            block = _Block(batch, rows, columns, k, k_block)
            self._copy_lhs(block)
            with loops.loop(rows.length if plan.rows_outside else columns.length) as outer:
                if plan.packed:
                    self._copy_rhs(batch, k, Span(columns.start + outer, 1))
                with loops.loop(columns.length if plan.rows_outside else rows.length) as inner:
                    row, column = (outer, inner) if plan.rows_outside else (inner, outer)
                    slot = within.start * plan.task_columns + column * rows.length + row
                    self._tile(
                        block, row, column, 0 if plan.k_blocks == 1 else slot * self.tile.size
                    )

    def _steps(self, k_block: Dim) -> Span:
        total, stride = self.factors.depth, self.plan.k_stride
        if stride == 1:
            return self.frame.piece(total, self.plan.depth, k_block, DEPTH_GRAIN)
        if total % stride == 0:
            return Span(k_block, total // stride)
        return Span(k_block, self.loops.let(dims.ceildiv(total - k_block, stride)))

    def _copy_rhs(self, batch: Dim, k: Span, columns: Span) -> None:
        def word(step: Dim, n: Dim) -> Scalar:
            return self.factors.rhs(batch, self.loops.let(k.start + step, self.factors.depth), n)

        if isinstance(self.rhs, PanelCopy):
            self.rhs.fill(word, k.length, columns, self.product.n)

    def _copy_lhs(self, block: _Block) -> None:
        if not isinstance(self.lhs, TileCopy):
            return
        loops, product = self.loops, self.product
        runs = (product.op.reduced[-1], self.factors.depth, self.plan.depth)
        width = next((n for n in (64, 32) if all(run % n == 0 for run in runs)), DEPTH_GRAIN)
        with loops.loop(block.rows.length) as number:
            rows = self.plan.row_tiles.span(loops, block.rows.start + number)

            def word(row: Dim, step: Dim) -> Scalar:
                return self.factors.lhs(block.batch, loops.let(rows.start + row, product.m), step)

            self.lhs.fill(word, number, rows.length, block.k, self.factors.depth, width)

    def _tile(self, block: _Block, row: Dim, column: Dim, slot: Dim) -> None:
        loops, plan, tile = self.loops, self.plan, self.tile
        rows = plan.row_tiles.span(loops, block.rows.start + row)
        n = (block.columns.start + column) * tile.columns
        is_last = loops.less(plan.k_blocks - 2, block.k_block)
        depth = self.product.op.reduced if self.nested else (block.k.length,)
        rhs = self._rhs_reader(block, column)

        def put(r: int, vector: int, total: Scalar) -> None:
            place = slot + r * tile.columns + vector * tile.width
            if plan.k_blocks != 1:
                is_first = loops.number(block.k_block, I32).equals(0)
                total = is_first.select(total, total + self.sums.load_vector(place, tile.width))
            self.sums.store_vector(place, total)

        with loops.when(is_last):
            self._prefetch_epilogue(block.batch, rows.start, n)
        Microkernel(
            loops,
            tile,
            depth,
            self._lhs_reader(block, row, rows.start),
            lambda step, vector: rhs(linearize(step, depth), vector),
            put,
            self.factors.multiply_add,
            self._panel_prefetcher(block, row, column),
        ).build(rows.length, plan.row_tiles.lengths(tile.rows))
        with loops.when(is_last), loops.loop(rows.length) as r:
            self._finish_row(block.batch, rows.start + r, n, slot + r * tile.columns)

    def _lhs_reader(self, block: _Block, number: Dim, m: Dim) -> Callable[[int, Index], Scalar]:
        source, reduced = self.lhs, self.product.op.reduced
        if isinstance(source, TileCopy):
            return lambda r, step: source.load(number, r, *step)
        rows = [m + r for r in range(self.tile.rows)]
        if source.stride(1) is None:
            rows = [self.loops.let(row, self.product.m) for row in rows]

        def read(r: int, step: Index) -> Scalar:
            if not self.nested:
                k = block.k.start + step[0] * self.plan.k_stride
                step = tuple(0 if size == 1 else k for size in reduced)
            return source.buffer.load(source.offset(block.batch, rows[r], *step))

        return read

    def _rhs_reader(self, block: _Block, column: Dim) -> Callable[[Dim, int], Scalar]:
        source, tile, n = self.rhs, self.tile, self.product.n
        if isinstance(source, PanelCopy):
            return lambda step, vector: source.load(0 if self.plan.packed else column, step, vector)

        def read(step: Dim, vector: int) -> Scalar:
            number = (block.columns.start + column) * tile.vectors + vector
            if vector and n % tile.columns != 0:
                # A tile that hangs over the edge repeats the last vector, whose sums are not used.
                number = dims.minimum(number, dims.ceildiv(n, tile.width) - 1)
            k = block.k.start + step * self.plan.k_stride
            offset = source.offset(block.batch, k, number * tile.width)
            return source.buffer.load_vector(offset, tile.width)

        return read

    def _panel_prefetcher(
        self, block: _Block, row: Dim, column: Dim
    ) -> Callable[[Dim], None] | None:
        """Weights come from main memory, so the tiles of one panel fetch the next between them."""
        loops, plan, tile, source = self.loops, self.plan, self.tile, self.plan.packed
        # A single tile makes one steady stream, which the processor follows by itself.
        if not source or plan.rows_outside or plan.row_tiles.parts == 1:
            return None
        pace = loops.let(dims.ceildiv(UNROLL * PANEL, self.frame.at_least_one(block.rows.length)))
        done = row * pace * (block.k.length // UNROLL)
        is_last = loops.let(dims.maximum(column + 2 - block.columns.length, 0))

        def next_panel(k: Dim, n: int) -> Dim:
            first = block.columns.start * tile.columns + n
            beside = source.offset(
                block.batch, k + block.k.start, first + (column + 1) * tile.columns
            )
            below = source.offset(block.batch, k + block.k.stop, first)
            return loops.let(
                done + beside + (0 if plan.k_blocks == 1 else is_last * (below - beside))
            )

        parts = [part * self.factors.depth for part in range(self.factors.per_word)]
        starts = [next_panel(k, n) for k in parts for n in range(0, tile.columns, PANEL)]

        def prefetch(group: Dim) -> None:
            for start in starts:
                source.buffer.prefetch(start + group * pace, locality=2)

        return prefetch

    def _epilogue_tensors(self) -> list[View]:
        """The output, and whatever else the epilogue reads that is as large."""
        elements, product = self.frame.elements, self.product
        with elements.probe() as probe:
            variables = elements.variables((product.batch, product.m, product.n))
            elements.finish(product.result_index(*variables), scalar.constant(0, self.tile.dtype))
        known = set().union(*map(dims.symbols, (*variables, *self.frame.kernel.sizes)))
        views = (View.of(self.frame, value, variables, offset) for value, offset in probe.accesses)
        return [
            v for v in views if v.stride(1) != 0 != v.stride(2) and dims.symbols(v.formula) <= known
        ]

    def _prefetch_epilogue(self, batch: Dim, m: Dim, n: Dim) -> None:
        """If a row straddles cache lines, the tile to its left has already brought in the first."""
        for view in self.epilogue_tensors:
            line = CACHE_LINE // view.dtype.itemsize
            for r in range(self.tile.rows):
                for column in range(self.tile.columns - 1, -1, -line):
                    view.buffer.prefetch(view.offset(batch, m + r, n + column))

    def _finish_row(self, batch: Dim, m: Dim, n: Dim, slot: Dim) -> None:
        product, columns = self.product, self.tile.columns
        row = self.loops.let(m, product.m)

        def finish(column: Dim) -> None:
            total = self.sums.load(slot + column - n)
            self.frame.elements.finish(product.result_index(batch, row, column), total)

        count = (
            columns
            if product.n % columns == 0
            else self.loops.let(dims.minimum(columns, product.n - n))
        )
        self.frame.sweep(Span(n, count), product.n, self.tile.width, finish)
