"""Other ways to compute what Mesa 22's lavapipe gets wrong."""

from __future__ import annotations

from collections.abc import Callable

from hexir.dialect.types import F64, I32, U32, U64
from hexir.kernel_lang.math import Arithmetic
from hexir.kernel_lang.math.floats import copysign
from hexir.kernel_lang.scalar import Scalar

_WHOLE_FROM = 2.0**52


class ShaderArithmetic(Arithmetic):
    def expansion(self, name: str) -> Callable[..., Scalar] | None:
        return _round if name == "math.roundeven" else super().expansion(name)


def _round(x: Scalar) -> Scalar:
    """The driver's own takes an f64 of 1.5 to 1."""
    if x.dtype != F64:
        return x.apply("math.roundeven")
    rounded = (abs(x) + _WHOLE_FROM) - _WHOLE_FROM
    return (abs(x) < _WHOLE_FROM).select(copysign(rounded, x), x)


def extend_sign(x: Scalar) -> Scalar:
    """To 64 bits. After the driver's own, a negative number is not less than 0."""
    low = x.convert(I32)
    high = low >> 31
    return low.bitcast(U32).convert(U64) | (high.bitcast(U32).convert(U64) << 32)
