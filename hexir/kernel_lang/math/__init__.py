"""The `math` ops as plain arithmetic, on f32 and f64 scalars and vectors, for every device.

Nothing here needs a fused multiply-add, and f32 needs no 64-bit type. Float arithmetic must be
done as written, never reassociated. sin, cos and tan hold an `scf.if`, and remf an `scf.while`.
"""

from collections.abc import Callable

from hexir.dialect.types import F32, U16, DType
from hexir.kernel_lang.math import exponential, logarithm, trigonometry
from hexir.kernel_lang.math.exponential import exp_of_nonpositive
from hexir.kernel_lang.math.floats import copysign, narrow_to_half, widen_half
from hexir.kernel_lang.math.remainder import remainder
from hexir.kernel_lang.scalar import Scalar

__all__ = ["EXPANSIONS", "Arithmetic", "exp_of_nonpositive", "narrow_to_half", "widen_half"]

EXPANSIONS: dict[str, Callable[..., Scalar]] = {
    "arith.remf": remainder,
    "math.acos": trigonometry.acos,
    "math.acosh": logarithm.acosh,
    "math.asin": trigonometry.asin,
    "math.asinh": logarithm.asinh,
    "math.atan": trigonometry.atan,
    "math.atan2": trigonometry.atan2,
    "math.atanh": logarithm.atanh,
    "math.copysign": copysign,
    "math.cos": trigonometry.cos,
    "math.cosh": exponential.cosh,
    "math.erf": exponential.erf,
    "math.erfc": exponential.erfc,
    "math.exp": exponential.exp,
    "math.expm1": exponential.expm1,
    "math.log": logarithm.log,
    "math.log1p": logarithm.log1p,
    "math.powf": logarithm.power,
    "math.sin": trigonometry.sin,
    "math.sinh": exponential.sinh,
    "math.tan": trigonometry.tan,
    "math.tanh": exponential.tanh,
}


class Arithmetic:
    """How ops that not every machine has are computed. A target may override any of it."""

    def widen(self, bits: Scalar, dtype: DType) -> Scalar:
        return widen_half(bits.bitcast(U16), dtype)

    def narrow(self, element: Scalar, dtype: DType) -> Scalar:
        return narrow_to_half(element, dtype)

    def exp_of_nonpositive(self, x: Scalar) -> Scalar:
        return exp_of_nonpositive(x)

    def larger(self, a: Scalar, b: Scalar) -> Scalar:
        """Either, if one is NaN."""
        return (a > b).select(a, b)

    def bytes_as_floats(self, word: Scalar) -> list[Scalar]:
        """The four unsigned bytes of a u32, from the lowest."""
        return [(word >> shift & 0xFF).convert(F32) for shift in (0, 8, 16, 24)]

    def expansion(self, name: str) -> Callable[..., Scalar] | None:
        """What to build in place of the MLIR op `name`, if anything."""
        return EXPANSIONS.get(name)
