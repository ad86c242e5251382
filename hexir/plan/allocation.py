"""Packs buffers into arenas, so that those that are never alive together share memory.

Sizes may be symbolic, so a packing found for typical sizes fixes only which buffer lies above
which. At run time each starts where the highest of those below it ends, which is right for any
sizes. Packing takes about n log n steps.
"""

from __future__ import annotations

import heapq
import math
import operator
from bisect import bisect, bisect_left, bisect_right, insort
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, reduce
from typing import TypeAlias, TypeVar

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.graph import HOST
from hexir.dialect.intervals import SizeRanges
from hexir.dialect.storage import CHANNELS
from hexir.dialect.types import DType
from hexir.plan.flatten import Constant, FlatProgram
from hexir.plan.steps import (
    Buffer,
    Lifetime,
    Scope,
    Statement,
    Step,
    Texture,
    ValueArena,
    find_lifetimes,
)

HOST_ALIGNMENT = 64
GPU_ALIGNMENT = 256

# Taking the largest first compares each buffer with all that live beside it. With more than this
# many alive at once, on average, only the order of definition is tried.
_MOST_ALIVE = 64
# With more texture arenas than this, a texture tries an even sample, to keep the time linear.
_MOST_TRIED = 64

Number = TypeVar("Number")
Lifetimes: TypeAlias = Mapping[Buffer, Lifetime]
"""In the order of definition."""
Sizes: TypeAlias = Mapping[Buffer, int]


@dataclass(eq=False)
class BufferArena:
    """The buffers of one scope on one device."""

    scope: Scope
    device: str
    below: dict[Buffer, list[Buffer]]
    """For each buffer, from the bottom up, those that it rests on."""

    @property
    def sizes(self) -> list[Dim]:
        return [buffer.nbytes for buffer in self.below]

    def nbytes(self, size: Callable[[Dim], int]) -> int:
        total: int = self.stack(size, operator.add, max)[1]
        return total

    def stack(
        self,
        size: Callable[[Dim], Number],
        add: Callable[[Number, Number], Number],
        larger: Callable[[Number, Number], Number],
    ) -> tuple[dict[Buffer, Number], Number]:
        """Each buffer's offset and the arena's size, in numbers or in registers."""
        offsets: dict[Buffer, Number] = {}
        ends: dict[Buffer, Number] = {}

        def highest(buffers: Sequence[Buffer]) -> Number:
            return reduce(larger, [ends[buffer] for buffer in buffers] or [size(0)])

        for buffer, supports in self.below.items():
            offsets[buffer] = highest(supports)
            ends[buffer] = add(offsets[buffer], size(padded(buffer.nbytes, self.device)))
        covered = {buffer for supports in self.below.values() for buffer in supports}
        return offsets, highest([buffer for buffer in self.below if buffer not in covered])


@cache
def padded(nbytes: Dim, device: str) -> Dim:
    alignment = HOST_ALIGNMENT if device == HOST else GPU_ALIGNMENT
    return dims.ceildiv(nbytes, alignment) * alignment


def pack_arenas(lifetimes: Lifetimes, ranges: SizeRanges) -> list[BufferArena]:
    groups: dict[tuple[Scope, str], dict[Buffer, Lifetime]] = {}
    for buffer, lifetime in lifetimes.items():
        if buffer.scope and not buffer.texture:
            groups.setdefault((buffer.scope, buffer.device), {})[buffer] = lifetime
    typical = cache(ranges.typical)
    arenas = []
    for (scope, device), group in groups.items():
        # Never empty, so that any two that are alive together have an order.
        sizes = {buffer: max(typical(padded(buffer.nbytes, device)), 1) for buffer in group}
        arenas.append(BufferArena(scope, device, _pack(sizes, group)))
    return arenas


def _pack(sizes: Sizes, lifetimes: Lifetimes) -> dict[Buffer, list[Buffer]]:
    """For each buffer, from the bottom up, those that it rests on. No size may be 0."""
    # Best fit in program order reuses what was just freed, and is still in cache. Taking the
    # largest first is often tighter.
    packings = [_best_fit(sizes, lifetimes)]
    if neighbours := _interference(lifetimes):
        packings.append(_largest_first(sizes, neighbours))
    offsets = min(packings, key=lambda found: max(found[b] + sizes[b] for b in found))
    skyline = _Skyline()
    return {b: skyline.add(b, lifetimes[b]) for b in sorted(offsets, key=offsets.__getitem__)}


