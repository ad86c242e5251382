"""Flash attention, in one kernel. The scores never leave the block, since the softmax is online."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.types import I32
from hexir.hardware import GPU_GEMV_ROWS
from hexir.kernel_lang import scalar
from hexir.kernel_lang.function import Attention, Structured
from hexir.kernel_lang.loops import Index, delinearize
from hexir.kernel_lang.memory import held_dtype
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu import elementwise, token_attention
from hexir.targets.gpu.mma import WARP, Accumulators, Layout, Mma, MmaForTypes, flat
from hexir.targets.gpu.online_softmax import Running, flattened
from hexir.targets.gpu.tiles import MatrixOperand, SharedTile, TileLoader
from hexir.targets.gpu.vectors import common_factor, pack, pick, unpack
from hexir.targets.gpu.workgroup import Config, Workgroup

# A block's queries and the keys of one step, from the best reuse down.
_TILES = ((128, 64), (64, 64), (64, 32), (32, 32), (32, 16), (16, 32), (16, 16), (8, 8))
_TILE_PADDING = 4
# Bounds the registers that hold a tile of keys or values on its way to shared memory.
_MOST_COPIED_BYTES = 128
# A thread's scores and results, which must leave it registers for all else.
_MOST_SUMS = 128
# With no more steps than this, testing the mask takes longer than skipping saves.
_FEW_STEPS = 2


def candidates(group: Workgroup, found: Attention, mma_for: MmaForTypes) -> list[Config]:
    """The largest tiles that fit come first, unless they would leave processors idle."""
    *batch, queries, columns = map(group.estimate, found.output.result.shape)
    depth, chip = group.estimate(found.scores.reduced[0]), group.target.chip
    dtype = found.scores.inputs[0].dtype
    mma = mma_for(dtype, dtype) if found.output.inputs[1].dtype == dtype else Mma
    itemsize = mma.tile_dtype(found.scores.result.dtype).itemsize
    depth, columns = (math.ceil(n / mma.multiple) * mma.multiple for n in (depth, columns))
    rows_per_warp = WARP // Mma.threads_per_row if mma is Mma else mma.multiple

    def fits(config: AttentionConfig) -> bool:
        padding = mma.is_padded * _TILE_PADDING
        rows, keys = config.queries + padding, config.keys + padding
        shared = (rows + keys) * depth + config.keys * (columns + padding)
        shared += 0 if mma.takes_registers else config.keys * rows
        return config.keys >= mma.multiple and shared * itemsize <= chip.max_shared_bytes - 1024

    def is_good(config: AttentionConfig) -> bool:
        blocks = math.prod(batch) * math.ceil(queries / config.queries)
        copied = config.keys * max(depth, columns) * itemsize / (config.warps * WARP)
        is_full = blocks >= chip.processors and config.queries < 2 * queries
        sums = config.queries * (config.keys + columns) // (config.warps * WARP)
        return (
            sums <= _MOST_SUMS
            and copied <= _MOST_COPIED_BYTES
            and (is_full or config.queries <= 16)
        )

    tilings = (
        AttentionConfig(mma, rows, keys, depth, columns, warps=min(rows // rows_per_warp, 4))
        for rows, keys in _TILES
    )
    legal = list(filter(fits, tilings))
    others = (config for config in reversed(legal) if not is_good(config))
    tiled, by_key = [*filter(is_good, legal), *others], token_attention.candidates(group)
    first, second = (by_key, tiled) if queries <= GPU_GEMV_ROWS else (tiled, by_key)
    return [*first, *second, *elementwise.candidates(group)]


@dataclass(frozen=True)
class AttentionConfig:
    mma: type[Mma]
    queries: int
    keys: int
    depth: int
    """The size of a query, rounded up."""
    columns: int
    """The size of a value, rounded up."""
    warps: int
    """Each has whole rows, so that a row's statistics take only shuffles."""

    def emit(self, group: Workgroup) -> None:
        found = group.kernel.attention
        assert found is not None
        *batch_shape, queries, _ = found.output.result.shape
        blocks = dims.ceildiv(queries, self.queries)
        with group.grid((blocks, dims.product(batch_shape)), self.warps * WARP) as (block, batch):
            # Under a causal mask the last queries have the most work, so they start first.
            top = group.loops.let(blocks - 1 - block, blocks) * self.queries
            _QueryTile(group, found, self, batch, top).emit()


