"""Shares 2D allocations between textures that are never alive together."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from hexir.dialect.dims import Dim
from hexir.dialect.storage import CHANNELS
from hexir.dialect.types import DType
from hexir.plan.arenas import Lifetime
from hexir.plan.bounds import Bounds
from hexir.plan.steps import Buffer, Texture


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
        return _area(list(self.tenants.values()), size) * CHANNELS * self.dtype.itemsize


def pack_textures(lifetimes: Mapping[Buffer, Lifetime], bounds: Bounds) -> list[Sheet]:
    """Largest first, each joins the sheet that grows least, unless one of its own is smaller."""
    typical = cache(bounds.typical)
    textures = {buffer: buffer.texture for buffer in lifetimes if buffer.texture}
    sheets: list[Sheet] = []
    for buffer, texture in sorted(textures.items(), key=lambda item: -_area([item[1]], typical)):
        own = Sheet(buffer.device, texture.dtype, {})
        growth = {
            sheet: _area([*sheet.tenants.values(), texture], typical)
            - _area(list(sheet.tenants.values()), typical)
            for sheet in [*sheets, own]
            if (sheet.device, sheet.dtype) == (own.device, own.dtype)
            and not any(lifetimes[buffer].meets(lifetimes[other]) for other in sheet.tenants)
        }
        chosen = min(growth, key=growth.__getitem__)
        chosen.tenants[buffer] = texture
        if chosen is own:
            sheets.append(own)
    return sheets


def _area(textures: Sequence[Texture], size: Callable[[Dim], int]) -> int:
    width = max((size(texture.width) for texture in textures), default=0)
    return width * max((size(texture.height) for texture in textures), default=0)
