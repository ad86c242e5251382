"""The online softmax: a row's sums so far are rescaled whenever its largest logit grows."""

from __future__ import annotations

import numpy as np

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.types import I64
from hexir.kernel_lang import scalar
from hexir.kernel_lang.loops import Index
from hexir.kernel_lang.math import exp_of_nonpositive
from hexir.kernel_lang.memory import MemRef
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.cpu.attention.heads import Heads
from hexir.targets.cpu.frame import Span
from hexir.targets.cpu.lanes import across_lanes
from hexir.targets.cpu.packing import PackedRows


def _larger(a: Scalar, b: Scalar) -> Scalar:
    # One instruction. It may drop a NaN, which reaches the sum all the same.
    return (a > b).select(a, b)


class OnlineSoftmax:
    """The state of a task's `rows`, of which a tile of `height` meets a block of `keys` at a time.

    A row's state is `columns` weighted sums of values, a vector whose lanes add up to the sum of
    the weights, and the largest logit.
    """

    def __init__(
        self, heads: Heads, rows: int, height: int, keys: int, columns: int, width: int
    ) -> None:
        self.heads, self.frame, self.loops, self.width = heads, heads.frame, heads.loops, width
        self.weights = PackedRows(self.frame, height, keys, heads.dtype)
        """A tile's scores, which `weigh` turns into weights."""
        self._total, self._peak = columns, columns + width
        self.stride = columns + 2 * width
        self._states = self.frame.scratch(rows * self.stride, heads.dtype)
        self._decays = self.frame.scratch(height, heads.dtype)
        self._has_one_block = dims.at_most(heads.keys, keys)

    def reset(self, rows: Dim) -> None:
        zero = scalar.constant(0, self.heads.dtype)
        with self.loops.loop(rows) as row:
            for column in range(0, self._peak, self.width):
                self._states.store_vector(row * self.stride + column, zero.broadcast(self.width))
            # Finite, so that a block of keys that are all masked does not give inf - inf.
            self._states.store(row * self.stride + self._peak, zero.like(np.finfo(zero.dtype).min))

    def weigh(self, batch: Index, top: Dim, rows: Span, origin: Dim, keys: Span) -> None:
        """Row 0 of the state is row `top` of the batch, and column 0 of the scores key `origin`."""
        # A loop for each stage, so that the processor overlaps the rows.
        with self.loops.loop(rows.length) as r:
            index = self.heads.row_index(batch, top + rows.start + r)
            self._logits(index, rows.start + r, r, origin, keys)
        with self.loops.loop(rows.length) as r:
            self._powers(rows.start + r, r, Span(keys.start - origin, keys.length))

    def add(self, row: Dim, r: Dim, column: Dim, sums: Scalar) -> None:
        """Takes in a vector of the last block's sums for `row`, which is row `r` of its tile."""
        place = row * self.stride + column
        earlier = self._states.load_vector(place, self.width)
        self._states.store_vector(place, scalar.fma(earlier, self._decays.load(r), sums))

    def save(self, rows: int, memory: MemRef, offset: Dim) -> None:
        with self.loops.loop(rows * self.stride // self.width) as number:
            words = self._states.load_vector(number * self.width, self.width)
            memory.store_vector(offset + number * self.width, words)

    def merge(self, rows: int, memory: MemRef, offset: Dim, count: Dim) -> None:
        """Becomes the sum of `count` saved states of the same rows over different keys."""
        loops, width = self.loops, self.width
        self.reset(rows)
        with loops.loop(rows) as row:
            own = row * self.stride

            def saved(number: Dim) -> Dim:
                return offset + number * rows * self.stride + own

            def step(number: Index, peak: list[Scalar]) -> list[Scalar]:
                return [_larger(memory.load(saved(number[0]) + self._peak), peak[0])]

            (peak,) = loops.fold((count,), [self._states.load(own + self._peak)], step)
            with loops.loop(count) as number:
                decay = exp_of_nonpositive(memory.load(saved(number) + self._peak) - peak)
                for column in range(0, self._peak, width):
                    sums = memory.load_vector(saved(number) + column, width)
                    earlier = self._states.load_vector(own + column, width)
                    self._states.store_vector(own + column, scalar.fma(sums, decay, earlier))

    def finish(self, batch: Index, top: Dim, rows: Dim) -> None:
        """Hands the rows' outputs to the epilogue."""
        heads = self.heads
        with self.loops.loop(rows) as row:
            index, own = heads.row_index(batch, top + row), row * self.stride
            totals = self._states.load_vector(own + self._total, self.width)
            total = across_lanes(Scalar.__add__, totals)
            scale = 1 / total
            # With no keys at all the output is an empty sum, which is 0 and not NaN.
            no_keys = self.loops.number(heads.keys, I64).equals(0)
            blank = ~(total > 0) if heads.parts.nan_to_zero else no_keys

            def finish(feature: Dim) -> None:
                element = blank.select(0, self._states.load(own + feature) * scale)
                heads.elements.finish((*index, feature), element)

            self.frame.sweep(Span(0, heads.features), heads.features, self.width, finish)

    def _logits(self, index: Index, row: Dim, r: Dim, origin: Dim, keys: Span) -> None:
        """Turns a row of scores into logits, and notes how much the earlier weights shrink."""
        heads, weights, base = self.heads, self.weights.buffer, r * self.weights.stride - origin

        def step(key: Dim, peak: list[Scalar]) -> list[Scalar]:
            heads.elements.pin(heads.parts.scores.result, weights.load(base + key))
            logit = heads.elements.number(heads.parts.logits, (*index, key), heads.dtype)
            if (mask := self.loops.mask) is not None:
                logit = mask.select(logit, -np.inf)
            # The whole vector, so that the next stage needs no mask.
            weights.store_vector(base + self.loops.first(key), self.loops.spread(logit))
            return [_larger(logit, peak[0])]

        earlier = self._states.load(row * self.stride + self._peak)
        (peaks,) = self.frame.sweep_with(keys, heads.keys, self.width, [earlier], step)
        peak = across_lanes(_larger, peaks)
        self._states.store(row * self.stride + self._peak, peak)
        decay = peak.like(1) if self._has_one_block else exp_of_nonpositive(earlier - peak)
        self._decays.store(r, decay)

    def _powers(self, row: Dim, r: Dim, columns: Span) -> None:
        weights, width = self.weights.buffer, self.width
        peak = self._states.load(row * self.stride + self._peak)

        def step(number: Index, total: list[Scalar]) -> list[Scalar]:
            place = r * self.weights.stride + columns.start + number[0] * width
            power = exp_of_nonpositive(weights.load_vector(place, width) - peak)
            weights.store_vector(place, power)
            return [total[0] + power]

        zeros = peak.like(0).broadcast(width)
        (totals,) = self.loops.fold((dims.ceildiv(columns.length, width),), [zeros], step)
        self.add(row, r, self._total, totals)