def _best_fit(sizes: Sizes, lifetimes: Lifetimes) -> dict[Buffer, int]:
    offsets: dict[Buffer, int] = {}
    gaps = _FreeList()
    alive: list[tuple[int, int, int]] = []
    for buffer, lifetime in lifetimes.items():
        while alive and alive[0][0] < lifetime.first:
            gaps.free(*heapq.heappop(alive)[1:])
        start = offsets[buffer] = gaps.take(sizes[buffer])
        heapq.heappush(alive, (lifetime.last, start, start + sizes[buffer]))
    return offsets


class _FreeList:
    """The free ranges of an arena that may grow. A block takes the smallest that fits it."""

    def __init__(self) -> None:
        self._top = 0
        self._by_size: list[tuple[int, int]] = []
        self._end_of: dict[int, int] = {}
        self._start_of: dict[int, int] = {}

    def take(self, size: int) -> int:
        position = bisect_left(self._by_size, (size, 0))
        if position == len(self._by_size):
            self._top += size
            return self._top - size
        length, start = self._by_size[position]
        self._remove(start, start + length)
        if length > size:
            self.free(start + size, start + length)
        return start

    def free(self, start: int, end: int) -> None:
        if start in self._start_of:
            start, _ = self._remove(self._start_of[start], start)
        if end in self._end_of:
            _, end = self._remove(end, self._end_of[end])
        if end == self._top:
            self._top = start
        else:
            self._end_of[start], self._start_of[end] = end, start
            insort(self._by_size, (end - start, start))

    def _remove(self, start: int, end: int) -> tuple[int, int]:
        del self._end_of[start], self._start_of[end]
        del self._by_size[bisect_left(self._by_size, (end - start, start))]
        return start, end


def _interference(lifetimes: Lifetimes) -> dict[Buffer, list[Buffer]] | None:
    """For each buffer, those that are alive at some time when it is; None if they are too many."""
    neighbours: dict[Buffer, list[Buffer]] = {}
    alive: list[Buffer] = []
    pairs = 0
    for buffer, lifetime in lifetimes.items():
        alive = [other for other in alive if lifetimes[other].last >= lifetime.first]
        pairs += len(alive)
        if pairs > _MOST_ALIVE * len(lifetimes):
            return None
        neighbours[buffer] = list(alive)
        for other in alive:
            neighbours[other].append(buffer)
        alive.append(buffer)
    return neighbours


def _largest_first(sizes: Sizes, neighbours: Mapping[Buffer, list[Buffer]]) -> dict[Buffer, int]:
    """Each takes the lowest place where it fits."""
    offsets: dict[Buffer, int] = {}
    for buffer in sorted(sizes, key=lambda buffer: -sizes[buffer]):
        offset = 0
        for start, size in sorted(
            (offsets[r], sizes[r]) for r in neighbours[buffer] if r in offsets
        ):
            if offset + sizes[buffer] <= start:
                break
            offset = max(offset, start + size)
        offsets[buffer] = offset
    return offsets


class _Skyline:
    """The buffer on top at each time, as they are stacked from the bottom up."""

    def __init__(self) -> None:
        # Stretch n lasts from starts[n] until the next begins.
        self._starts: list[float] = [-math.inf, math.inf]
        self._tops: list[tuple[Buffer, Lifetime] | None] = [None, None]

    def add(self, buffer: Buffer, lifetime: Lifetime) -> list[Buffer]:
        """Gives the buffers that it rests on. A partly covered one is implied by its cover."""
        first, end = lifetime.first, lifetime.last + 1
        low, high = self._cut(first), self._cut(end)
        supports = [
            top[0]
            for n in range(low, high)
            if (top := self._tops[n])
            and self._starts[n] == max(top[1].first, first)
            and self._starts[n + 1] == min(top[1].last + 1, end)
        ]
        self._starts[low:high], self._tops[low:high] = [first], [(buffer, lifetime)]
        return supports

    def _cut(self, time: int) -> int:
        """The stretch that starts at this time, which may have to be split from another."""
        n = bisect_right(self._starts, time)
        if self._starts[n - 1] == time:
            return n - 1
        self._starts.insert(n, time)
        self._tops.insert(n, self._tops[n - 1])
        return n


