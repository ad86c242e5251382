"""Packs buffers into arenas, so that those that are never alive together share memory.

A packing found for typical sizes says only which buffer lies above which. Each then starts where
the highest of those below it ends, which is right for any sizes, and grows with them.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import NamedTuple, TypeVar

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.graph import HOST
from hexir.plan.bounds import Bounds
from hexir.plan.steps import Buffer, Line, Scope, Step

HOST_ALIGNMENT = 64
GPU_ALIGNMENT = 256

Number = TypeVar("Number")


class Lifetime(NamedTuple):
    """The first and the last line that touch a buffer."""

    first: int
    last: int

    def meets(self, other: Lifetime) -> bool:
        return self.first <= other.last and other.first <= self.last


@dataclass(eq=False)
class Arena:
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


def find_lifetimes(lines: Sequence[Line]) -> dict[Buffer, Lifetime]:
    """Of the buffers that need a place, in the order of their birth."""
    lifetimes: dict[Buffer, Lifetime] = {}
    for position, line in enumerate(lines):
        for buffer in line.buffers if isinstance(line, Step) else ():
            if buffer.scope:
                first = lifetimes[buffer].first if buffer in lifetimes else position
                lifetimes[buffer] = Lifetime(first, position)
    return lifetimes


def pack_arenas(lifetimes: Mapping[Buffer, Lifetime], bounds: Bounds) -> list[Arena]:
    groups: dict[tuple[Scope, str], list[Buffer]] = {}
    for buffer in lifetimes:
        if buffer.scope and not buffer.texture:
            groups.setdefault((buffer.scope, buffer.device), []).append(buffer)
    typical = cache(bounds.typical)
    arenas = []
    for (scope, device), buffers in groups.items():
        # Never empty, so that every pair of rivals has an order.
        sizes = {buffer: max(typical(padded(buffer.nbytes, device)), 1) for buffer in buffers}
        arenas.append(Arena(scope, device, _pack(sizes, _rivals(buffers, lifetimes))))
    return arenas


def _rivals(
    buffers: Sequence[Buffer], lifetimes: Mapping[Buffer, Lifetime]
) -> dict[Buffer, list[Buffer]]:
    """For each buffer, those that are alive at some time when it is."""
    rivals: dict[Buffer, list[Buffer]] = {}
    alive: list[Buffer] = []
    for buffer in buffers:
        birth = lifetimes[buffer].first
        alive = [other for other in alive if lifetimes[other].last >= birth]
        rivals[buffer] = list(alive)
        for other in alive:
            rivals[other].append(buffer)
        alive.append(buffer)
    return rivals


def _pack(
    sizes: Mapping[Buffer, int], rivals: Mapping[Buffer, Sequence[Buffer]]
) -> dict[Buffer, list[Buffer]]:
    # In the order of birth a buffer takes what was just freed, and is still in cache. Taking the
    # largest first is often tighter.
    orders = list(sizes), sorted(sizes, key=lambda buffer: -sizes[buffer])
    packings = [_first_fit(order, sizes, rivals) for order in orders]
    offsets = min(packings, key=lambda found: max(found[b] + sizes[b] for b in found))

    below: dict[Buffer, list[Buffer]] = {}
    under: dict[Buffer, set[Buffer]] = {}
    for buffer in sorted(offsets, key=offsets.__getitem__):
        under[buffer] = {other for other in rivals[buffer] if other in below}
        below[buffer] = []
        implied: set[Buffer] = set()
        for other in sorted(rivals[buffer], key=lambda rival: -offsets[rival]):
            if other in under[buffer] and other not in implied:
                below[buffer].append(other)
                implied |= under[other]
    return below


def _first_fit(
    order: Sequence[Buffer], sizes: Mapping[Buffer, int], rivals: Mapping[Buffer, Sequence[Buffer]]
) -> dict[Buffer, int]:
    offsets: dict[Buffer, int] = {}
    for buffer in order:
        offset = 0
        for start, size in sorted((offsets[r], sizes[r]) for r in rivals[buffer] if r in offsets):
            if offset + sizes[buffer] <= start:
                break
            offset = max(offset, start + size)
        offsets[buffer] = offset
    return offsets
