"""The circular functions and their inverses, for angles of any size."""

import math

from hexir.kernel_lang.math import coefficients
from hexir.kernel_lang.math.control import rarely
from hexir.kernel_lang.math.floats import approximate, bits_of, flip_sign, layout, pieces
from hexir.kernel_lang.scalar import Scalar, fma

# The bits of the largest count that floats alone reduce well, by the float's width.
_COUNT_BITS = {32: 12, 64: 22}


def sin(x: Scalar) -> Scalar:
    return _sine(*reduce_angle(x))


def cos(x: Scalar) -> Scalar:
    quadrant, r = reduce_angle(x)
    return _sine(quadrant + 1, r)


def tan(x: Scalar) -> Scalar:
    quadrant, r = reduce_angle(x)
    sine, cosine = _sine_and_cosine(r)
    is_even = (quadrant & 1).equals(0)
    return is_even.select(sine, -cosine) / is_even.select(cosine, sine)


def atan2(y: Scalar, x: Scalar) -> Scalar:
    rise, run = abs(y), abs(x)
    is_steep = rise > run
    slope = is_steep.select(run, rise) / is_steep.select(rise, run)
    # Two zeros or two infinities have a direction, though no quotient.
    slope = rise.equals(run).select(rise.equals(0).select(rise, 1), slope)
    angle = slope * approximate(coefficients.ATAN, slope * slope)
    angle = is_steep.select(math.pi / 2 - angle, angle)
    angle = (x.bitcast(layout(x).signed) < 0).select(math.pi - angle, angle)
    return flip_sign(angle, bits_of(y))


def atan(x: Scalar) -> Scalar:
    return atan2(x, x.like(1))


def asin(x: Scalar) -> Scalar:
    return atan2(x, _other_side(x))


def acos(x: Scalar) -> Scalar:
    return atan2(_other_side(x), x)


def _other_side(x: Scalar) -> Scalar:
    return ((1 - x) * (1 + x)).apply("math.sqrt")


def _sine(quadrant: Scalar, r: Scalar) -> Scalar:
    value = (quadrant & 1).equals(0).select(*_sine_and_cosine(r))
    return flip_sign(value, quadrant << (layout(r).width - 2))


def _sine_and_cosine(r: Scalar) -> tuple[Scalar, Scalar]:
    square = r * r
    return r * approximate(coefficients.SIN, square), approximate(coefficients.COS, square)


def reduce_angle(x: Scalar) -> tuple[Scalar, Scalar]:
    """An integer whose two lowest bits are the quadrant, and the rest, in [-pi/4, pi/4]."""
    form = layout(x)
    count_bits = _COUNT_BITS[form.width]
    shifted = fma(x, 2 / math.pi, form.rounder)
    count, r = shifted - form.rounder, x
    for piece in pieces(coefficients.HALF_PI, form.fraction_bits + 1 - count_bits, 4):
        r = fma(count, -piece, r)
    is_large = abs(x) > 1.5 * 2**count_bits
    quadrant, r = rarely(is_large, lambda: _reduce_large(x), (bits_of(shifted), r))
    return quadrant, r


def _reduce_large(x: Scalar) -> tuple[Scalar, Scalar]:
    """Payne and Hanek's method: multiplies by just those digits of 2/pi that matter modulo 4."""
    form = layout(x)
    width, bits = form.width, bits_of(abs(x))
    digits = (bits & form.fraction_mask) | (1 << form.fraction_bits)
    first, second, third = _window(bits >> form.fraction_bits, x)
    # Two words of the product, as a fixed-point number with two bits before the point.
    partial = digits * second
    low = partial + _multiply_high(digits, third)
    high = digits * first + _multiply_high(digits, second) + (low < partial).select(low.like(1), 0)
    quadrant = (high + (1 << (width - 3))) >> (width - 2)
    # Both words are read as signed, so that they do not cancel; the high one repays the loan.
    high = high - (quadrant << (width - 2)) + (low >> (width - 1))
    coarse, fine = (word.bitcast(form.signed).convert(x.dtype) for word in (high, low))
    r = fma(fine, 2.0**-width, coarse) * (math.pi / 2 ** (width - 1))
    r = (abs(x) < math.inf).select(flip_sign(r, bits_of(x)), math.nan)
    return (x < 0).select(-quadrant, quadrant), r


def _window(exponent: Scalar, x: Scalar) -> list[Scalar]:
    """Three words of 2/pi, from the first digit whose product with x is no multiple of 4."""
    form = layout(x)
    width, step = form.width, form.width // 4
    text = "0" * step + coefficients.TWO_OVER_PI
    table = [int(text[i : i + step], 16) for i in range(0, len(text), step)]
    offset = width - form.bias - form.fraction_bits - 2
    start = exponent + offset
    index, shift = start >> (width.bit_length() - 1), start & (width - 1)
    words = [start.like(word) for word in table[:4]]
    for i in range(1, (2 * form.bias + offset) // width + 1):
        is_here = index.equals(i)
        words = [is_here.select(table[i + k], word) for k, word in enumerate(words)]
    return [(words[k] << shift) | (words[k + 1] >> 1 >> (width - 1 - shift)) for k in range(3)]


def _multiply_high(a: Scalar, b: Scalar) -> Scalar:
    """The upper word of an unsigned product, with no wider type."""
    half = a.dtype.itemsize * 4
    mask = (1 << half) - 1
    a_high, a_low, b_high, b_low = a >> half, a & mask, b >> half, b & mask
    middle = a_high * b_low + (a_low * b_low >> half)
    return a_high * b_high + (middle >> half) + ((a_low * b_high + (middle & mask)) >> half)
