"""The texture that a tensor fits in."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

from hexir.dialect import dims
from hexir.dialect.storage import CHANNELS
from hexir.dialect.types import TensorType

# What every Vulkan and CUDA device allows.
LARGEST_SIDE = 4096


class NoTexture(Exception):
    """Says why a tensor cannot be a texture."""


def texture_width(kind: TensorType, bounds: Mapping[str, tuple[int, int]]) -> int:
    """A row holds whole axes if it can, and as many as it can, so an image's rows stay rows."""
    if kind.dtype.itemsize > 4:
        raise NoTexture(f"no texture holds {kind.dtype}")
    if unbounded := sorted({symbol.name for symbol in dims.symbols(kind.size)} - set(bounds)):
        raise NoTexture(f"{unbounded[0]} has no bounds")
    ranges = {name: low + dims.symbol(name, high - low + 1) for name, (low, high) in bounds.items()}
    size = dims.substitute(kind.size, ranges)
    if not dims.at_most(1, size):
        raise NoTexture("it can be empty")

    static = itertools.takewhile(lambda n: isinstance(n, int), reversed(kind.shape))
    lengths = [n for n in itertools.accumulate(static, lambda a, b: a * b) if isinstance(n, int)]
    if not lengths or lengths[-1] % CHANNELS:
        raise NoTexture(f"its last axes do not make whole texels of {CHANNELS} elements")
    texels = lengths[-1] // CHANNELS
    whole_axes = [n // CHANNELS for n in reversed(lengths) if n % CHANNELS == 0]
    divisors = (n for n in range(min(texels, LARGEST_SIDE), 0, -1) if texels % n == 0)
    for width in itertools.chain(whole_axes, divisors):
        if width <= LARGEST_SIDE and dims.at_most(size, width * CHANNELS * LARGEST_SIDE):
            return width
    raise NoTexture(f"it fits in no texture of up to {LARGEST_SIDE} by {LARGEST_SIDE} texels")
