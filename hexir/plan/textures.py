"""Shares 2D allocations between textures that are never alive together."""

from __future__ import annotations

import math
from bisect import bisect, insort
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache

from hexir.dialect.dims import Dim
from hexir.dialect.storage import CHANNELS
from hexir.dialect.types import DType
from hexir.plan.bounds import Bounds
from hexir.plan.lifetimes import Lifetime
from hexir.plan.steps import Buffer, Texture

# With more sheets than this, a texture tries an even sample of them, to keep the time linear.
_MOST_TRIED = 64


@dataclass(eq=False)
class Sheet:
    """One texture on a device, as wide as its widest tenant and as high as its highest."""

    device: str
    dtype: DType
    tenants: dict[Buffer, Texture]

    @property
    def sizes(self) -> list[Dim]:
        return [side for t in self.tenants.values() for side in (t.width, t.height)]

    def nbytes(self, size: Callable[[Dim], int]) -> int:
        sides = [(size(t.width), size(t.height)) for t in self.tenants.values()]
        width, height = map(max, zip(*sides, strict=True))
        return int(width * height) * CHANNELS * self.dtype.itemsize


def pack_textures(lifetimes: Mapping[Buffer, Lifetime], bounds: Bounds) -> list[Sheet]:
    """Largest first, each joins the sheet that grows least, unless one of its own is smaller."""
    typical = cache(bounds.typical)
    textures = {buffer: buffer.texture for buffer in lifetimes if buffer.texture}
    sides = {buffer: (typical(t.width), typical(t.height)) for buffer, t in textures.items()}
    drafts: dict[tuple[str, DType], list[_Draft]] = {}
    sheets: list[Sheet] = []
    for turn, buffer in enumerate(sorted(textures, key=lambda buffer: -math.prod(sides[buffer]))):
        texture, lifetime = textures[buffer], lifetimes[buffer]
        alike = drafts.setdefault((buffer.device, texture.dtype), [])
        stride = len(alike) // _MOST_TRIED + 1
        own = _Draft(Sheet(buffer.device, texture.dtype, {}))
        free = [draft for draft in alike[turn % stride :: stride] if draft.is_free(lifetime)]
        chosen = min([*free, own], key=lambda draft: draft.growth(*sides[buffer]))
        chosen.take(lifetime, *sides[buffer])
        chosen.sheet.tenants[buffer] = texture
        if chosen is own:
            alike.append(own)
            sheets.append(own.sheet)
    return sheets


@dataclass
class _Draft:
    """A sheet that is being filled: its typical size so far, and when it is in use."""

    sheet: Sheet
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
