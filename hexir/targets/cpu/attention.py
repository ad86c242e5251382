"""Attention in one pass over blocks of keys, with a running maximum and sum for each query.

The scores never leave the cache: a tile of queries goes through both products at once.
"""

from __future__ import annotations

import numpy as np

from hexir.dialect import dims, scalar
from hexir.dialect.dims import Dim
from hexir.dialect.loops import Index, delinearize
from hexir.dialect.scalar import Scalar, select
from hexir.targets.common.kernel import Structured
from hexir.targets.common.math import exp_of_nonpositive
from hexir.targets.cpu.frame import Frame
from hexir.targets.cpu.microkernel import Microkernel, Split, Tile
from hexir.targets.cpu.operands import PanelCopy, RowCopy
from hexir.targets.cpu.pointwise import across_lanes

KEYS = 256
QUERY_TILES = 48


def attention(frame: Frame) -> None:
    _Schedule(frame).build()


def _larger(a: Scalar, b: Scalar) -> Scalar:
    # One instruction. It may drop a NaN, which reaches the sum all the same.
    return select(a > b, a, b)


class _Schedule:
    def __init__(self, frame: Frame) -> None:
        assert frame.kernel.attention is not None
        self.frame, self.loops, self.elements = frame, frame.loops, frame.elements
        self.parts = parts = frame.kernel.attention
        self.dtype = dtype = parts.output.result.dtype
        *self.batch_shape, self.queries, self.keys = parts.scores.result.shape
        self.depth, self.features = (
            size
            for size in (*parts.scores.reduced, parts.output.result.shape[-1])
            if isinstance(size, int)
        )
        self.tile = tile = Tile.for_machine(frame.machine, dtype, 2, self.features)
        self.query_tiles = Split(self.queries, dims.ceildiv(self.queries, tile.rows))
        self.feature_tiles = -(-self.features // tile.columns)

        rows = QUERY_TILES * tile.rows
        self.query_copy = RowCopy(frame, rows, self.depth, dtype)
        self.key_copy = PanelCopy(frame, tile, self.depth, KEYS // tile.columns)
        self.value_copy = PanelCopy(frame, tile, KEYS, self.feature_tiles)
        self.weights = RowCopy(frame, tile.rows, KEYS, dtype)
        self.outputs = RowCopy(frame, rows, self.feature_tiles * tile.columns, dtype)
        self.peaks, self.totals, self.decays = (frame.scratch(rows, dtype) for _ in range(3))

    def build(self) -> None:
        frame, loops = self.frame, self.loops
        batches = dims.product(self.batch_shape)
        work = batches * self.queries * (self.keys + 1) * (self.depth + self.features)
        tiles = self.query_tiles.parts
        shared = dims.ceildiv(frame.useful_threads(work), frame.at_least_one(batches))
        parts = dims.maximum(dims.ceildiv(tiles, QUERY_TILES), dims.minimum(shared, tiles))
        blocks = Split(tiles, loops.let(parts))
        shape = (*self.batch_shape, blocks.parts)
        with frame.parallel(dims.product(shape), work) as task:
            *batch, block = map(loops.let, delinearize(task, shape), shape)
            self._queries(tuple(batch), *blocks.range(loops, block))

    def _operand(self, op: Structured, position: int, loops: Index) -> Scalar:
        return self.elements.number(
            op.inputs[position], op.input_index(position, loops), self.dtype
        )

    def _queries(self, batch: Index, first_tile: Dim, tiles: Dim) -> None:
        loops, tile, parts = self.loops, self.tile, self.parts
        top = loops.let(self.query_tiles.start(first_tile))
        rows = loops.let(self.query_tiles.start(first_tile + tiles) - top)

        def query(row: Dim, k: Dim) -> Scalar:
            return self._operand(
                parts.scores, 0, (*batch, loops.let(top + row, self.queries), 0, k)
            )

        self.query_copy.fill(query, rows, 0, self.depth, self.depth, tile.width)
        with loops.loop(rows) as row:
            # Finite, so that a block of keys that are all masked does not give inf - inf.
            self.peaks.store(row, scalar.constant(np.finfo(self.dtype).min, self.dtype))
            self.totals.store(row, scalar.constant(0, self.dtype))
        columns = self.feature_tiles * tile.columns
        self.outputs.fill(
            lambda *_: scalar.constant(0, self.dtype), rows, 0, columns, columns, tile.width
        )

        with loops.loop(dims.ceildiv(self.keys, KEYS)) as block:
            start, count = block * KEYS, dims.minimum(KEYS, self.keys - block * KEYS)
            self._copy_keys(batch, start, count := loops.let(count))
            with loops.loop(tiles) as number:
                m, height = self.query_tiles.range(loops, first_tile + number)
                self._scores(m - top, height, count)
                with loops.loop(height) as r:
                    self._softmax(
                        (*batch, loops.let(m + r, self.queries)), m - top + r, r, start, count
                    )
                self._accumulate(m - top, height, count)

        with loops.loop(rows) as row:
            self._finish((*batch, loops.let(top + row, self.queries)), row)

    def _copy_keys(self, batch: Index, start: Dim, count: Dim) -> None:
        parts, columns = self.parts, self.tile.columns

        def key(k: Dim, column: Dim) -> Scalar:
            return self._operand(parts.scores, 1, (*batch, 0, column, k))

        def value(k: Dim, column: Dim) -> Scalar:
            return self._operand(
                parts.output, 1, (*batch, 0, column, self.loops.let(start + k, self.keys))
            )

        self.key_copy.fill(
            key, self.depth, start // columns, dims.ceildiv(count, columns), self.keys
        )
        self.value_copy.fill(value, count, 0, self.feature_tiles, self.features)

    def _scores(self, row: Dim, height: Dim, count: Dim) -> None:
        tile = self.tile
        with self.loops.loop(dims.ceildiv(count, tile.columns)) as number:

            def put(r: int, vector: int, total: Scalar) -> None:
                column = number * tile.columns + vector * tile.width
                self.weights.buffer.store_vector(r * self.weights.stride + column, total)

            Microkernel(
                self.loops,
                tile,
                (self.depth,),
                lambda r, k: self.query_copy.load(row + r, *k),
                lambda k, vector: self.key_copy.load(number, *k, vector),
                put,
            ).build(height, self.query_tiles.lengths(tile.rows))

    def _softmax(self, query: Index, row: Dim, r: Dim, start: Dim, count: Dim) -> None:
        """Turns a row of scores into weights, and notes how much the earlier ones shrink."""
        frame, elements, width = self.frame, self.elements, self.tile.width
        weights, base = self.weights.buffer, r * self.weights.stride - start

        def logits(key: Dim, peak: list[Scalar]) -> list[Scalar]:
            elements.pin(self.parts.scores.result, weights.load(base + key))
            logit = elements.number(self.parts.logits, (*query, key), self.dtype)
            weights.store(base + key, logit)
            return [_larger(logit, peak[0])]

        def powers(key: Dim, total: list[Scalar]) -> list[Scalar]:
            power = exp_of_nonpositive(weights.load(base + key) - peak)
            weights.store(base + key, power)
            return [total[0] + power]

        earlier = self.peaks.load(row)
        peak = across_lanes(
            _larger, *frame.sweep_with(count, width, [earlier], logits, start, self.keys)
        )
        totals = frame.sweep_with(count, width, [earlier.like(0)], powers, start, self.keys)
        decay = (
            earlier.like(1) if dims.at_most(self.keys, KEYS) else exp_of_nonpositive(earlier - peak)
        )
        self.peaks.store(row, peak)
        self.decays.store(r, decay)
        self.totals.store(
            row, self.totals.load(row) * decay + across_lanes(Scalar.__add__, *totals)
        )

    def _accumulate(self, row: Dim, height: Dim, count: Dim) -> None:
        tile, outputs = self.tile, self.outputs
        with self.loops.loop(self.feature_tiles) as number:

            def put(r: int, vector: int, total: Scalar) -> None:
                place = (row + r) * outputs.stride + number * tile.columns + vector * tile.width
                earlier = outputs.buffer.load_vector(place, tile.width)
                outputs.buffer.store_vector(place, scalar.fma(earlier, self.decays.load(r), total))

            Microkernel(
                self.loops,
                tile,
                (count,),
                lambda r, k: self.weights.load(r, *k),
                lambda k, vector: self.value_copy.load(number, *k, vector),
                put,
            ).build(height, self.query_tiles.lengths(tile.rows))

    def _finish(self, query: Index, row: Dim) -> None:
        total = self.totals.load(row)
        scale = 1 / total
        # With no keys at all the output is an empty sum, which is 0 and not NaN.
        no_keys = self.loops.number(self.keys, np.dtype(np.int64)).equals(0)
        blank = ~(total > 0) if self.parts.nan_to_zero else no_keys

        def finish(feature: Dim) -> None:
            element = select(blank, 0, self.outputs.load(row, feature) * scale)
            self.elements.finish((*query, feature), element)

        self.frame.sweep(self.features, self.tile.width, finish)
