"""Attention in one kernel. The scores never leave the block: the softmax is taken tile by tile,
and what is already summed is rescaled whenever a row's largest logit grows."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.kernel import scalar
from hexir.kernel.function import Attention, Structured
from hexir.kernel.loops import Condition, Index, delinearize
from hexir.kernel.math import exp_of_nonpositive
from hexir.kernel.scalar import Scalar
from hexir.targets.gpu.elementwise import elementwise
from hexir.targets.gpu.lanes import pack, run_length, unpack
from hexir.targets.gpu.matmul import finish
from hexir.targets.gpu.multiplier import WARP, Multiplier, Sums, flat
from hexir.targets.gpu.tiles import Copier, Operand
from hexir.targets.gpu.workgroup import Workgroup

# A block's queries and the keys of one step, from the best reuse down.
_TILES = ((64, 64), (64, 32), (32, 32), (32, 16), (16, 32), (16, 16), (8, 8))
_TILE_PADDING = 4
# Bounds the registers that hold a tile of keys or values on its way to shared memory.
_MOST_COPIED_BYTES = 128


@dataclass(frozen=True)
class _Plan:
    kind: type[Multiplier]
    queries: int
    keys: int
    depth: int
    """The size of a query, rounded up."""
    columns: int
    """The size of a value, rounded up."""

    @property
    def warps(self) -> int:
        """Each has whole rows, so that a row's statistics take only shuffles."""
        fewest_rows = (
            WARP // Multiplier.sharing_a_row if self.kind is Multiplier else self.kind.granule
        )
        return min(self.queries // fewest_rows, 4)


def attention(group: Workgroup) -> None:
    found = group.kernel.attention
    assert found is not None
    plan = _choose_plan(group, found)
    if plan is None:
        elementwise(group)
        return
    *batch_shape, queries, _ = found.output.result.shape
    grid = (dims.product(batch_shape), dims.ceildiv(queries, plan.queries))
    with group.run(grid, plan.warps * WARP) as (batch, block):
        _Block(group, found, plan, batch, block * plan.queries).run()


def _choose_plan(group: Workgroup, found: Attention) -> _Plan | None:
    """The largest tiles that fit, unless they would leave processors idle."""
    *batch, queries, columns = map(group.estimate, found.output.result.shape)
    depth, target = group.estimate(found.scores.reduced[0]), group.target
    dtype = found.scores.inputs[0].dtype
    kind = (found.output.inputs[1].dtype == dtype and target.matrix_unit(dtype)) or Multiplier
    itemsize = kind.tile_dtype(found.scores.result.dtype).itemsize
    depth, columns = (math.ceil(n / kind.granule) * kind.granule for n in (depth, columns))

    def fits(plan: _Plan) -> bool:
        rows, keys = plan.queries + _TILE_PADDING, plan.keys + _TILE_PADDING
        shared = (rows + keys) * depth + plan.keys * (columns + _TILE_PADDING + rows)
        return plan.keys >= kind.granule and shared * itemsize <= target.max_shared_bytes - 1024

    def is_good(plan: _Plan) -> bool:
        blocks = math.prod(batch) * math.ceil(queries / plan.queries)
        copied = plan.keys * max(depth, columns) * itemsize / (plan.warps * WARP)
        is_full = blocks >= target.processors and plan.queries < 2 * queries
        return copied <= _MOST_COPIED_BYTES and (is_full or plan.queries <= 16)

    plans = list(filter(fits, (_Plan(kind, *tile, depth, columns) for tile in _TILES)))
    return next(filter(is_good, plans), plans[-1] if plans else None)


class _Block:
    """One tile of queries, against all keys."""

    def __init__(
        self, group: Workgroup, found: Attention, plan: _Plan, batch: Dim, top: Dim
    ) -> None:
        self.group, self.found, self.plan, self.batch, self.top = group, found, plan, batch, top
        self.shape = found.output.result.shape
        self.keys = found.logits.shape[-1]
        self.dtype, warps = found.scores.result.dtype, (plan.warps, 1)
        self.scores = plan.kind(group, self.dtype, (plan.queries, plan.keys), warps)
        self.output = plan.kind(group, self.dtype, (plan.queries, plan.columns), warps)
        self.q = self._copier(found.scores, 0, plan.queries, plan.depth)
        self.k = self._copier(found.scores, 1, plan.keys, plan.depth)
        self.v = self._copier(found.output, 1, plan.columns, plan.keys)
        self.shares = self.output.tile(plan.queries, plan.keys, 1, along_k=True)

    def run(self) -> None:
        loops, count = self.group.loops, len(self.output.rows)
        self.q.store(self._load(self.q, self.top, 0), 0)()
        with loops.when(loops.less(0, self.keys)):
            self.k.store(self._load(self.k, 0, 0), 0)()
        lowest, zero = (scalar.constant(number, self.dtype) for number in (-math.inf, 0))
        initial = [lowest] * count + [zero] * count + flat(self.output.zeros())
        final = loops.fold((dims.ceildiv(self.keys, self.plan.keys),), initial, self._step)
        self.output.commit_copies()
        self.output.wait_for_copies(0)
        pairs = zip(final[count : 2 * count], self.output.grouped(final[2 * count :]), strict=True)
        sums = [self._normalised(total, row) for total, row in pairs]
        finish(self.output, sums, (self.top, 0), self.shape[-2:], self._index)

    def _step(self, step: Index, carried: list[Scalar]) -> list[Scalar]:
        """Values are copied while the scores are computed, and the next keys while they are used."""
        count, first_key = len(self.output.rows), step[0] * self.plan.keys
        peaks, totals = carried[:count], carried[count : 2 * count]
        sums = self.output.grouped(carried[2 * count :])

        values = self._load(self.v, 0, first_key)
        self._synchronise()
        end_values = self.v.store(values, 0)
        scores = self.scores.accumulate(self.q.tile, self.k.tile, 0, self.scores.zeros())
        shares: Sums = []
        for row, logits in enumerate(self._logits(scores, first_key)):
            peak = self._across_row(reduce(_larger, logits, peaks[row]), _larger)
            # While all logits are -inf, any finite shift gives the shares 0.
            shift = peak.equals(-math.inf).select(0, peak)
            rescale = exp_of_nonpositive(peaks[row] - shift)
            shares.append([exp_of_nonpositive(logit - shift) for logit in logits])
            peaks[row], totals[row] = peak, reduce(operator.add, shares[row], totals[row] * rescale)
            sums[row] = [element * rescale for element in sums[row]]
        self._store(shares)
        end_values()

        keys = self._load(self.k, first_key + self.plan.keys, 0)
        self._synchronise()
        end_keys = self.k.store(keys, 0)
        sums = self.output.accumulate(self.shares, self.v.tile, 0, sums)
        end_keys()
        return peaks + totals + flat(sums)

    def _logits(self, scores: Sums, first_key: Dim) -> Sums:
        """What the ops before the softmax make of the scores; -inf past the last key."""
        group, found = self.group, self.found
        width = run_length(self.keys, self.scores.runs[1])
        starts = [first_key + column for column in self.scores.columns[::width]]
        keys = [group.clamp(start // width, self.keys // width) * width for start in starts]
        inside = [group.loops.less(start, self.keys) for start in starts]
        lowest = scalar.constant(-math.inf, self.dtype)

        def run(query: Dim, number: int, elements: list[Scalar]) -> list[Scalar]:
            with group.loops.vector(keys[number], width, self.keys) as key:
                group.elements.pin(found.scores.result, pack(elements[number * width :][:width]))
                logits = group.elements.number(found.logits, self._index(query, key), self.dtype)
                return unpack(group.loops.spread(_pick(inside[number], logits, lowest)))

        queries = (group.clamp(self.top + row, self.shape[-2]) for row in self.scores.rows)
        return [
            [logit for number in range(len(starts)) for logit in run(query, number, elements)]
            for query, elements in zip(queries, scores, strict=True)
        ]

    def _store(self, shares: Sums) -> None:
        """In runs along the axis that is contiguous in the tile."""
        layout, along_k = self.scores, self.shares.along_k
        down, across = (1, layout.runs[1]) if along_k else (layout.runs[0], 1)
        for i in range(0, len(layout.rows), down):
            for j in range(0, len(layout.columns), across):
                run = pack([x for row in shares[i : i + down] for x in row[j : j + across]])
                self.shares.store(
                    0, layout.rows[i], layout.columns[j], layout.operand(run), along_k=along_k
                )

    def _normalised(self, partial_total: Scalar, sums: list[Scalar]) -> list[Scalar]:
        total = self._across_row(partial_total, operator.add)
        scale = 1 / total
        counts = total > 0 if self.found.nan_to_zero else self.group.loops.less(0, self.keys)
        zero = scalar.constant(0, self.dtype)
        return [_pick(counts, element * scale, zero) for element in sums]

    def _across_row(self, element: Scalar, combine: Callable[[Scalar, Scalar], Scalar]) -> Scalar:
        return self.group.all_reduce(element, combine, self.scores.sharing_a_row)

    def _load(self, copier: Copier, outer: Dim, k: Dim) -> list[Scalar]:
        return copier.load(self.batch, copier.lines(outer), k)

    def _synchronise(self) -> None:
        self.output.commit_copies()
        self.output.wait_for_copies(0)
        self.group.barrier()

    def _index(self, row: Dim, column: Dim) -> Index:
        return (*delinearize(self.batch, self.shape[:-2]), row, column)

    def _copier(self, op: Structured, side: int, outer: int, depth: int) -> Copier:
        """For the left (0) or right (1) operand of one of the two products."""

        def index(batch: Dim, position: Dim, k: Dim) -> Index:
            place = (0, position) if side else (position, 0)
            return op.input_index(side, (*delinearize(batch, self.shape[:-2]), *place, k))

        shape = (dims.product(self.shape[:-2]), op.result.shape[side - 2], op.reduced[0])
        is_first = op is self.found.scores
        operand = Operand.probed(
            self.group, op.inputs[side], index, shape, usually_along_k=is_first
        )
        return Copier(operand, self.scores.tile(outer, depth, 1, along_k=operand.along_k))


def _larger(a: Scalar, b: Scalar) -> Scalar:
    """A NaN may be lost here: its share is NaN all the same."""
    return (a > b).select(a, b)


def _pick(condition: Condition, if_true: Scalar, if_false: Scalar) -> Scalar:
    if isinstance(condition, bool):
        return if_true if condition else if_false
    return condition.select(if_true, if_false)
