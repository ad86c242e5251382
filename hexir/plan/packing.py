"""Stacks buffers so that those alive together do not overlap, in about n log n steps."""

from __future__ import annotations

import heapq
import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Mapping
from typing import TypeAlias

from hexir.plan.lifetimes import Lifetime
from hexir.plan.steps import Buffer

Lifetimes: TypeAlias = Mapping[Buffer, Lifetime]
"""In the order of birth."""
Sizes: TypeAlias = Mapping[Buffer, int]

# Taking the largest first compares each buffer with all that live beside it. With more than this
# many alive at once, on average, the order of birth has to do.
_MOST_ALIVE = 64


def pack(sizes: Sizes, lifetimes: Lifetimes) -> dict[Buffer, list[Buffer]]:
    """For each buffer, from the bottom up, those that it rests on. No size may be 0."""
    # In the order of birth a buffer takes what was just freed, and is still in cache. Taking the
    # largest first is often tighter.
    packings = [_in_order_of_birth(sizes, lifetimes)]
    if rivals := _rivals(lifetimes):
        packings.append(_largest_first(sizes, rivals))
    offsets = min(packings, key=lambda found: max(found[b] + sizes[b] for b in found))
    skyline = _Skyline()
    return {b: skyline.add(b, lifetimes[b]) for b in sorted(offsets, key=offsets.__getitem__)}


def _in_order_of_birth(sizes: Sizes, lifetimes: Lifetimes) -> dict[Buffer, int]:
    offsets: dict[Buffer, int] = {}
    gaps = _Gaps()
    alive: list[tuple[int, int, int]] = []
    for buffer, lifetime in lifetimes.items():
        while alive and alive[0][0] < lifetime.first:
            gaps.free(*heapq.heappop(alive)[1:])
        start = offsets[buffer] = gaps.take(sizes[buffer])
        heapq.heappush(alive, (lifetime.last, start, start + sizes[buffer]))
    return offsets


class _Gaps:
    """The free stretches of an arena that may grow. A block takes the smallest that fits it."""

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


def _rivals(lifetimes: Lifetimes) -> dict[Buffer, list[Buffer]] | None:
    """For each buffer, those that are alive at some time when it is; None if they are too many."""
    rivals: dict[Buffer, list[Buffer]] = {}
    alive: list[Buffer] = []
    pairs = 0
    for buffer, lifetime in lifetimes.items():
        alive = [other for other in alive if lifetimes[other].last >= lifetime.first]
        pairs += len(alive)
        if pairs > _MOST_ALIVE * len(lifetimes):
            return None
        rivals[buffer] = list(alive)
        for other in alive:
            rivals[other].append(buffer)
        alive.append(buffer)
    return rivals


def _largest_first(sizes: Sizes, rivals: Mapping[Buffer, list[Buffer]]) -> dict[Buffer, int]:
    """Each takes the lowest place where it fits."""
    offsets: dict[Buffer, int] = {}
    for buffer in sorted(sizes, key=lambda buffer: -sizes[buffer]):
        offset = 0
        for start, size in sorted((offsets[r], sizes[r]) for r in rivals[buffer] if r in offsets):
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
        """What it rests on. One that is partly covered is left out, as its cover is higher."""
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
