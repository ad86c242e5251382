"""Matrix products and convolutions: BLIS's loops around the microkernel.

for each task, a range of rows by NC columns      shared among threads
  for each block of KC                            pack B, if needed
    for each block of MC rows                     pack A, if needed; it stays in L2
      for each NR columns                         prefetch the next panel of B
        for each MR rows                          microkernel, then the epilogue
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.types import HALVES, I32
from hexir.hardware import PANEL
from hexir.kernel_lang.loops import Index, delinearize, linearize
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.cpu.epilogue import Epilogue
from hexir.targets.cpu.frame import Frame, Span
from hexir.targets.cpu.gemm_operands import Operands
from hexir.targets.cpu.microkernel import UNROLL, Microkernel, RegisterTile, Split
from hexir.targets.cpu.packing import K_ALIGNMENT, PackedA, PackedB


@dataclass(frozen=True)
class _CacheBlock:
    """Rows and columns count tiles."""

    batch: Dim
    rows: Span
    columns: Span
    k: Span
    k_block: Dim


@dataclass(frozen=True)
class GemmConfig:
    tile: RegisterTile
    mc: int
    kc: int
    nc: int
    task_rows: int
    """The most rows in a task, which all use one packed block of B."""
    pack_a: bool
    pack_b: bool = False
    interleave_k: bool = False
    """Of n blocks of k, block b takes b, b + n, b + 2n and so on. Neither operand is packed."""
    rows_outside: bool = False
    """Swaps the two inner loops, so that whole rows of the result are finished in turn."""

    def emit(self, frame: Frame) -> None:
        _GemmLoops(frame, self).build()


class _GemmLoops:
    def __init__(self, frame: Frame, config: GemmConfig) -> None:
        self.frame, self.loops, self.config = frame, frame.loops, config
        self.operands = x = Operands(frame)
        self.product, self.prepacked, self.k_blocks = x.product, x.prepacked, x.k_blocks(config.kc)
        self.k_stride = self.k_blocks if config.interleave_k else 1
        self.tile = tile = config.tile
        self.row_tiles = Split(x.product.m, dims.ceildiv(x.product.m, tile.mr))
        # From here on, these three count tiles.
        self.block_rows, self.task_rows = config.mc // tile.mr, config.task_rows // tile.mr
        self.task_columns = config.nc // tile.nr
        # The microkernel has a loop for each axis of a window if A is read in place, else just one.
        self.nested = not config.pack_a and self.k_blocks == 1

        unfinished = 1 if self.k_blocks == 1 else self.task_rows * self.task_columns
        self.sums = frame.scratch(unfinished * tile.size, tile.dtype)
        a = PackedA(frame, tile, self.block_rows, config.kc) if config.pack_a else x.a_view
        # Prepacked weights that need converting are packed a panel at a time, just before use.
        panels = 1 if x.prepacked else self.task_columns
        b = (
            PackedB(frame, tile, config.kc, panels, by_panels=panels == 1)
            if config.pack_b
            else x.b_view
        )
        assert a is not None and b is not None, "only an operand in memory can be read in place"
        self.a, self.b = a, b
        self.epilogue = Epilogue(frame, x.product, tile)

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
            with loops.loop(self.k_blocks) as k_block:
                self._k_block(batch, task_rows, task_columns, k_block)

    def _tasks(self, threads: Dim) -> tuple[Split, Split]:
        """Cuts the longer side further, to a multiple of the threads, unless there are many batches."""
        frame, product = self.frame, self.product

        def positive(size: Dim) -> Dim:
            return self.loops.let(dims.minimum(dims.maximum(size, 0), 1))

        tall = positive(product.m - product.n)
        cuts = frame.at_least_one(threads * positive(8 * threads - product.batch))

        def split(tiles: Dim, per_task: int, larger: Dim) -> Split:
            parts = dims.ceildiv(tiles, per_task)
            parts += larger * (-parts % cuts)
            return Split(tiles, frame.at_least_one(dims.minimum(parts, tiles)))

        rows = split(self.row_tiles.parts, self.task_rows, tall)
        return rows, split(dims.ceildiv(product.n, self.tile.nr), self.task_columns, 1 - tall)

    def _k_block(self, batch: Dim, task_rows: Span, columns: Span, k_block: Dim) -> None:
        loops, k = self.loops, self._steps(k_block)
        if not self.prepacked:
            self._pack_b(batch, k, columns)

        blocks = Split(task_rows.length, 1)
        if self.task_rows > self.block_rows:
            count = dims.ceildiv(task_rows.length, self.block_rows)
            blocks = Split(task_rows.length, self.frame.at_least_one(count))
        with loops.loop(blocks.parts) as number:
            within = blocks.span(loops, number)
            rows = Span(task_rows.start + within.start, within.length)
            block = _CacheBlock(batch, rows, columns, k, k_block)
            self._pack_a(block)
            with loops.loop(rows.length if self.config.rows_outside else columns.length) as outer:
                if self.prepacked:
                    self._pack_b(batch, k, Span(columns.start + outer, 1))
                with loops.loop(
                    columns.length if self.config.rows_outside else rows.length
                ) as inner:
                    row, column = (outer, inner) if self.config.rows_outside else (inner, outer)
                    slot = within.start * self.task_columns + column * rows.length + row
                    self._tile(
                        block, row, column, 0 if self.k_blocks == 1 else slot * self.tile.size
                    )

    def _steps(self, k_block: Dim) -> Span:
        total, stride = self.operands.depth, self.k_stride
        if stride == 1:
            return self.frame.piece(total, self.config.kc, k_block, K_ALIGNMENT)
        if total % stride == 0:
            return Span(k_block, total // stride)
        return Span(k_block, self.loops.let(dims.ceildiv(total - k_block, stride)))

    def _pack_b(self, batch: Dim, k: Span, columns: Span) -> None:
        def word(step: Dim, n: Dim) -> Scalar:
            return self.operands.b(batch, self.loops.let(k.start + step, self.operands.depth), n)

        if isinstance(self.b, PackedB):
            self.b.fill(word, k.length, columns, self.product.n)

    def _pack_a(self, block: _CacheBlock) -> None:
        if not isinstance(self.a, PackedA):
            return
        loops, product = self.loops, self.product
        runs = (product.op.reduced[-1], self.operands.depth, self.config.kc)
        # A vector that spans two taps of a window is a gather, so few channels get short ones.
        widths = (64, 32, 16, 8, 4) if self.operands.has_window else (64, 32)
        width = next((n for n in widths if all(run % n == 0 for run in runs)), K_ALIGNMENT)
        with loops.loop(block.rows.length) as number:
            rows = self.row_tiles.span(loops, block.rows.start + number)

            def word(row: Dim, step: Dim) -> Scalar:
                return self.operands.a(block.batch, loops.let(rows.start + row, product.m), step)

            def start_row(row: Dim) -> None:
                self.operands.start_row(block.batch, rows.start + row)

            self.a.fill(word, number, rows.length, block.k, self.operands.depth, width, start_row)

    def _tile(self, block: _CacheBlock, row: Dim, column: Dim, slot: Dim) -> None:
        loops, tile = self.loops, self.tile
        rows = self.row_tiles.span(loops, block.rows.start + row)
        n = (block.columns.start + column) * tile.nr
        is_last = loops.less(self.k_blocks - 2, block.k_block)
        depth = self.product.op.reduced if self.nested else (block.k.length,)
        rhs = self._b_reader(block, column)

        def put(r: int, vector: int, total: Scalar) -> None:
            place = slot + r * tile.nr + vector * tile.width
            if self.k_blocks != 1:
                is_first = loops.number(block.k_block, I32).equals(0)
                total = is_first.select(total, total + self.sums.load_vector(place, tile.width))
            self.sums.store_vector(place, total)

        with loops.when(is_last):
            self.epilogue.prefetch(block.batch, rows.start, n)
        Microkernel(
            loops,
            tile,
            depth,
            self._a_reader(block, row, rows.start),
            lambda step, vector: rhs(linearize(step, depth), vector),
            put,
            self.operands.multiply_add,
            self._panel_prefetcher(block, row, column),
        ).build(rows.length, self.row_tiles.lengths(tile.mr))
        with loops.when(is_last), loops.loop(rows.length) as r:
            self.epilogue.finish_row(block.batch, rows.start + r, n, self.sums, slot + r * tile.nr)

    def _a_reader(self, block: _CacheBlock, number: Dim, m: Dim) -> Callable[[int, Index], Scalar]:
        source, reduced = self.a, self.product.op.reduced
        if isinstance(source, PackedA):
            return lambda r, step: source.load(number, r, *step)
        rows = [m + r for r in range(self.tile.mr)]
        if source.stride(1) is None:
            rows = [self.loops.let(row, self.product.m) for row in rows]

        def read(r: int, step: Index) -> Scalar:
            if not self.nested:
                k = block.k.start + step[0] * self.k_stride
                step = tuple(0 if size == 1 else k for size in reduced)
            return source.buffer.load(source.offset(block.batch, rows[r], *step))

        return read

    def _b_reader(self, block: _CacheBlock, column: Dim) -> Callable[[Dim, int], Scalar]:
        source, tile, n = self.b, self.tile, self.product.n
        if isinstance(source, PackedB):
            return lambda step, vector: source.load(0 if self.prepacked else column, step, vector)

        def read(step: Dim, vector: int) -> Scalar:
            number = (block.columns.start + column) * tile.vectors + vector
            if vector and n % tile.nr != 0:
                # A tile that hangs over the edge repeats the last vector, whose sums are not used.
                number = dims.minimum(number, dims.ceildiv(n, tile.width) - 1)
            k = block.k.start + step * self.k_stride
            offset = source.offset(block.batch, k, number * tile.width)
            words = source.buffer.load_vector(offset, tile.width)
            widen = self.frame.elements.arithmetic.widen
            return widen(words, source.dtype) if source.dtype in HALVES else words

        return read

    def _panel_prefetcher(
        self, block: _CacheBlock, row: Dim, column: Dim
    ) -> Callable[[Dim], None] | None:
        """Weights come from main memory, so each tile that uses a panel prefetches part of the next."""
        loops, tile, source = self.loops, self.tile, self.prepacked
        # With one tile of rows B is a single stream, which the hardware prefetches.
        if not source or self.config.rows_outside or self.row_tiles.parts == 1:
            return None
        pace = loops.let(dims.ceildiv(UNROLL * PANEL, self.frame.at_least_one(block.rows.length)))
        done = row * pace * (block.k.length // UNROLL)
        is_last = loops.let(dims.maximum(column + 2 - block.columns.length, 0))

        def next_panel(k: Dim, n: int) -> Dim:
            first = block.columns.start * tile.nr + n
            beside = source.offset(block.batch, k + block.k.start, first + (column + 1) * tile.nr)
            below = source.offset(block.batch, k + block.k.stop, first)
            return loops.let(
                done + beside + (0 if self.k_blocks == 1 else is_last * (below - beside))
            )

        parts = [part * self.operands.depth for part in range(self.operands.per_word)]
        starts = [next_panel(k, n) for k in parts for n in range(0, tile.nr, PANEL)]

        def prefetch(group: Dim) -> None:
            for start in starts:
                source.buffer.prefetch(start + group * pace, locality=2)

        return prefetch
