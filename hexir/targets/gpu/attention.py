"""Flash attention, in one kernel. The scores never leave the block: the softmax is online, so
what is already summed is rescaled whenever a row's largest logit grows."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.kernel_lang import scalar
from hexir.kernel_lang.function import Attention, Structured
from hexir.kernel_lang.loops import Condition, Index, delinearize
from hexir.kernel_lang.math import exp_of_nonpositive
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu import elementwise
from hexir.targets.gpu.mma import WARP, Accumulators, Mma, MmaForType, flat
from hexir.targets.gpu.tiles import MatrixOperand, TileLoader
from hexir.targets.gpu.vectors import common_factor, pack, unpack
from hexir.targets.gpu.workgroup import Config, Workgroup

# A block's queries and the keys of one step, from the best reuse down.
_TILES = ((64, 64), (64, 32), (32, 32), (32, 16), (16, 32), (16, 16), (8, 8))
_TILE_PADDING = 4
# Bounds the registers that hold a tile of keys or values on its way to shared memory.
_MOST_COPIED_BYTES = 128


def candidates(group: Workgroup, found: Attention, mma_for: MmaForType) -> list[Config]:
    """The largest tiles that fit come first, unless they would leave processors idle."""
    *batch, queries, columns = map(group.estimate, found.output.result.shape)
    depth, chip = group.estimate(found.scores.reduced[0]), group.target.chip
    dtype = found.scores.inputs[0].dtype
    mma = mma_for(dtype) if found.output.inputs[1].dtype == dtype else Mma
    itemsize = mma.tile_dtype(found.scores.result.dtype).itemsize
    depth, columns = (math.ceil(n / mma.multiple) * mma.multiple for n in (depth, columns))
    rows_per_warp = WARP // Mma.threads_per_row if mma is Mma else mma.multiple

    def fits(config: AttentionConfig) -> bool:
        padding = mma.is_padded * _TILE_PADDING
        rows, keys = config.queries + padding, config.keys + padding
        shared = (rows + keys) * depth + config.keys * (columns + padding + rows)
        return config.keys >= mma.multiple and shared * itemsize <= chip.max_shared_bytes - 1024

    def is_good(config: AttentionConfig) -> bool:
        blocks = math.prod(batch) * math.ceil(queries / config.queries)
        copied = config.keys * max(depth, columns) * itemsize / (config.warps * WARP)
        is_full = blocks >= chip.processors and config.queries < 2 * queries
        return copied <= _MOST_COPIED_BYTES and (is_full or config.queries <= 16)

    tilings = (
        AttentionConfig(mma, rows, keys, depth, columns, warps=min(rows // rows_per_warp, 4))
        for rows, keys in _TILES
    )
    legal = list(filter(fits, tilings))
    others = (config for config in reversed(legal) if not is_good(config))
    return [*filter(is_good, legal), *others, *elementwise.candidates(group)]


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
        grid = (dims.product(batch_shape), dims.ceildiv(queries, self.queries))
        with group.grid(grid, self.warps * WARP) as (batch, block):
            _QueryTile(group, found, self, batch, block * self.queries).emit()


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
        self.probabilities = self.output.tile(config.queries, config.keys, 1, along_k=True)

    def emit(self) -> None:
        loops, count = self.group.loops, len(self.output.rows)
        self.q.store(self._load(self.q, self.top, 0), 0)()
        with loops.when(loops.less(0, self.keys)):
            self.k.store(self._load(self.k, 0, 0), 0)()
        lowest, zero = (scalar.constant(number, self.dtype) for number in (-math.inf, 0))
        initial = [lowest] * count + [zero] * count + flat(self.output.zeros())
        final = loops.fold((dims.ceildiv(self.keys, self.config.keys),), initial, self._step)
        self.output.commit_copies()
        self.output.wait_for_copies(0)
        pairs = zip(final[count : 2 * count], self.output.grouped(final[2 * count :]), strict=True)
        sums = [self._normalised(total, row) for total, row in pairs]
        self.output.epilogue(sums, (self.top, 0), self.shape[-2:], self._index)

    def _step(self, step: Index, carried: list[Scalar]) -> list[Scalar]:
        """Values are copied while the scores are computed, and the next keys while they are used."""
        count, first_key = len(self.output.rows), step[0] * self.config.keys
        maxima, totals = carried[:count], carried[count : 2 * count]
        sums = self.output.grouped(carried[2 * count :])

        values = self._load(self.v, 0, first_key)
        self._synchronise()
        end_values = self.v.store(values, 0)
        scores = self.scores.accumulate(self.q.tile, self.k.tile, 0, self.scores.zeros())
        probabilities: Accumulators = []
        for row, logits in enumerate(self._logits(scores, first_key)):
            maximum = self._across_row(reduce(_larger, logits, maxima[row]), _larger)
            # While all logits are -inf, any finite shift gives the probabilities 0.
            shift = maximum.equals(-math.inf).select(0, maximum)
            rescale = exp_of_nonpositive(maxima[row] - shift)
            probabilities.append([exp_of_nonpositive(logit - shift) for logit in logits])
            maxima[row] = maximum
            totals[row] = reduce(operator.add, probabilities[row], totals[row] * rescale)
            sums[row] = [element * rescale for element in sums[row]]
        self._store(probabilities)
        end_values()

        keys = self._load(self.k, first_key + self.config.keys, 0)
        self._synchronise()
        end_keys = self.k.store(keys, 0)
        sums = self.output.accumulate(self.probabilities, self.v.tile, 0, sums)
        end_keys()
        return maxima + totals + flat(sums)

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
                return unpack(group.loops.spread(_pick(inside[number], logits, lowest)))

        queries = (group.clamp(self.top + row, self.shape[-2]) for row in self.scores.rows)
        return [
            [logit for number in range(len(starts)) for logit in vector(query, number, elements)]
            for query, elements in zip(queries, scores, strict=True)
        ]

    def _store(self, probabilities: Accumulators) -> None:
        """In vectors along the axis that is contiguous in the tile."""
        mma, tile = self.scores, self.probabilities
        down, across = (1, mma.widths[1]) if tile.along_k else (mma.widths[0], 1)
        for i in range(0, len(mma.rows), down):
            for j in range(0, len(mma.columns), across):
                part = pack([x for row in probabilities[i : i + down] for x in row[j : j + across]])
                tile.store(0, mma.rows[i], mma.columns[j], mma.operand(part), along_k=tile.along_k)

    def _normalised(self, partial_total: Scalar, sums: list[Scalar]) -> list[Scalar]:
        total = self._across_row(partial_total, operator.add)
        scale = 1 / total
        has_keys = total > 0 if self.found.nan_to_zero else self.group.loops.less(0, self.keys)
        zero = scalar.constant(0, self.dtype)
        return [_pick(has_keys, element * scale, zero) for element in sums]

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
        return TileLoader(operand, self.scores.tile(outer, depth, 1, along_k=operand.along_k))


def _larger(a: Scalar, b: Scalar) -> Scalar:
    """A NaN may be lost here: its probability is NaN all the same."""
    return (a > b).select(a, b)


def _pick(condition: Condition, if_true: Scalar, if_false: Scalar) -> Scalar:
    if isinstance(condition, bool):
        return if_true if condition else if_false
    return condition.select(if_true, if_false)
