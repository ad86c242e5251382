"""Attention in one pass over blocks of keys, with a running maximum and sum for each query.

The scores never leave the cache: a tile of queries goes through both products at once.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.kernel_lang import scalar
from hexir.kernel_lang.function import Structured
from hexir.kernel_lang.loops import Index, delinearize
from hexir.kernel_lang.math import exp_of_nonpositive
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.cpu.frame import Frame, Span
from hexir.targets.cpu.lanes import across_lanes
from hexir.targets.cpu.microkernel import Microkernel, RegisterTile, Split, register_tiles
from hexir.targets.cpu.packing import PackedB, PackedRows


@dataclass(frozen=True)
class AttentionConfig:
    tile: RegisterTile
    keys: int
    """In a block. A multiple of NR."""
    query_tiles: int = 48
    """The most tiles of queries in a task, which all use one packed block of keys."""

    def emit(self, frame: Frame) -> None:
        _AttentionLoops(frame, self).build()


def candidates(frame: Frame) -> list[AttentionConfig]:
    assert frame.kernel.attention is not None
    output = frame.kernel.attention.output.result
    tiles = register_tiles(frame.cpu, output.dtype, 2, output.shape[-1])
    return [AttentionConfig(tile, keys) for tile in tiles for keys in (256, 64)]


def _larger(a: Scalar, b: Scalar) -> Scalar:
    # One instruction. It may drop a NaN, which reaches the sum all the same.
    return (a > b).select(a, b)


class _AttentionLoops:
    def __init__(self, frame: Frame, config: AttentionConfig) -> None:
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
        self.config, self.tile = config, (tile := config.tile)
        self.query_tiles = Split(self.queries, dims.ceildiv(self.queries, tile.mr))
        self.feature_tiles = -(-self.features // tile.nr)

        rows = self.config.query_tiles * tile.mr
        self.packed_q = PackedRows(frame, rows, self.depth, dtype)
        self.packed_k = PackedB(
            frame, tile, self.depth, self.config.keys // tile.nr, by_panels=True
        )
        self.packed_v = PackedB(frame, tile, self.config.keys, self.feature_tiles, by_panels=False)
        self.weights = PackedRows(frame, tile.mr, self.config.keys, dtype)
        self.outputs = PackedRows(frame, rows, self.feature_tiles * tile.nr, dtype)
        self.peaks, self.totals, self.decays = (frame.scratch(rows, dtype) for _ in range(3))

    def build(self) -> None:
        frame, loops = self.frame, self.loops
        batches = dims.product(self.batch_shape)
        work = batches * self.queries * (self.keys + 1) * (self.depth + self.features)
        tiles = self.query_tiles.parts
        shared = dims.ceildiv(frame.useful_threads(work), frame.at_least_one(batches))
        parts = dims.maximum(
            dims.ceildiv(tiles, self.config.query_tiles), dims.minimum(shared, tiles)
        )
        blocks = Split(tiles, loops.let(parts))
        shape = (*self.batch_shape, blocks.parts)
        with frame.parallel(dims.product(shape), work) as task:
            *batch, block = map(loops.let, delinearize(task, shape), shape)
            self._queries(tuple(batch), blocks.span(loops, block))

    def _operand(self, op: Structured, position: int, loops: Index) -> Scalar:
        return self.elements.number(
            op.inputs[position], op.input_index(position, loops), self.dtype
        )

    def _queries(self, batch: Index, tiles: Span) -> None:
        loops, tile = self.loops, self.tile
        top = loops.let(self.query_tiles.start(tiles.start))
        count = loops.let(self.query_tiles.start(tiles.stop) - top)

        def query(row: Dim) -> Index:
            return (*batch, loops.let(top + row, self.queries))

        def element(row: Dim, k: Dim) -> Scalar:
            return self._operand(self.parts.scores, 0, (*query(row), 0, k))

        self.packed_q.fill(element, count, Span(0, self.depth), self.depth, tile.width)
        zero, columns = scalar.constant(0, self.dtype), self.feature_tiles * tile.nr
        self.outputs.fill(lambda *_: zero, count, Span(0, columns), columns, tile.width)
        with loops.loop(count) as row:
            # Finite, so that a block of keys that are all masked does not give inf - inf.
            self.peaks.store(row, zero.like(np.finfo(self.dtype).min))
            self.totals.store(row, zero)

        with loops.loop(dims.ceildiv(self.keys, self.config.keys)) as block:
            keys = Span(
                block * self.config.keys,
                loops.let(dims.minimum(self.config.keys, self.keys - block * self.config.keys)),
            )
            self._pack_keys(batch, keys)
            with loops.loop(tiles.length) as number:
                span = self.query_tiles.span(loops, tiles.start + number)
                rows = Span(loops.let(span.start - top), span.length)
                self._scores(rows, keys)
                # A loop for each stage, so that the processor overlaps the rows.
                with loops.loop(rows.length) as r:
                    self._logits(query(rows.start + r), rows.start + r, r, keys)
                with loops.loop(rows.length) as r:
                    self._weights(rows.start + r, r, keys)
                self._accumulate(rows, keys)

        with loops.loop(count) as row:
            self._finish(query(row), row)

    def _pack_keys(self, batch: Index, keys: Span) -> None:
        parts, columns = self.parts, self.tile.nr

        def key(k: Dim, column: Dim) -> Scalar:
            return self._operand(parts.scores, 1, (*batch, 0, column, k))

        def value(k: Dim, column: Dim) -> Scalar:
            position = self.loops.let(keys.start + k, self.keys)
            return self._operand(parts.output, 1, (*batch, 0, column, position))

        tiles = Span(keys.start // columns, dims.ceildiv(keys.length, columns))
        self.packed_k.fill(key, self.depth, tiles, self.keys)
        self.packed_v.fill(value, keys.length, Span(0, self.feature_tiles), self.features)

    def _scores(self, rows: Span, keys: Span) -> None:
        tile = self.tile
        with self.loops.loop(dims.ceildiv(keys.length, tile.nr)) as number:

            def put(r: int, vector: int, total: Scalar) -> None:
                column = number * tile.nr + vector * tile.width
                self.weights.buffer.store_vector(r * self.weights.stride + column, total)

            Microkernel(
                self.loops,
                tile,
                (self.depth,),
                lambda r, k: self.packed_q.load(rows.start + r, k[0]),
                lambda k, vector: self.packed_k.load(number, k[0], vector),
                put,
            ).build(rows.length, self.query_tiles.lengths(tile.mr))

    def _logits(self, query: Index, row: Dim, r: Dim, keys: Span) -> None:
        """Turns a row of scores into logits, and notes how much the earlier weights shrink."""
        weights, base = self.weights.buffer, r * self.weights.stride - keys.start

        def step(key: Dim, peak: list[Scalar]) -> list[Scalar]:
            self.elements.pin(self.parts.scores.result, weights.load(base + key))
            logit = self.elements.number(self.parts.logits, (*query, key), self.dtype)
            if (mask := self.loops.mask) is not None:
                logit = mask.select(logit, -np.inf)
            # The whole vector, so that the next stage needs no mask.
            weights.store_vector(base + self.loops.first(key), self.loops.spread(logit))
            return [_larger(logit, peak[0])]

        earlier = self.peaks.load(row)
        (peaks,) = self.frame.sweep_with(keys, self.keys, self.tile.width, [earlier], step)
        peak = across_lanes(_larger, peaks)
        self.peaks.store(row, peak)
        one_block = dims.at_most(self.keys, self.config.keys)
        self.decays.store(r, peak.like(1) if one_block else exp_of_nonpositive(earlier - peak))

    def _weights(self, row: Dim, r: Dim, keys: Span) -> None:
        weights, width, peak = self.weights.buffer, self.tile.width, self.peaks.load(row)

        def step(number: Index, total: list[Scalar]) -> list[Scalar]:
            place = r * self.weights.stride + number[0] * width
            power = exp_of_nonpositive(weights.load_vector(place, width) - peak)
            weights.store_vector(place, power)
            return [total[0] + power]

        zeros = peak.like(0).broadcast(width)
        (totals,) = self.loops.fold((dims.ceildiv(keys.length, width),), [zeros], step)
        total = across_lanes(Scalar.__add__, totals)
        self.totals.store(row, scalar.fma(self.totals.load(row), self.decays.load(r), total))

    def _accumulate(self, rows: Span, keys: Span) -> None:
        tile, outputs = self.tile, self.outputs
        with self.loops.loop(self.feature_tiles) as number:

            def put(r: int, vector: int, total: Scalar) -> None:
                place = (rows.start + r) * outputs.stride + number * tile.nr + vector * tile.width
                earlier = outputs.buffer.load_vector(place, tile.width)
                outputs.buffer.store_vector(place, scalar.fma(earlier, self.decays.load(r), total))

            Microkernel(
                self.loops,
                tile,
                (keys.length,),
                lambda r, k: self.weights.load(r, k[0]),
                lambda k, vector: self.packed_v.load(number, k[0], vector),
                put,
            ).build(rows.length, self.query_tiles.lengths(tile.mr))

    def _finish(self, query: Index, row: Dim) -> None:
        total = self.totals.load(row)
        scale = 1 / total
        # With no keys at all the output is an empty sum, which is 0 and not NaN.
        no_keys = self.loops.number(self.keys, np.dtype(np.int64)).equals(0)
        blank = ~(total > 0) if self.parts.nan_to_zero else no_keys

        def finish(feature: Dim) -> None:
            element = blank.select(0, self.outputs.load(row, feature) * scale)
            self.elements.finish((*query, feature), element)

        self.frame.sweep(Span(0, self.features), self.features, self.tile.width, finish)
