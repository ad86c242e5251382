"""Random bits as a pure function of a key and a counter, and so the same on every device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from hexir.dialect.op import op
from hexir.dialect.ops.elementwise import Elementwise
from hexir.dialect.types import U32, Array

if TYPE_CHECKING:
    from hexir.kernel_lang.scalar import Scalar

_ROTATIONS = 13, 15, 26, 6, 17, 29, 16, 24
_PARITY = 0x1BD11BDA


@op("hexir.threefry")
class Threefry(Elementwise):
    """The first word of Threefry-2x32 with 20 rounds (Salmon and others, 2011)."""

    accepts = frozenset({U32})
    cost = 100

    def meaning(self, key0: Array, key1: Array, counter0: Array, counter1: Array) -> Any:
        return _encrypted(key0, key1, counter0, counter1)

    def element(self, key0: Scalar, key1: Scalar, counter0: Scalar, counter1: Scalar) -> Scalar:
        result: Scalar = _encrypted(key0, key1, counter0, counter1)
        return result


def _encrypted(key0: Any, key1: Any, a: Any, b: Any) -> Any:
    """On arrays and on a kernel's scalars alike. Published vectors test it."""
    keys = key0, key1, key0 ^ key1 ^ _PARITY
    a, b = a + key0, b + key1
    for done in range(1, 21):
        bits = _ROTATIONS[(done - 1) % len(_ROTATIONS)]
        a = a + b
        b = (b << bits | b >> 32 - bits) ^ a
        if done % 4 == 0:
            a, b = a + keys[done // 4 % 3], b + keys[(done // 4 + 1) % 3] + done // 4
    return a
