"""The layouts of floats, conversions of the 16-bit ones, and steps that functions share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from hexir.dialect.types import BF16, F32, F64, I32, I64, U16, U32, U64, DType
from hexir.kernel_lang.math.coefficients import Approximations
from hexir.kernel_lang.scalar import Scalar, fma

_EXTRA_BITS = 23 - 10
_EXTRA_BIAS = (127 - 15) << 23
_SMALLEST_NORMAL = 2.0**-14
_INFINITY, _NAN, _SIGN = 0x7C00, 0x7E00, 0x8000
_BF16_NAN = 0x7FC0


@dataclass(frozen=True)
class Layout:
    width: int
    fraction_bits: int
    bias: int
    unsigned: DType
    signed: DType

    @property
    def sign_bit(self) -> int:
        return 1 << (self.width - 1)

    @property
    def fraction_mask(self) -> int:
        return (1 << self.fraction_bits) - 1

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def rounder(self) -> float:
        """Adding this rounds a small number to an integer, and leaves it in the lowest bits."""
        return 1.5 * 2.0**self.fraction_bits


_LAYOUTS = {F32: Layout(32, 23, 127, U32, I32), F64: Layout(64, 52, 1023, U64, I64)}


def layout(x: Scalar) -> Layout:
    return _LAYOUTS[x.dtype]


def bits_of(x: Scalar) -> Scalar:
    return x.bitcast(layout(x).unsigned)


def copysign(magnitude: Scalar, sign: Scalar) -> Scalar:
    return flip_sign(abs(magnitude), bits_of(sign))


def flip_sign(x: Scalar, bits: Scalar) -> Scalar:
    """-x where the highest of `bits` is set."""
    return (bits_of(x) ^ (bits & layout(x).sign_bit)).bitcast(x.dtype)


def at_least(x: Scalar, low: float) -> Scalar:
    """Keeps NaN, and is one instruction on x86, which `maximum` is not."""
    return (x < low).select(low, x)


def at_most(x: Scalar, high: float) -> Scalar:
    return (x > high).select(high, x)


def clamp(x: Scalar, low: float, high: float) -> Scalar:
    return at_most(at_least(x, low), high)


def is_integer(x: Scalar) -> Scalar:
    return x.apply("math.floor").equals(x)


def high_half(x: Scalar) -> Scalar:
    """The leading half of the digits of x. The product of two such halves is exact."""
    return (bits_of(x) & -(1 << (layout(x).fraction_bits // 2 + 1))).bitcast(x.dtype)


def normalised(x: Scalar) -> tuple[Scalar, Scalar]:
    """A positive x as (y, k), where x = y 2^k and y is not subnormal."""
    form = layout(x)
    is_subnormal = x < form.smallest_normal
    scaled = is_subnormal.select(x * 2.0**form.width, x)
    return scaled, is_subnormal.select(x.like(-form.width), 0)


def pieces(decimal: str, bits: int, count: int) -> list[float]:
    """A constant as a sum. All terms but the last have only `bits` digits, to multiply exactly."""
    rest, terms = Fraction(decimal), []
    for _ in range(count - 1):
        unit = Fraction(2) ** (math.frexp(rest)[1] - bits)
        terms.append(float(rest // unit * unit))
        rest %= unit
    return [*terms, float(rest)]


def approximate(
    table: Approximations,
    x: Scalar,
    divide: Callable[[Scalar, Scalar], Scalar] = Scalar.__truediv__,
) -> Scalar:
    numerator, denominator = table[layout(x).width]
    result = _horner(numerator, x)
    return divide(result, _horner(denominator, x)) if len(denominator) > 1 else result


def _horner(coefficients: list[float], x: Scalar) -> Scalar:
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = fma(result, x, coefficient)
    return result


def widen_half(bits: Scalar, dtype: DType) -> Scalar:
    """The f32 whose value the u16 `bits` have as `dtype`."""
    bits = bits.convert(U32)
    if dtype == BF16:
        return (bits << 16).bitcast(F32)
    magnitude = bits & (_SIGN - 1)
    normal = (magnitude << _EXTRA_BITS) + _EXTRA_BIAS
    subnormal = ((normal + (1 << 23)).bitcast(F32) - _SMALLEST_NORMAL).bitcast(U32)
    result = (magnitude < 0x0400).select(subnormal, normal)
    result = (magnitude >= _INFINITY).select(normal + _EXTRA_BIAS, result)
    return (result | ((bits & _SIGN) << 16)).bitcast(F32)


def narrow_to_half(x: Scalar, dtype: DType) -> Scalar:
    """The bits, as u16, of the `dtype` nearest to the f32 x. Ties go to even."""
    bits = x.bitcast(U32)
    if dtype == BF16:
        return x.is_nan().select(_BF16_NAN, _shift_and_round(bits, 16)).convert(U16)
    magnitude = abs(x)
    normal = _shift_and_round(magnitude.bitcast(U32) - _EXTRA_BIAS, _EXTRA_BITS)
    # The last digit of 0.5 is worth the smallest f16, so the addition does the rounding.
    subnormal = (magnitude + 0.5).bitcast(U32) & 0xFFFF
    result = (magnitude < _SMALLEST_NORMAL).select(subnormal, normal)
    result = x.is_nan().select(_NAN, (magnitude < 2.0**16).select(result, _INFINITY))
    return (result | ((bits >> 16) & _SIGN)).convert(U16)


def _shift_and_round(bits: Scalar, count: int) -> Scalar:
    return (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count
