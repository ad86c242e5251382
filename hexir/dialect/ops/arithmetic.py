"""Arithmetic and rounding. Integers wrap, and no division traps."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from hexir.dialect.op import op
from hexir.dialect.ops.elementwise import Elementwise
from hexir.dialect.types import ALL_DTYPES, INTEGERS, NUMBERS, SIGNED, Array

if TYPE_CHECKING:
    from hexir.kernel_lang.scalar import Scalar


@op("hexir.add")
class Add(Elementwise):
    accepts = NUMBERS
    meaning = np.add

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        return a + b


@op("hexir.sub")
class Sub(Elementwise):
    accepts = NUMBERS
    meaning = np.subtract

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        return a - b


@op("hexir.mul")
class Mul(Elementwise):
    accepts = NUMBERS
    meaning = np.multiply

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        return a * b


def _trapless_divisor(b: Scalar) -> Scalar:
    traps = b.equals(0) | b.equals(-1) if b.dtype in SIGNED else b.equals(0)
    return traps.select(1, b)


@op("hexir.div")
class Div(Elementwise):
    """Integers truncate towards zero, and give 0 when divided by zero."""

    accepts = NUMBERS
    cost = 4

    def meaning(self, a: Array, b: Array) -> Any:
        return (a - np.fmod(a, b)) // b if a.dtype in INTEGERS else a / b

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        if a.is_float:
            return a / b
        quotient = b.equals(0).select(0, a / _trapless_divisor(b))
        return b.equals(-1).select(-a, quotient) if a.dtype in SIGNED else quotient


@op("hexir.rem")
class Rem(Elementwise):
    """The remainder with the sign of `a`, as in C."""

    accepts = NUMBERS
    cost = 10
    meaning = np.fmod

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        if a.is_float:
            return a.apply("arith.remf", b)
        return a.apply("arith.remsi" if a.dtype in SIGNED else "arith.remui", _trapless_divisor(b))


@op("hexir.mod")
class Mod(Elementwise):
    """The remainder with the sign of `b`, as in Python."""

    accepts = NUMBERS
    cost = 10
    meaning = np.mod

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        rest = Rem().element(a, b)
        return (rest.differs(0) & ((rest < 0) ^ (b < 0))).select(rest + b, rest)


@op("hexir.pow")
class Pow(Elementwise):
    """A negative power of an integer truncates towards zero."""

    accepts = NUMBERS
    cost = 40

    def meaning(self, a: Array, b: Array) -> Any:
        if a.dtype not in INTEGERS:
            return a**b
        return np.where(b >= 0, a ** np.maximum(b, 0), (abs(a) == 1) * a ** (b & 1))

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        if a.is_float:
            return a.apply("math.powf", b)
        result, square = a.like(1), a
        for bit in range(a.dtype.itemsize * 8):
            result = ((b >> bit) & 1).equals(1).select(result * square, result)
            square = square * square
        return ((b < 0) & abs(a).differs(1)).select(0, result)


@op("hexir.max")
class Max(Elementwise):
    """NaN if either operand is."""

    accepts = ALL_DTYPES
    meaning = np.maximum

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        return a.maximum(b)


@op("hexir.min")
class Min(Elementwise):
    """NaN if either operand is."""

    accepts = ALL_DTYPES
    meaning = np.minimum

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        return a.minimum(b)


@op("hexir.neg")
class Neg(Elementwise):
    accepts = NUMBERS
    meaning = np.negative

    def element(self, x: Scalar) -> Scalar:
        return -x


@op("hexir.abs")
class Abs(Elementwise):
    accepts = NUMBERS
    meaning = np.absolute

    def element(self, x: Scalar) -> Scalar:
        return abs(x)


@op("hexir.sign")
class Sign(Elementwise):
    accepts = NUMBERS
    meaning = np.sign

    def element(self, x: Scalar) -> Scalar:
        return (x > 0).select(1, (x < 0).select(-1, x))


@op("hexir.copysign")
class CopySign(Elementwise):
    meaning = np.copysign

    def element(self, a: Scalar, b: Scalar) -> Scalar:
        return a.apply("math.copysign", b)


@op("hexir.floor")
class Floor(Elementwise):
    meaning = np.floor

    def element(self, x: Scalar) -> Scalar:
        return x.apply("math.floor")


@op("hexir.ceil")
class Ceil(Elementwise):
    meaning = np.ceil

    def element(self, x: Scalar) -> Scalar:
        return x.apply("math.ceil")


@op("hexir.round")
class Round(Elementwise):
    """Halves go to the even neighbour."""

    meaning = np.rint

    def element(self, x: Scalar) -> Scalar:
        return x.apply("math.roundeven")


@op("hexir.sqrt")
class Sqrt(Elementwise):
    cost = 4
    meaning = np.sqrt

    def element(self, x: Scalar) -> Scalar:
        return x.apply("math.sqrt")
