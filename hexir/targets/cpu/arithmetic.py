"""The arithmetic that some instruction sets have instructions for."""

from __future__ import annotations

import math

from hexir.dialect.types import F16, F32, U16, DType
from hexir.hardware import Cpu
from hexir.kernel_lang.math import Arithmetic
from hexir.kernel_lang.math.floats import copysign
from hexir.kernel_lang.scalar import Scalar


def arithmetic_of(cpu: Cpu) -> Arithmetic:
    return _HardwareF16() if cpu.converts_f16 else Arithmetic()


class _HardwareF16(Arithmetic):
    def widen(self, bits: Scalar, dtype: DType) -> Scalar:
        return bits.bitcast(F16).convert(F32) if dtype == F16 else super().widen(bits, dtype)

    def narrow(self, element: Scalar, dtype: DType) -> Scalar:
        if dtype != F16:
            return super().narrow(element, dtype)
        # The instruction would keep a NaN's payload, which the other instruction sets drop.
        plain = element.is_nan().select(copysign(element.like(math.nan), element), element)
        return plain.convert(F16).bitcast(U16)