@dataclass(eq=False)
class TextureArena:
    """A 2D allocation, as wide as its widest texture and as high as its highest."""

    device: str
    dtype: DType
    textures: dict[Buffer, Texture]

    @property
    def sizes(self) -> list[Dim]:
        return [side for t in self.textures.values() for side in (t.width, t.height)]

    def nbytes(self, size: Callable[[Dim], int]) -> int:
        sides = [(size(t.width), size(t.height)) for t in self.textures.values()]
        width, height = map(max, zip(*sides, strict=True))
        return int(width * height) * CHANNELS * self.dtype.itemsize


def pack_textures(lifetimes: Lifetimes, ranges: SizeRanges) -> list[TextureArena]:
    """Largest first, each joins the arena that grows least, unless a new one is smaller."""
    typical = cache(ranges.typical)
    textures = {buffer: buffer.texture for buffer in lifetimes if buffer.texture}
    sides = {buffer: (typical(t.width), typical(t.height)) for buffer, t in textures.items()}
    bins: dict[tuple[str, DType], list[_TextureBin]] = {}
    texture_arenas: list[TextureArena] = []
    for turn, buffer in enumerate(sorted(textures, key=lambda buffer: -math.prod(sides[buffer]))):
        texture, lifetime = textures[buffer], lifetimes[buffer]
        alike = bins.setdefault((buffer.device, texture.dtype), [])
        stride = len(alike) // _MOST_TRIED + 1
        own = _TextureBin(TextureArena(buffer.device, texture.dtype, {}))
        free = [other for other in alike[turn % stride :: stride] if other.is_free(lifetime)]
        chosen = min([*free, own], key=lambda candidate: candidate.growth(*sides[buffer]))
        chosen.take(lifetime, *sides[buffer])
        chosen.arena.textures[buffer] = texture
        if chosen is own:
            alike.append(own)
            texture_arenas.append(own.arena)
    return texture_arenas


@dataclass
class _TextureBin:
    """A texture arena that is being filled: its typical size so far, and when it is in use."""

    arena: TextureArena
    width: int = 0
    height: int = 0
    taken: list[Lifetime] = field(default_factory=list)

    def is_free(self, lifetime: Lifetime) -> bool:
        place = bisect(self.taken, lifetime)
        return not any(map(lifetime.meets, self.taken[max(place - 1, 0) : place + 1]))

    def growth(self, width: int, height: int) -> int:
        return max(self.width, width) * max(self.height, height) - self.width * self.height

    def take(self, lifetime: Lifetime, width: int, height: int) -> None:
        insort(self.taken, lifetime)
        self.width, self.height = max(self.width, width), max(self.height, height)


Arena: TypeAlias = BufferArena | TextureArena | ValueArena
"""One allocation on a device, which the bytecode knows by its number."""


@dataclass(frozen=True)
class AllocatedProgram:
    """A program's steps in their final order, with a place for every buffer."""

    statements: list[Statement]
    weights: dict[tuple[Constant, str], Buffer]
    """Those that are resident."""
    streamed: dict[tuple[Constant, str], Buffer]
    lifetimes: dict[Buffer, Lifetime]
    arenas: list[Arena]
    ranges: SizeRanges
    capacities: dict[str, int]

    def peak_bytes(self, arena: Arena) -> int | None:
        """None if a size in it has no bound."""
        if any(self.ranges.most(size) is None for size in set(arena.sizes)):
            return None
        return arena.nbytes(self.ranges.typical)


def allocate(flat: FlatProgram) -> AllocatedProgram:
    lifetimes = find_lifetimes(flat.statements)
    steps = (statement for statement in flat.statements if isinstance(statement, Step))
    arenas: list[Arena] = [
        *pack_arenas(lifetimes, flat.ranges),
        *pack_textures(lifetimes, flat.ranges),
        *dict.fromkeys(x for step in steps for x in step.operands if isinstance(x, ValueArena)),
    ]
    return AllocatedProgram(
        flat.statements,
        flat.weights,
        flat.streamed,
        lifetimes,
        arenas,
        flat.ranges,
        flat.capacities,
    )
