"""The arithmetic that NVIDIA's chips have instructions for."""

from __future__ import annotations

import math
from collections.abc import Callable

from mlir.dialects import llvm

from hexir.dialect.types import F32, U16, U32, DType
from hexir.kernel_lang import scalar
from hexir.kernel_lang.math import Arithmetic, coefficients
from hexir.kernel_lang.math.floats import approximate, at_most, clamp
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.vectors import pack, unpack, widened

_LOG2_E = 1 / math.log(2)
# From here on, erfc is 0 and tanh is 1 in f32.
_SATURATED = 11


def intrinsic(name: str, dtype: DType, *operands: Scalar) -> Scalar:
    """An intrinsic of LLVM's that takes no vectors, lane by lane."""
    kind, width = scalar.register_type(dtype), max(x.lanes or 1 for x in operands)
    lanes = zip(*(unpack(widened(x, width)) for x in operands), strict=True)
    calls = (llvm.call_intrinsic(kind, name, [x.value for x in each], [], []) for each in lanes)
    return pack([Scalar(result, dtype) for result in calls])


def permuted(low: Scalar, high: Scalar, selector: Scalar | int) -> Scalar:
    """Each of the selector's four hexadecimal digits picks one of the eight bytes."""
    return intrinsic("llvm.nvvm.prmt", low.dtype, low, high, low.like(selector))


class ExactArithmetic(Arithmetic):
    def widen(self, bits: Scalar, dtype: DType) -> Scalar:
        return bits.bitcast(dtype).convert(F32)

    def narrow(self, element: Scalar, dtype: DType) -> Scalar:
        return element.convert(dtype).bitcast(U16)

    def larger(self, a: Scalar, b: Scalar) -> Scalar:
        return intrinsic("llvm.maxnum", a.dtype, a, b)

    def bytes_as_floats(self, word: Scalar) -> list[Scalar]:
        # A conversion has an eighth of the throughput, so each byte becomes the low bits of 2^23.
        power = scalar.constant(0x4B000000, U32)
        return [permuted(word, power, 0x7440 + n).bitcast(F32) - 2**23 for n in range(4)]


class FastArithmetic(ExactArithmetic):
    """With the special function unit, whose errors of about 2^-21 no 16-bit result shows."""

    def exp_of_nonpositive(self, x: Scalar) -> Scalar:
        return intrinsic("llvm.nvvm.ex2.approx.ftz", F32, x * _LOG2_E)

    def expansion(self, name: str) -> Callable[..., Scalar] | None:
        exact = super().expansion(name)
        fast = {"math.exp": self._exp, "math.erfc": self._erfc, "math.tanh": self._tanh}.get(name)
        if exact is None or fast is None:
            return exact
        return lambda x: fast(x) if x.dtype == F32 else exact(x)

    def _exp(self, x: Scalar) -> Scalar:
        return intrinsic("llvm.nvvm.ex2.approx", F32, x * _LOG2_E)

    def _erfc(self, x: Scalar) -> Scalar:
        y = at_most(abs(x), _SATURATED)
        tail = self.exp_of_nonpositive(-y * y) * approximate(coefficients.ERFC, y, _quotient)
        return (x < 0).select(2 - tail, tail)

    def _tanh(self, x: Scalar) -> Scalar:
        x = clamp(x, -_SATURATED, _SATURATED)
        return clamp(x * approximate(coefficients.TANH, x * x, _quotient), -1, 1)


def _quotient(a: Scalar, b: Scalar) -> Scalar:
    return a * intrinsic("llvm.nvvm.rcp.approx.ftz.f", F32, b)
