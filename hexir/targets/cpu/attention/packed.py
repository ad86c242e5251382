"""Many queries: a task packs a block of keys and values, and takes tiles of rows through both."""

from __future__ import annotations

from dataclasses import dataclass

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.types import I64
from hexir.kernel_lang.loops import Index, delinearize
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.cpu.attention.heads import Heads
from hexir.targets.cpu.attention.masks import visible_keys
from hexir.targets.cpu.attention.softmax import OnlineSoftmax
from hexir.targets.cpu.frame import Frame, Span
from hexir.targets.cpu.microkernel import Microkernel, RegisterTile, Split
from hexir.targets.cpu.packing import PackedB, PackedRows

# A mask makes tasks unequal, so each thread gets several, of at least this many tiles.
_TASKS_PER_THREAD, _FEWEST_TILES = 4, 16


@dataclass(frozen=True)
class PackedConfig:
    group: int
    """The query heads that use one packed block."""
    tile: RegisterTile
    keys: int
    """In a block. A multiple of NR."""
    tiles: int = 48
    """The most tiles of rows in a task."""

    def emit(self, frame: Frame) -> None:
        _PackedLoops(Heads(frame, self.group), self).build()


class _PackedLoops:
    def __init__(self, heads: Heads, config: PackedConfig) -> None:
        frame, tile = heads.frame, config.tile
        self.heads, self.config, self.tile = heads, config, tile
        self.frame, self.loops = frame, frame.loops
        self.row_tiles = Split(heads.rows, dims.ceildiv(heads.rows, tile.mr))
        self.feature_tiles = -(-heads.features // tile.nr)
        self.is_masked = frame.kernel.unmasked_logits is not None

        rows, columns = config.tiles * tile.mr, self.feature_tiles * tile.nr
        self.q = PackedRows(frame, rows, heads.depth, heads.dtype)
        self.k = PackedB(frame, tile, heads.depth, config.keys // tile.nr, by_panels=True)
        self.v = PackedB(frame, tile, config.keys, self.feature_tiles, by_panels=False)
        self.softmax = OnlineSoftmax(heads, rows, tile.mr, config.keys, columns, tile.width)
        self.starts, self.stops = (frame.scratch(config.tiles, I64) for _ in range(2))
        """Of the keys that each tile sees."""

    def build(self) -> None:
        frame, loops, heads, tiles = self.frame, self.loops, self.heads, self.row_tiles.parts
        threads = frame.useful_threads(heads.work)
        batches = frame.at_least_one(dims.product(heads.batch_shape))
        wanted = dims.minimum(dims.ceildiv(threads, batches), tiles)
        if self.is_masked:
            several = dims.ceildiv((threads - 1) * _TASKS_PER_THREAD, batches)
            wanted = dims.maximum(wanted, dims.minimum(several, tiles // _FEWEST_TILES))
        blocks = Split(
            tiles, loops.let(dims.maximum(dims.ceildiv(tiles, self.config.tiles), wanted))
        )
        shape = (*heads.batch_shape, blocks.parts)
        with frame.parallel(dims.product(shape), heads.work) as task:
            *batch, block = map(loops.let, delinearize(task, shape), shape)
            # Last first: under a causal mask those take longest, and short ones even out the end.
            self._task(tuple(batch), blocks.span(loops, loops.let(blocks.parts - 1 - block)))

    def _task(self, batch: Index, tiles: Span) -> None:
        loops, heads, size = self.loops, self.heads, self.config.keys
        top = loops.let(self.row_tiles.start(tiles.start))
        count = loops.let(self.row_tiles.start(tiles.stop) - top)

        def query(row: Dim, k: Dim) -> Scalar:
            return heads.query(heads.row_index(batch, top + row), k)

        self.q.fill(query, count, Span(0, heads.depth), heads.depth, self.tile.width)
        self.softmax.reset(count)
        start, stop = self._find_visible(batch, tiles)
        first = start // size
        with loops.loop(dims.ceildiv(stop, size), start=first) as block:
            origin = block * size
            keys = Span(origin, loops.let(dims.minimum(size, stop - origin)))
            self._pack(batch, keys)
            with loops.loop(tiles.length) as number:
                span = self.row_tiles.span(loops, tiles.start + number)
                rows, seen = (
                    Span(loops.let(span.start - top), span.length),
                    self._seen(number, keys),
                )
                with loops.when(loops.less(0, seen.length)):
                    columns = Span(seen.start - origin, seen.length)
                    self._score(rows, columns)
                    self.softmax.weigh(batch, top, rows, origin, seen)
                    self._accumulate(rows, columns)
        self.softmax.finish(batch, top, count)

    def _find_visible(self, batch: Index, tiles: Span) -> tuple[Dim, Dim]:
        """Notes the keys that each tile sees, and gives the bounds of them all."""
        loops, heads = self.loops, self.heads
        if not self.is_masked:
            return 0, heads.keys

        def step(number: Index, bounds: list[Scalar]) -> list[Scalar]:
            rows = self.row_tiles.span(loops, tiles.start + number[0])
            seen = visible_keys(heads, batch, rows, Span(0, heads.keys), self.tile.width)
            start, stop = (loops.number(end, I64) for end in (seen.start, seen.stop))
            self.starts.store(number[0], start)
            self.stops.store(number[0], stop)
            return [bounds[0].minimum(start), bounds[1].maximum(stop)]

        none = [loops.number(end, I64) for end in (heads.keys, 0)]
        start, stop = map(loops.index, loops.fold((tiles.length,), none, step))
        return start, stop

    def _seen(self, number: Dim, keys: Span) -> Span:
        """The keys of a block that a tile sees. The start is a multiple of a vector's width."""
        loops, width = self.loops, self.tile.width
        if not self.is_masked:
            return keys
        start, stop = (loops.index(ends.load(number)) for ends in (self.starts, self.stops))
        first = keys.start + loops.let(dims.maximum(start - keys.start, 0) // width) * width
        return Span(first, loops.let(dims.maximum(dims.minimum(stop, keys.stop) - first, 0)))

    def _pack(self, batch: Index, keys: Span) -> None:
        heads, columns = self.heads, self.tile.nr

        def value(k: Dim, feature: Dim) -> Scalar:
            return heads.value(batch, self.loops.let(keys.start + k, heads.keys), feature)

        tiles = Span(keys.start // columns, dims.ceildiv(keys.length, columns))
        fill = self.k.fill_transposed if heads.has_contiguous_keys() else self.k.fill
        fill(lambda k, position: heads.key(batch, position, k), heads.depth, tiles, heads.keys)
        self.v.fill(value, keys.length, Span(0, self.feature_tiles), heads.features)

    def _score(self, rows: Span, columns: Span) -> None:
        tile, scores = self.tile, self.softmax.weights
        first = columns.start // tile.nr
        with self.loops.loop(dims.ceildiv(columns.stop, tile.nr), start=first) as number:

            def put(r: int, vector: int, total: Scalar) -> None:
                column = number * tile.nr + vector * tile.width
                scores.buffer.store_vector(r * scores.stride + column, total)

            Microkernel(
                self.loops,
                tile,
                (self.heads.depth,),
                lambda r, k: self.q.load(rows.start + r, k[0]),
                lambda k, vector: self.k.load(number, k[0], vector),
                put,
            ).build(rows.length, self.row_tiles.lengths(tile.mr))

    def _accumulate(self, rows: Span, columns: Span) -> None:
        tile = self.tile
        with self.loops.loop(self.feature_tiles) as number:

            def put(r: int, vector: int, total: Scalar) -> None:
                self.softmax.add(rows.start + r, r, number * tile.nr + vector * tile.width, total)

            Microkernel(
                self.loops,
                tile,
                (columns.length,),
                lambda r, k: self.softmax.weights.load(r, columns.start + k[0]),
                lambda k, vector: self.v.load(number, columns.start + k[0], vector),
                put,
            ).build(rows.length, self.row_tiles.lengths(tile.mr))
