"""Transcendental functions. Targets expand each `math` op into plain arithmetic."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from hexir.dialect.op import op
from hexir.dialect.ops.elementwise import Elementwise
from hexir.dialect.types import Array

if TYPE_CHECKING:
    from hexir.kernel_lang.scalar import Scalar


class Transcendental(Elementwise):
    cost = 20


@op("hexir.exp")
class Exp(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.exp(x)

    def element(self, x: Scalar) -> Scalar:
        return x.apply("math.exp")


@op("hexir.expm1")
class Expm1(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.expm1(x)

    def element(self, x: Scalar) -> Scalar:
        return x.apply("math.expm1")


@op("hexir.log")
class Log(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.log(x)

    def element(self, x: Scalar) -> Scalar:
        return x.apply("math.log")


@op("hexir.log1p")
class Log1p(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.log1p(x)

    def element(self, x: Scalar) -> Scalar:
        return x.apply("math.log1p")


@op("hexir.sin")
class Sin(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.sin(x)

    def element(self, x: Scalar) -> Scalar:
        return x.apply("math.sin")


@op("hexir.cos")
class Cos(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.cos(x)

    def element(self, x: Scalar) -> Scalar:
        return x.apply("math.cos")


@op("hexir.tan")
class Tan(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.tan(x)

    def element(self, x: Scalar) -> Scalar:
        return x.apply("math.tan")


@op("hexir.asin")
class Asin(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.arcsin(x)

    def element(self, x: Scalar) -> Scalar:
        return x.apply("math.asin")


@op("hexir.acos")
class Acos(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.arccos(x)

    def element(self, x: Scalar) -> Scalar:
        return x.apply("math.acos")


@op("hexir.atan")
class Atan(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.arctan(x)

    def element(self, x: Scalar) -> Scalar:
        return x.apply("math.atan")


@op("hexir.sinh")
class Sinh(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.sinh(x)

    def element(self, x: Scalar) -> Scalar:
        return x.apply("math.sinh")


@op("hexir.cosh")
class Cosh(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.cosh(x)

    def element(self, x: Scalar) -> Scalar:
        return x.apply("math.cosh")


@op("hexir.tanh")
class Tanh(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.tanh(x)

    def element(self, x: Scalar) -> Scalar:
        return x.apply("math.tanh")


@op("hexir.asinh")
class Asinh(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.arcsinh(x)

    def element(self, x: Scalar) -> Scalar:
        return x.apply("math.asinh")


@op("hexir.acosh")
class Acosh(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.arccosh(x)

    def element(self, x: Scalar) -> Scalar:
        return x.apply("math.acosh")


@op("hexir.atanh")
class Atanh(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.arctanh(x)

    def element(self, x: Scalar) -> Scalar:
        return x.apply("math.atanh")


@op("hexir.atan2")
class Atan2(Transcendental):
    def meaning(self, y: Array, x: Array) -> Any:
        return np.arctan2(y, x)

    def element(self, y: Scalar, x: Scalar) -> Scalar:
        return y.apply("math.atan2", x)


@op("hexir.erf")
class Erf(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.vectorize(math.erf, otypes=[np.float64])(x)

    def element(self, x: Scalar) -> Scalar:
        return x.apply("math.erf")
