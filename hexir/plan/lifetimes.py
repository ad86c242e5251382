"""When each buffer is alive."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hexir.plan.steps import Buffer, Line, Step


class Lifetime(NamedTuple):
    """The first and the last line that touch a buffer."""

    first: int
    last: int

    def meets(self, other: Lifetime) -> bool:
        return self.first <= other.last and other.first <= self.last


def find_lifetimes(lines: Sequence[Line]) -> dict[Buffer, Lifetime]:
    """Of the buffers that need a place, in the order of their birth."""
    lifetimes: dict[Buffer, Lifetime] = {}
    for position, line in enumerate(lines):
        for buffer in line.buffers if isinstance(line, Step) else ():
            if buffer.scope:
                first = lifetimes[buffer].first if buffer in lifetimes else position
                lifetimes[buffer] = Lifetime(first, position)
    return lifetimes
