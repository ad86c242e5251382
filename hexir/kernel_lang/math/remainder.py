"""C's fmod, exactly."""

import math

from hexir.kernel_lang.math.control import repeat
from hexir.kernel_lang.math.floats import at_least, bits_of, copysign, high_half, layout, normalised
from hexir.kernel_lang.scalar import Scalar, fma


def remainder(a: Scalar, b: Scalar) -> Scalar:
    """Long division, by as many digits at a time as can be multiplied back exactly."""
    form, divisor = layout(a), abs(b)
    fraction = bits_of(normalised(divisor)[0]) & form.fraction_mask
    significand = (fraction | bits_of(a.like(1))).bitcast(a.dtype)

    def shorten(rest: Scalar) -> Scalar:
        leading_power = (bits_of(rest) & ~form.fraction_mask).bitcast(a.dtype)
        multiple = significand * (leading_power * 2.0 ** (1 - form.fraction_bits // 2))
        multiple = (multiple > divisor).select(multiple, divisor)
        quotient = at_least((rest / multiple).apply("math.floor"), 1)
        high = high_half(multiple)
        rest = fma(-quotient, multiple - high, fma(-quotient, high, rest))
        return (rest < 0).select(rest + multiple, rest)

    start = ((abs(a) < math.inf) & (divisor > 0)).select(abs(a), math.nan)
    return copysign(repeat(shorten, start, as_long_as=lambda rest: rest >= divisor), a)
