"""A few queries: keys and values are read once, where they lie, with vectors along their elements.

There are too few heads to keep the threads busy, so the keys are cut into parts. The cut depends
only on the sizes, and whichever task ends last merges the parts in their order. So the bits do not
depend on the threads.
"""

from __future__ import annotations

from dataclasses import dataclass

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.types import I32
from hexir.hardware import CACHE_LINE
from hexir.kernel_lang import scalar
from hexir.kernel_lang.loops import Index, both, delinearize
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.cpu.attention.heads import Heads
from hexir.targets.cpu.attention.masks import visible_keys
from hexir.targets.cpu.attention.softmax import OnlineSoftmax
from hexir.targets.cpu.frame import Frame, Span
from hexir.targets.cpu.lanes import add_neighbours
from hexir.targets.cpu.packing import PackedRows

_LARGEST_GROUP = 8
# The keys are cut until there are this many tasks, which is two each for a large machine.
_MOST_TASKS = 256
_COUNTER_STRIDE = CACHE_LINE // I32.itemsize


@dataclass(frozen=True)
class StreamedConfig:
    group: int
    """The query heads that use a key while it is in registers."""
    sums: int
    """Vectors of sums for each of them: one for each key, and later along a value."""
    keys: int
    """In a block, which is also the smallest part."""

    def emit(self, frame: Frame) -> None:
        _StreamedLoops(Heads(frame, self.group), self).build()


