"""Comparisons, and operations on booleans and bits."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from hexir.dialect.op import op, require_dtype
from hexir.dialect.ops.elementwise import Elementwise
from hexir.dialect.types import ALL_DTYPES, BOOL, INTEGERS, DType, TensorType

if TYPE_CHECKING:
    from hexir.kernel_lang.scalar import Scalar


class Comparison(Elementwise):
    def result_dtype(self, *operands: TensorType) -> DType:
        require_dtype(ALL_DTYPES, *operands)
        return BOOL


class Bitwise(Elementwise):
    accepts = INTEGERS | {BOOL}


@op("hexir.equal")
class Equal(Comparison):
    meaning = np.equal

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        return a.equals(b)


@op("hexir.less")
class Less(Comparison):
    meaning = np.less

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        return a < b


@op("hexir.less_equal")
class LessEqual(Comparison):
    meaning = np.less_equal

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        return a <= b


@op("hexir.and")
class And(Bitwise):
    meaning = np.bitwise_and

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        return a & b


@op("hexir.or")
class Or(Bitwise):
    meaning = np.bitwise_or

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        return a | b


@op("hexir.xor")
class Xor(Bitwise):
    meaning = np.bitwise_xor

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        return a ^ b


@op("hexir.not")
class Not(Bitwise):
    meaning = np.invert

    def element(self, x: Scalar) -> Scalar:
        return ~x


@op("hexir.shift_left")
class ShiftLeft(Elementwise):
    """Shifting by the width or more leaves 0."""

    accepts = INTEGERS
    meaning = np.left_shift

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        last = a.dtype.itemsize * 8 - 1
        return (b & ~last).equals(0).select(a << (b & last), 0)


@op("hexir.shift_right")
class ShiftRight(Elementwise):
    """Shifting by the width or more leaves only the sign."""

    accepts = INTEGERS
    meaning = np.right_shift

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        last = a.dtype.itemsize * 8 - 1
        return (b & ~last).equals(0).select(a >> (b & last), a >> last >> 1)
