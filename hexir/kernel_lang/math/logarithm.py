"""log and the functions made from it.

With x = m 2^n and m near 1, log x = n ln 2 + 2 atanh s, where s = (m - 1) / (m + 1).
"""

import math

from hexir.kernel_lang.math import coefficients
from hexir.kernel_lang.math.exponential import LN2, exp, split_ln2
from hexir.kernel_lang.math.floats import (
    approximate,
    bits_of,
    clamp,
    copysign,
    flip_sign,
    high_half,
    is_integer,
    layout,
    normalised,
)
from hexir.kernel_lang.scalar import Scalar, fma

# From here on, x + 1 is x and x^2 + 1 is x^2.
_LARGE = 2.0**60


def log(x: Scalar) -> Scalar:
    m, n = _decomposed(x)
    excess = m - 1
    s = excess / (m + 1)
    # 2s = excess - s excess, which keeps the leading term free of the division's rounding.
    log_m = fma(s, _series(s) - excess, excess)
    high, low = split_ln2(x)
    return _is_ordinary(x).select(fma(n, high, fma(n, low, log_m)), _log_of_extreme(x))


def log1p(x: Scalar) -> Scalar:
    rounded = x + 1
    lost = _is_ordinary(rounded).select((x - (rounded - 1)) / rounded, 0)
    return rounded.equals(1).select(x, log(rounded) + lost)


def asinh(x: Scalar) -> Scalar:
    a = abs(x)
    excess = a + a * a / (1 + fma(a, a, 1).apply("math.sqrt"))
    return copysign(_log1p_or_log_of_twice(excess, a), x)


def acosh(x: Scalar) -> Scalar:
    excess = (x - 1) + ((x - 1) * (x + 1)).apply("math.sqrt")
    return (x < 1).select(math.nan, _log1p_or_log_of_twice(excess, x))


def atanh(x: Scalar) -> Scalar:
    a = abs(x)
    return copysign(0.5 * log1p(2 * a / (1 - a)), x)


def power(x: Scalar, y: Scalar) -> Scalar:
    # Like infinity, the bound is even, and takes every base but 1 to 0 or infinity.
    y = clamp(y, -(2.0**100), 2.0**100)
    magnitude = _power_of_nonnegative(abs(x), y)
    # An integer to a natural power is an integer, and people count on getting it exactly.
    is_whole = is_integer(x) & is_integer(y) & (y > 0)
    magnitude = is_whole.select(magnitude.apply("math.roundeven"), magnitude)
    is_odd = is_integer(y) & ~is_integer(0.5 * y)
    result = is_odd.select(flip_sign(magnitude, bits_of(x)), magnitude)
    result = (_is_ordinary(-x) & ~is_integer(y)).select(math.nan, result)
    return (x.equals(1) | y.equals(0)).select(1, result)


def _power_of_nonnegative(x: Scalar, y: Scalar) -> Scalar:
    """exp(y log x). exp magnifies its argument's error, so that is carried in two floats."""
    log_high, log_low = _extended_log(x)
    y_high = high_half(y)
    high, low = y_high * log_high, fma(y - y_high, log_high, y * log_low)
    total = _is_ordinary(x).select(high + low, y * _log_of_extreme(x))
    return exp(total, correction=(high - total) + low)


def _extended_log(x: Scalar) -> tuple[Scalar, Scalar]:
    """log x as a `high_half` and the rest."""
    m, n = _decomposed(x)
    excess, divisor = m - 1, m + 1
    s = excess / divisor
    s_high, divisor_high = high_half(s), high_half(divisor)
    divisor_low = m - (divisor_high - 1)
    s_low = fma(-s_high, divisor_low, fma(-s_high, divisor_high, excess)) / divisor
    ln2_high, ln2_low = split_ln2(x)
    small_terms = fma(n, ln2_low, fma(s, _series(s), 2 * s_low))
    high = high_half(fma(n, ln2_high, 2 * s_high) + small_terms)
    return high, fma(n, ln2_high, -high) + 2 * s_high + small_terms


def _decomposed(x: Scalar) -> tuple[Scalar, Scalar]:
    """m in [sqrt(1/2), sqrt(2)) and n, for a positive and finite x."""
    form = layout(x)
    x, shift = normalised(x)
    carry = round((2 - math.sqrt(2)) * 2**form.fraction_bits)
    carried = bits_of(x) + carry
    m = (carried & form.fraction_mask) + ((form.bias << form.fraction_bits) - carry)
    # Converts by way of the bits, because AVX2 cannot convert 64-bit integers.
    shifted = (carried >> form.fraction_bits) | bits_of(x.like(form.rounder))
    return m.bitcast(x.dtype), shifted.bitcast(x.dtype) - (form.rounder + form.bias) + shift


def _series(s: Scalar) -> Scalar:
    """2 atanh(s) / s - 2."""
    square = s * s
    return square * approximate(coefficients.ATANH, square)


def _is_ordinary(x: Scalar) -> Scalar:
    return (x > 0) & (x < math.inf)


def _log_of_extreme(x: Scalar) -> Scalar:
    return x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))


def _log1p_or_log_of_twice(excess: Scalar, x: Scalar) -> Scalar:
    """log(1 + excess), or log 2x where x is large, since `excess` may have overflowed."""
    is_large = x > _LARGE
    return log1p(is_large.select(x, excess)) + is_large.select(x.like(LN2), 0)