def streamed_config(heads: Heads, shared: int, keys: int) -> StreamedConfig:
    """As many sums as fit the registers, beside one operand for each and one for the query."""
    group = max(size for size in range(1, _LARGEST_GROUP + 1) if shared % size == 0)
    room = min((heads.frame.cpu.registers - 1) // (group + 1), heads.frame.lanes(heads.dtype))
    return StreamedConfig(group, max(count for count in (1, 2, 4) if count <= room), keys)


class _StreamedLoops:
    def __init__(self, heads: Heads, config: StreamedConfig) -> None:
        frame, group = heads.frame, config.group
        self.heads, self.config, self.frame, self.loops = heads, config, frame, frame.loops
        self.width = width = frame.lanes(heads.dtype)
        self.columns = -(-heads.features // width) * width
        self.zeros = scalar.constant(0, heads.dtype).broadcast(width)
        self.q = PackedRows(frame, group, heads.depth, heads.dtype)
        self.products = PackedRows(frame, group, config.keys // config.sums * width, heads.dtype)
        """For each `sums` keys, a vector whose lanes still have to be added up."""
        self.softmax = OnlineSoftmax(heads, group, group, config.keys, self.columns, width)

    def build(self) -> None:
        frame, loops, heads, size = self.frame, self.loops, self.heads, self.config.keys
        shape = (*heads.batch_shape, heads.queries)
        items, blocks = dims.product(shape), frame.at_least_one(dims.ceildiv(heads.keys, size))
        parts: Dim = 1
        if not dims.at_most(heads.keys, size) and not dims.at_most(_MOST_TASKS, items):
            parts = frame.at_least_one(
                dims.minimum(blocks, _MOST_TASKS // frame.at_least_one(items))
            )
        merger = None if parts == 1 else _Merger(self.softmax, items, parts)

        with frame.parallel(items * parts, heads.work) as task:
            item, part = loops.let(task // parts, items), loops.let(task % parts, parts)
            *batch, query = map(loops.let, delinearize(item, shape), shape)
            start, stop = (loops.let(n * blocks // parts) * size for n in (part, part + 1))
            keys = Span(start, loops.let(dims.minimum(stop, heads.keys) - start))
            self._attend(tuple(batch), query * heads.group, keys)
            with loops.when(loops.less(merger.arrive(item, part), 1) if merger else True):
                self.softmax.finish(tuple(batch), query * heads.group, heads.group)

    def _attend(self, batch: Index, top: Dim, keys: Span) -> None:
        loops, heads, size, group = self.loops, self.heads, self.config.keys, self.config.group

        def query(row: Dim, k: Dim) -> Scalar:
            return heads.query(heads.row_index(batch, top + row), k)

        self.q.fill(query, group, Span(0, heads.depth), heads.depth, self.width)
        self.softmax.reset(group)
        keys = visible_keys(heads, batch, Span(top, group), keys, self.width)
        with loops.loop(dims.ceildiv(keys.length, size)) as number:
            length = loops.let(dims.minimum(size, keys.length - number * size))
            block = Span(keys.start + number * size, length)
            self._multiply(batch, block)
            self._add_up(block)
            self.softmax.weigh(batch, top, Span(0, group), block.start, block)
            for column in range(0, self.columns, self.config.sums * self.width):
                self._accumulate(batch, block, column)

    def _multiply(self, batch: Index, keys: Span) -> None:
        heads, group, count = self.heads, self.config.group, self.config.sums
        with self.loops.loop(dims.ceildiv(keys.length, count)) as number:
            positions = [heads.clamped(keys.start + number * count + n) for n in range(count)]
            for position in positions:
                heads.prefetch(heads.value, heads.features, batch, position)

            def step(k: Dim, sums: list[Scalar]) -> list[Scalar]:
                right = [self.loops.spread(heads.key(batch, at, k)) for at in positions]
                left = [self.q.load(row, k) for row in range(group)]
                return _outer_product(left, right, sums)

            zeros = [self.zeros] * (group * count)
            sums = self.frame.sweep_with(Span(0, heads.depth), heads.depth, self.width, zeros, step)
            for row in range(group):
                place = row * self.products.stride + number * self.width
                total = add_neighbours(sums[row * count : (row + 1) * count], 1)
                self.products.buffer.store_vector(place, total)

    def _add_up(self, keys: Span) -> None:
        """Completes the scores, with a lane for each key."""
        width, scores, count = self.width, self.softmax.weights, self.width // self.config.sums
        with self.loops.nest((self.config.group, dims.ceildiv(keys.length, width))) as (row, n):
            first = row * self.products.stride + n * count * width
            parts = [
                self.products.buffer.load_vector(first + i * width, width) for i in range(count)
            ]
            total = add_neighbours(parts, self.config.sums)
            scores.buffer.store_vector(row * scores.stride + n * width, total)

    def _accumulate(self, batch: Index, keys: Span, first: int) -> None:
        """Sums the values' features from `first`, as many as the registers hold."""
        loops, heads, width, group = self.loops, self.heads, self.width, self.config.group
        columns = range(first, self.columns, width)[: self.config.sums]

        def features(position: Dim, column: int) -> Scalar:
            with loops.vector(
                column, width, heads.features, min(width, heads.features - column)
            ) as at:
                return loops.spread(heads.value(batch, position, at))

        def step(number: Index, sums: list[Scalar]) -> list[Scalar]:
            position = loops.let(keys.start + number[0], heads.keys)
            if first == 0:
                heads.prefetch(
                    heads.key, heads.depth, batch, heads.clamped(position + self.config.keys)
                )
            left = [self.softmax.weights.load(row, number[0]) for row in range(group)]
            return _outer_product(left, [features(position, column) for column in columns], sums)

        places = [(row, column) for row in range(group) for column in columns]
        sums = loops.fold((keys.length,), [self.zeros] * len(places), step)
        for (row, column), total in zip(places, sums, strict=True):
            self.softmax.add(row, row, column, total)


def _outer_product(left: list[Scalar], right: list[Scalar], sums: list[Scalar]) -> list[Scalar]:
    pairs = ((a, b) for a in left for b in right)
    return [scalar.fma(a, b, total) for (a, b), total in zip(pairs, sums, strict=True)]


class _Merger:
    """Brings together the `parts` of each of `items` softmaxes, which different threads compute."""

    def __init__(self, softmax: OnlineSoftmax, items: Dim, parts: Dim) -> None:
        frame, loops = softmax.frame, softmax.loops
        self.softmax, self.parts, self.rows = softmax, parts, softmax.heads.group
        self.size = self.rows * softmax.stride
        self.states = frame.shared_scratch(_MOST_TASKS * self.size, softmax.heads.dtype)
        self.missing = frame.shared_scratch(_MOST_TASKS * _COUNTER_STRIDE, I32)
        with loops.when(both(frame.is_counting(), loops.less(1, parts))), loops.loop(items) as item:
            self.missing.store(item * _COUNTER_STRIDE, loops.number(parts, I32))

    def arrive(self, item: Dim, part: Dim) -> Dim:
        """How many parts are still missing. At 0, the softmax holds them all."""
        loops, first = self.softmax.loops, item * self.parts * self.size

        def among_others() -> list[Scalar]:
            self.softmax.save(self.rows, self.states, first + part * self.size)
            missing = self.missing.add_atomically(item * _COUNTER_STRIDE, -1) - 1
            with loops.when(missing.equals(0)):
                self.softmax.merge(self.rows, self.states, first, self.parts)
            return [missing]

        is_cut = loops.less(1, self.parts)
        return loops.index(
            loops.choose(is_cut, [I32], among_others, lambda: [scalar.constant(0, I32)])[0]
        )
