"""Attention for a few queries, as when a token is decoded. Reading the keys and values bounds it.

A few neighbouring threads share each key, and use it for all the query heads that have it. Blocks
split the keys, since there are far fewer heads than processors.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Value
from hexir.dialect.types import F32, HALVES, I32
from hexir.kernel_lang import scalar
from hexir.kernel_lang.heads import Heads
from hexir.kernel_lang.loops import Index
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.online_softmax import Running, flattened
from hexir.targets.gpu.split import Split, possible_parts
from hexir.targets.gpu.vectors import common_factor, pack, pick, unpack, widened
from hexir.targets.gpu.workgroup import Config, Workgroup

_THREADS = 256
_MOST_HEADS = 4
# The results that a thread holds at the end, and the most lanes of a vector on any target.
_HELD = 4
# With no more steps than this, a block is done sooner than several could join their parts.
_STEPS_ALONE = 2


def candidates(group: Workgroup) -> list[Config]:
    heads, chip = Heads(group.elements), group.target.chip
    if not (heads.depth and heads.features and heads.has_contiguous_keys()):
        return []
    widest = max((group.widest(x) for x in _cache(heads)), default=1)
    width = common_factor(math.gcd(heads.depth, heads.features), widest)
    team = 1 << (max(heads.depth, heads.features, _HELD * 2) // width - 1).bit_length()
    threads, shared = min(_THREADS, chip.max_threads), heads.largest_group()
    rows = group.estimate(dims.product(heads.batch_shape) * heads.queries)

    def configure(count: int) -> list[TokenAttentionConfig]:
        config = TokenAttentionConfig(count, width, team, threads, unrolled=4, parts=1)
        sums = threads // max(team, chip.subgroup) * config.holders * _HELD
        words = sums + threads * (_HELD + count + 1)
        if config.holders > threads or words * heads.dtype.itemsize > chip.max_shared_bytes:
            return []
        most = min(group.estimate(heads.keys) // config.span, 2 * chip.processors * count // rows)
        nbytes = config.holders * (_HELD + 2) * heads.dtype.itemsize
        splits = possible_parts(group, rows // count, nbytes, most)
        return [replace(config, parts=parts) for parts in reversed(splits)]

    counts = (n for n in range(_MOST_HEADS, 0, -1) if shared % n == 0 and team <= threads)
    return [config for count in counts for config in configure(count)]


def _cache(heads: Heads) -> list[Value]:
    """The inputs that the keys and the values are read from."""
    with heads.elements.probe() as seen:
        *batch, position = heads.elements.variables((*heads.batch_shape, heads.keys))
        heads.key(tuple(batch), position, 0)
        heads.value(tuple(batch), position, 0)
    return [tensor for tensor, _ in seen.accesses]


@dataclass(frozen=True)
class TokenAttentionConfig:
    heads: int
    """The query heads of one block, which have the same keys and values."""
    width: int
    team: int
    """The threads that share a key, each with one vector of `width` elements."""
    threads: int
    unrolled: int
    """How many keys a team has on their way at once."""
    parts: int

    @property
    def span(self) -> int:
        """The keys in one step of a block."""
        return self.threads // self.team * self.unrolled

    @property
    def holders(self) -> int:
        return self.heads * self.team * self.width // _HELD

    def emit(self, group: Workgroup) -> None:
        heads = Heads(group.elements, self.heads)
        shape = (*heads.batch_shape, heads.queries)
        is_long = heads.keys // (_STEPS_ALONE * self.span + 1)
        slots, held = dims.product(shape), {"holders": self.holders, "count": _HELD + 2}
        split = Split(group, heads.dtype, slots, self.parts, is_wanted=is_long, **held)
        with group.grid((split.parts, slots), self.threads) as (part, slot):
            *batch, query = group.split(slot, shape)
            block = _Block(group, heads, self, tuple(batch), query)
            remaining = dims.maximum(heads.keys - part * self.span, 0)
            steps = dims.ceildiv(remaining, split.parts * self.span)

            def step(index: Index, carried: list[Scalar]) -> list[Scalar]:
                first = (index[0] * split.parts + part) * self.span
                return flattened(block.attend(Running.of(carried, self.heads), first))

            def merge(a: list[Scalar], b: list[Scalar]) -> list[Scalar]:
                first, second = Running.of(a + b, 2)
                return flattened([first.merged(second, block.arithmetic)])

            zeros = widened(scalar.constant(0, heads.dtype), self.width)
            empty = flattened([Running.empty(heads.dtype, [zeros])] * self.heads)
            rows = Running.of(group.loops.fold((steps,), empty, step), self.heads)
            with split.joined(slot, part, flattened([block.combined(rows)]), merge) as joined:
                block.finish(Running.of(joined, 1)[0])


class _Block:
    def __init__(
        self, group: Workgroup, heads: Heads, config: TokenAttentionConfig, batch: Index, query: Dim
    ) -> None:
        self.group, self.heads, self.config = group, heads, config
        self.batch, self.query = batch, query
        is_rounded = any(tensor.dtype in HALVES for tensor in _cache(heads)) and heads.dtype == F32
        self.arithmetic = group.target.fast_arithmetic if is_rounded else group.target.arithmetic
        self.member = group.thread % config.team
        self.rows = [heads.row_index(batch, query * config.heads + n) for n in range(config.heads)]
        self.queries = [self._share(partial(heads.query, row), heads.depth) for row in self.rows]

    def attend(self, rows: list[Running], first: Dim) -> list[Running]:
        """Each team takes in `unrolled` more keys."""
        group, heads, config = self.group, self.heads, self.config
        teams = config.threads // config.team
        wanted = [first + n * teams + group.thread // config.team for n in range(config.unrolled)]
        positions = [group.clamp(position, heads.keys) for position in wanted]
        keys = [self._share(partial(heads.key, self.batch, x), heads.depth) for x in positions]
        values = [
            self._share(partial(heads.value, self.batch, x), heads.features) for x in positions
        ]
        inside = [group.loops.less(position, heads.keys) for position in wanted]
        lowest, results = scalar.constant(-math.inf, heads.dtype), []
        for row, index, query in zip(rows, self.rows, self.queries, strict=True):
            dots = pack([self._dot(query, key) for key in keys])
            scores = unpack(group.all_reduce(dots, Scalar.__add__, config.team))
            found = (
                self._logit(score, (*index, x)) for score, x in zip(scores, positions, strict=True)
            )
            logits = [pick(flag, logit, lowest) for flag, logit in zip(inside, found, strict=True)]
            peak = reduce(self.arithmetic.larger, logits, row.peak)
            row, weights = row.raised(peak, self.arithmetic, logits)
            (total,) = row.sums
            for weight, value in zip(weights, values, strict=True):
                total = scalar.fma(value, weight, total)
            results.append(replace(row, sums=[total]))
        return results

    def combined(self, rows: list[Running]) -> Running:
        """Merges what the teams found, and gives each holder its results of one head."""
        group, config = self.group, self.config

        def across_teams(values: list[Scalar], combine: Callable[..., Scalar]) -> list[Scalar]:
            teams = config.threads // config.team
            return unpack(group.all_reduce(pack(values), combine, teams, config.team))

        peaks = across_teams([row.peak for row in rows], self.arithmetic.larger)
        rows = [row.raised(peak, self.arithmetic)[0] for row, peak in zip(rows, peaks, strict=True)]
        totals = across_teams([row.total for row in rows], Scalar.__add__)
        holder = group.clamp(group.thread, config.holders)
        sums = group.column_sums([row.sums[0] for row in rows], config.team)(holder * _HELD, _HELD)
        head = group.loops.number(holder * config.heads // config.holders, I32)
        peak, total = peaks[0], totals[0]
        for n in range(1, config.heads):
            is_own = head.equals(n)
            peak, total = is_own.select(peaks[n], peak), is_own.select(totals[n], total)
        return Running(peak, total, unpack(sums))

    def finish(self, row: Running) -> None:
        group, heads, config = self.group, self.heads, self.config
        results = row.results(group.loops.less(0, heads.keys), nan_to_zero=heads.parts.nan_to_zero)
        each, width = config.holders // config.heads, common_factor(heads.features, _HELD)
        with group.within(group.thread // each, config.heads) as head:
            index = heads.row_index(self.batch, self.query * config.heads + head)
            for first in range(0, _HELD, width):
                with group.within(
                    group.thread % each * _HELD + first, heads.features, width
                ) as feature:
                    group.elements.finish((*index, feature), pack(results[first : first + width]))

    def _share(self, read: Callable[[Dim], Scalar], size: int) -> Scalar:
        """This thread's vector of a query, a key or a value. Spare threads repeat the last."""
        width, loops = self.config.width, self.group.loops
        with loops.vector(self.group.clamp(self.member, size // width) * width, width, size) as k:
            return loops.spread(read(k))

    def _dot(self, query: Scalar, key: Scalar) -> Scalar:
        total = zero = scalar.constant(0, query.dtype)
        for a, b in zip(unpack(query), unpack(key), strict=True):
            total = scalar.fma(a, b, total)
        return pick(
            self.group.loops.less(self.member, self.heads.depth // self.config.width), total, zero
        )

    def _logit(self, score: Scalar, index: Index) -> Scalar:
        with self.group.loops.scope():
            self.group.elements.pin(self.heads.parts.scores.result, score)
            return self.group.elements.number(self.heads.parts.logits, index, self.heads.dtype)