class _QueryTile:
    """One tile of queries, against all keys."""

    def __init__(
        self, group: Workgroup, found: Attention, config: AttentionConfig, batch: Dim, top: Dim
    ) -> None:
        self.group, self.found, self.config, self.batch, self.top = group, found, config, batch, top
        self.shape = found.output.result.shape
        self.keys = found.logits.shape[-1]
        self.dtype, warps = found.scores.result.dtype, (config.warps, 1)
        self.scores = config.mma(group, self.dtype, (config.queries, config.keys), warps)
        self.output = config.mma(group, self.dtype, (config.queries, config.columns), warps)
        self.q = self._loader(found.scores, 0, config.queries, config.depth)
        self.k = self._loader(found.scores, 1, config.keys, config.depth)
        self.v = self._loader(found.output, 1, config.columns, config.keys)
        layout = Layout(is_left=True, along_k=True)
        self.weights = (
            None
            if config.mma.takes_registers
            else self.output.tile(config.queries, config.keys, 1, layout)
        )
        target = group.target
        self.arithmetic = target.fast_arithmetic if self.q.tile.half else target.arithmetic

    def emit(self) -> None:
        loops, keys = self.group.loops, self.config.keys
        end_queries = self.q.store(self._load(self.q, self.top, 0), 0)
        first, steps = self._visible_steps()
        with loops.when(loops.less(0, self.keys)):
            self.k.store(self._load(self.k, first * keys, 0), 0)()
        end_queries()
        empty = [Running.empty(self.dtype, sums) for sums in self.output.zeros()]

        def step(index: Index, carried: list[Scalar]) -> list[Scalar]:
            return flattened(self._step((first + index[0]) * keys, Running.of(carried, len(empty))))

        rows = Running.of(loops.fold((steps,), flattened(empty), step), len(empty))
        self.output.commit_copies()
        self.output.wait_for_copies(0)
        rows = [replace(row, total=self._across_row(row.total, operator.add)) for row in rows]
        sums = [
            row.results(loops.less(0, self.keys), nan_to_zero=self.found.nan_to_zero)
            for row in rows
        ]
        self.output.epilogue(sums, (self.top, 0), self.shape[-2:], self._index)

    def _visible_steps(self) -> tuple[Dim, Dim]:
        """The first and their number, less those at either end whose keys no query here may see."""
        group, loops, keys = self.group, self.group.loops, self.config.keys
        steps, unmasked = dims.ceildiv(self.keys, keys), group.kernel.unmasked_logits
        if unmasked is None or group.estimate(steps) <= _FEW_STEPS:
            return 0, steps

        def widen(index: Index, ends: list[Scalar]) -> list[Scalar]:
            group.elements.pin(unmasked, scalar.constant(0, held_dtype(unmasked.dtype)))
            logits = flat(self._logits(self.scores.zeros(), index[0] * keys))
            is_seen = reduce(operator.or_, (logit.differs(-math.inf) for logit in logits))
            number = loops.number(index[0], I32)
            return [
                is_seen.select(end.maximum(x), end)
                for end, x in zip(ends, (count - number, number + 1), strict=True)
            ]

        count, zero = loops.number(steps, I32), scalar.constant(0, I32)
        found = pack(loops.fold((steps,), [zero, zero], widen))
        from_end, stop = unpack(group.all_reduce(found, Scalar.maximum, group.threads))
        first = (count - from_end).minimum(stop)
        return loops.index(first), loops.index(stop - first)

    def _step(self, first_key: Dim, rows: list[Running]) -> list[Running]:
        """Values are copied while the scores are computed, and the next keys while they are used."""
        larger = self.arithmetic.larger
        values = self._load(self.v, 0, first_key)
        self._synchronise()
        end_values = self.v.store(values, 0)
        scores = self.scores.accumulate(self.q.tile, self.k.tile, 0, self.scores.zeros())
        weights: Accumulators = []
        for number, logits in enumerate(self._logits(scores, first_key)):
            peak = self._across_row(reduce(larger, logits, rows[number].peak), larger)
            rows[number], found = rows[number].raised(peak, self.arithmetic, logits)
            weights.append(found)
        if self.weights:
            self._store(weights, self.weights)
        end_values()

        keys = self._load(self.k, first_key + self.config.keys, 0)
        self._synchronise()
        end_keys = self.k.store(keys, 0)
        sums = self.output.accumulate(
            self.weights or weights, self.v.tile, 0, [row.sums for row in rows]
        )
        end_keys()
        return [replace(row, sums=each) for row, each in zip(rows, sums, strict=True)]

    def _logits(self, scores: Accumulators, first_key: Dim) -> Accumulators:
        """What the ops before the softmax make of the scores; -inf past the last key."""
        group, found = self.group, self.found
        width = common_factor(self.keys, self.scores.widths[1])
        starts = [first_key + column for column in self.scores.columns[::width]]
        keys = [group.clamp(start // width, self.keys // width) * width for start in starts]
        inside = [group.loops.less(start, self.keys) for start in starts]
        lowest = scalar.constant(-math.inf, self.dtype)

        def vector(query: Dim, number: int, elements: list[Scalar]) -> list[Scalar]:
            with group.loops.vector(keys[number], width, self.keys) as key:
                group.elements.pin(found.scores.result, pack(elements[number * width :][:width]))
                logits = group.elements.number(found.logits, self._index(query, key), self.dtype)
                return unpack(group.loops.spread(pick(inside[number], logits, lowest)))

        queries = (group.clamp(self.top + row, self.shape[-2]) for row in self.scores.rows)
        return [
            [logit for number in range(len(starts)) for logit in vector(query, number, elements)]
            for query, elements in zip(queries, scores, strict=True)
        ]

    def _store(self, weights: Accumulators, tile: SharedTile) -> None:
        """In vectors along the axis that is contiguous in the tile."""
        mma = self.scores
        down, across = (1, mma.widths[1]) if tile.along_k else (mma.widths[0], 1)
        for i in range(0, len(mma.rows), down):
            for j in range(0, len(mma.columns), across):
                part = pack([x for row in weights[i : i + down] for x in row[j : j + across]])
                tile.store(0, mma.rows[i], mma.columns[j], part, along_k=tile.along_k)

    def _across_row(self, element: Scalar, combine: Callable[[Scalar, Scalar], Scalar]) -> Scalar:
        return self.group.all_reduce(element, combine, self.scores.threads_per_row)

    def _load(self, loader: TileLoader, outer: Dim, k: Dim) -> list[Scalar]:
        return loader.load(self.batch, loader.lines(outer), k)

    def _synchronise(self) -> None:
        self.output.commit_copies()
        self.output.wait_for_copies(0)
        self.group.barrier()

    def _index(self, row: Dim, column: Dim) -> Index:
        return (*delinearize(self.batch, self.shape[:-2]), row, column)

    def _loader(self, op: Structured, side: int, outer: int, depth: int) -> TileLoader:
        """For the left (0) or right (1) operand of one of the two products."""

        def index(batch: Dim, position: Dim, k: Dim) -> Index:
            place = (0, position) if side else (position, 0)
            return op.input_index(side, (*delinearize(batch, self.shape[:-2]), *place, k))

        shape = (dims.product(self.shape[:-2]), op.result.shape[side - 2], op.reduced[0])
        is_first = op is self.found.scores
        operand = MatrixOperand.probed(
            self.group, op.inputs[side], index, shape, usually_along_k=is_first
        )
        layout = Layout(side == 0, operand.along_k, operand.in_panels)
        return TileLoader(operand, self.scores.tile(outer, depth, 1, layout))
