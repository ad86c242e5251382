"""The circular functions and their inverses."""

import math

from hexir.kernel_lang.math import coefficients
from hexir.kernel_lang.math.angles import reduce_angle
from hexir.kernel_lang.math.floats import approximate, bits_of, flip_sign, layout
from hexir.kernel_lang.scalar import Scalar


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
