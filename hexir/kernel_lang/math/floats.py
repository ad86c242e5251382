"""The layout of f32 and f64, and the steps that several functions share."""

import math
from dataclasses import dataclass
from fractions import Fraction

from hexir.dialect.types import F32, F64, I32, I64, U32, U64, DType
from hexir.kernel_lang.math.coefficients import Approximations
from hexir.kernel_lang.scalar import Scalar, fma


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


def approximate(table: Approximations, x: Scalar) -> Scalar:
    numerator, denominator = table[layout(x).width]
    result = _horner(numerator, x)
    return result / _horner(denominator, x) if len(denominator) > 1 else result


def _horner(coefficients: list[float], x: Scalar) -> Scalar:
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = fma(result, x, coefficient)
    return result
