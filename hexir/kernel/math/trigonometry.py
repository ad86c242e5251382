"""The circular functions and their inverses."""

import math

from hexir.kernel.math import coefficients
from hexir.kernel.math.angles import reduce_angle
from hexir.kernel.math.floats import approximate, bits_of, flip_sign, layout
from hexir.kernel.scalar import Scalar, apply, select


def sin(x: Scalar) -> Scalar:
    return _sine(*reduce_angle(x))


def cos(x: Scalar) -> Scalar:
    quadrant, r = reduce_angle(x)
    return _sine(quadrant + 1, r)


def tan(x: Scalar) -> Scalar:
    quadrant, r = reduce_angle(x)
    sine, cosine = _sine_and_cosine(r)
    is_even = (quadrant & 1).equals(0)
    return select(is_even, sine, -cosine) / select(is_even, cosine, sine)


def atan2(y: Scalar, x: Scalar) -> Scalar:
    rise, run = abs(y), abs(x)
    is_steep = rise > run
    slope = select(is_steep, run, rise) / select(is_steep, rise, run)
    # Two zeros or two infinities have a direction, though no quotient.
    slope = select(rise.equals(run), select(rise.equals(0), rise, 1), slope)
    angle = slope * approximate(coefficients.ATAN, slope * slope)
    angle = select(is_steep, math.pi / 2 - angle, angle)
    angle = select(x.bitcast(layout(x).signed) < 0, math.pi - angle, angle)
    return flip_sign(angle, bits_of(y))


def atan(x: Scalar) -> Scalar:
    return atan2(x, x.like(1))


def asin(x: Scalar) -> Scalar:
    return atan2(x, _other_side(x))


def acos(x: Scalar) -> Scalar:
    return atan2(_other_side(x), x)


def _other_side(x: Scalar) -> Scalar:
    return apply("math.sqrt", (1 - x) * (1 + x))


def _sine(quadrant: Scalar, r: Scalar) -> Scalar:
    value = select((quadrant & 1).equals(0), *_sine_and_cosine(r))
    return flip_sign(value, quadrant << (layout(r).width - 2))


def _sine_and_cosine(r: Scalar) -> tuple[Scalar, Scalar]:
    square = r * r
    return r * approximate(coefficients.SIN, square), approximate(coefficients.COS, square)
