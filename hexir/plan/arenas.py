"""Packs buffers into arenas, so that those that are never alive together share memory.

A packing found for typical sizes says only which buffer lies above which. Each then starts where
the highest of those below it ends, which is right for any sizes, and grows with them.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import TypeVar

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.graph import HOST
from hexir.plan.bounds import Bounds
from hexir.plan.lifetimes import Lifetime
from hexir.plan.packing import pack
from hexir.plan.steps import Buffer, Scope

HOST_ALIGNMENT = 64
GPU_ALIGNMENT = 256

Number = TypeVar("Number")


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


def pack_arenas(lifetimes: Mapping[Buffer, Lifetime], bounds: Bounds) -> list[Arena]:
    groups: dict[tuple[Scope, str], dict[Buffer, Lifetime]] = {}
    for buffer, lifetime in lifetimes.items():
        if buffer.scope and not buffer.texture:
            groups.setdefault((buffer.scope, buffer.device), {})[buffer] = lifetime
    typical = cache(bounds.typical)
    arenas = []
    for (scope, device), group in groups.items():
        # Never empty, so that any two that are alive together have an order.
        sizes = {buffer: max(typical(padded(buffer.nbytes, device)), 1) for buffer in group}
        arenas.append(Arena(scope, device, pack(sizes, group)))
    return arenas
