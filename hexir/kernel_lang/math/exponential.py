"""exp and the functions made from it. Each writes its argument as n ln 2 + r, with r small."""

import math

from hexir.dialect.types import F32
from hexir.kernel_lang.math import coefficients
from hexir.kernel_lang.math.floats import (
    approximate,
    at_least,
    at_most,
    bits_of,
    clamp,
    copysign,
    flip_sign,
    layout,
    pieces,
)
from hexir.kernel_lang.scalar import Scalar, fma

LN2 = math.log(2)


def exp(x: Scalar, correction: Scalar | None = None) -> Scalar:
    """`correction` is what rounding took from x."""
    bias = layout(x).bias
    # At the lower bound both factors of 2^n are exactly 0, so no slow subnormal is met.
    bounded = clamp(x, -2 * bias * LN2, (bias + 2) * LN2)
    n, exponent = _nearest_power(bounded, 2 * bias)
    r = _minus_powers(bounded, n)
    if correction is not None:
        r += bounded.equals(x).select(correction, 0)
    half = exponent >> 1
    return approximate(coefficients.EXP, r) * _power(half, x) * _power(exponent - half, x)


def exp_of_nonpositive(x: Scalar) -> Scalar:
    """A cheaper exp for softmax, which gives 0 in place of most subnormals."""
    bias = layout(x).bias
    x = at_least(x, -bias * LN2)
    n, exponent = _nearest_power(x, bias)
    r = fma(n, -LN2, x) if x.dtype == F32 else _minus_powers(x, n)
    return approximate(coefficients.EXP, r) * _power(exponent, x)


def expm1(x: Scalar) -> Scalar:
    form = layout(x)
    bounded = clamp(x, -form.width, (form.bias + 1.25) * LN2)
    # Works with 2^(n - 1), because 2^n can overflow where the result does not.
    n, exponent = _nearest_power(bounded, form.bias - 1)
    r, half_power = _minus_powers(bounded, n), _power(exponent, x)
    result = 2 * fma(half_power, r * approximate(coefficients.EXPM1, r), half_power - 0.5)
    return (abs(x) < 2.0**-form.width).select(x, result)


def sinh(x: Scalar) -> Scalar:
    # 2 sinh(x/2) cosh(x/2), for exp(x) overflows before sinh(x) does.
    form = layout(x)
    excess = expm1(0.5 * at_most(abs(x), form.bias))
    root = excess + 1
    inverse = 1 / root
    result = fma(excess, inverse, excess) * (0.5 * (root + inverse))
    return (abs(x) < 2.0**-form.width).select(x, flip_sign(result, bits_of(x)))


def cosh(x: Scalar) -> Scalar:
    root = exp(0.5 * abs(x))
    half = 0.5 * root * root
    return half + 0.25 / half


def tanh(x: Scalar) -> Scalar:
    if x.dtype == F32:
        x = clamp(x, -_TANH_PASSES_ONE, _TANH_PASSES_ONE)
        return clamp(x * approximate(coefficients.TANH, x * x), -1, 1)
    excess = expm1(-2 * abs(x))
    return copysign(excess / (excess + 2), x)


# Just outside its range the approximation rises above 1, so the tails are exactly 1.
_TANH_PASSES_ONE = 11


def erfc(x: Scalar) -> Scalar:
    tail = _erfc_of_nonnegative(abs(x))
    return (x < 0).select(2 - tail, tail)


def erf(x: Scalar) -> Scalar:
    near_zero = x * approximate(coefficients.ERF, x * x)
    return (abs(x) < 0.75).select(
        near_zero, flip_sign(1 - _erfc_of_nonnegative(abs(x)), bits_of(x))
    )


def _erfc_of_nonnegative(x: Scalar) -> Scalar:
    """Gives 0 in place of most subnormals."""
    bias = layout(x).bias
    x = at_most(x, math.sqrt(bias * LN2))
    n, exponent = _nearest_power(-x * x, bias)
    high, low = split_ln2(x)
    r = fma(n, -low, fma(-x, x, n * -high))
    return (
        approximate(coefficients.EXP, r) * approximate(coefficients.ERFC, x) * _power(exponent, x)
    )


def split_ln2(like: Scalar) -> list[float]:
    """ln 2 as two terms. Any exponent times the first is exact."""
    form = layout(like)
    return pieces(coefficients.LN2, form.fraction_bits - form.bias.bit_length(), 2)


def _nearest_power(x: Scalar, bias: int) -> tuple[Scalar, Scalar]:
    """n as a float, and an integer whose lowest bits are n + bias."""
    rounder = layout(x).rounder + bias
    shifted = fma(x, 1 / LN2, rounder)
    return shifted - rounder, bits_of(shifted)


def _minus_powers(x: Scalar, n: Scalar) -> Scalar:
    high, low = split_ln2(x)
    return fma(n, -low, fma(n, -high, x))


def _power(exponent: Scalar, like: Scalar) -> Scalar:
    return (exponent << layout(like).fraction_bits).bitcast(like.dtype)
