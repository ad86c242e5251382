"""Comparisons, and operations on booleans and bits."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from hexir.dialect.op import op, require_dtype
from hexir.dialect.ops.elementwise import Elementwise
from hexir.dialect.types import ALL_DTYPES, BOOL, INTEGERS, Array, DType, TensorType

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
    def meaning(self, a: Array, b: Array) -> Any:
        return a == b

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        return a.equals(b)


@op("hexir.less")
class Less(Comparison):
    def meaning(self, a: Array, b: Array) -> Any:
        return a < b

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        return a < b


@op("hexir.less_equal")
class LessEqual(Comparison):
    def meaning(self, a: Array, b: Array) -> Any:
        return a <= b

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        return a <= b


@op("hexir.and")
class And(Bitwise):
    def meaning(self, a: Array, b: Array) -> Any:
        return a & b

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        return a & b


@op("hexir.or")
class Or(Bitwise):
    def meaning(self, a: Array, b: Array) -> Any:
        return a | b

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        return a | b


@op("hexir.xor")
class Xor(Bitwise):
    def meaning(self, a: Array, b: Array) -> Any:
        return a ^ b

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        return a ^ b


@op("hexir.not")
class Not(Bitwise):
    def meaning(self, x: Array) -> Any:
        return ~x

    def element(self, x: Scalar) -> Scalar:
        return ~x


@op("hexir.shift_left")
class ShiftLeft(Elementwise):
    """Shifting by the width or more leaves 0."""

    accepts = INTEGERS

    def meaning(self, a: Array, b: Array) -> Any:
        return a << b

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        last = a.dtype.itemsize * 8 - 1
        return (b & ~last).equals(0).select(a << (b & last), 0)


@op("hexir.shift_right")
class ShiftRight(Elementwise):
    """Shifting by the width or more leaves only the sign."""

    accepts = INTEGERS

    def meaning(self, a: Array, b: Array) -> Any:
        return a >> b

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        last = a.dtype.itemsize * 8 - 1
        return (b & ~last).equals(0).select(a >> (b & last), a >> last >> 1)
