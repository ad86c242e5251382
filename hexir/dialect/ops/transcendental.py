"""Transcendental functions. Targets expand each `math` op into plain arithmetic."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from hexir.dialect.op import op
from hexir.dialect.ops.elementwise import Elementwise
from hexir.dialect.types import Array
from hexir.kernel.scalar import Scalar, apply


class Transcendental(Elementwise):
    cost = 20


@op("hexir.exp")
class Exp(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.exp(x)

    def element(self, x: Scalar) -> Scalar:
        return apply("math.exp", x)


@op("hexir.expm1")
class Expm1(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.expm1(x)

    def element(self, x: Scalar) -> Scalar:
        return apply("math.expm1", x)


@op("hexir.log")
class Log(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.log(x)

    def element(self, x: Scalar) -> Scalar:
        return apply("math.log", x)


@op("hexir.log1p")
class Log1p(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.log1p(x)

    def element(self, x: Scalar) -> Scalar:
        return apply("math.log1p", x)


@op("hexir.sin")
class Sin(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.sin(x)

    def element(self, x: Scalar) -> Scalar:
        return apply("math.sin", x)


@op("hexir.cos")
class Cos(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.cos(x)

    def element(self, x: Scalar) -> Scalar:
        return apply("math.cos", x)


@op("hexir.tan")
class Tan(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.tan(x)

    def element(self, x: Scalar) -> Scalar:
        return apply("math.tan", x)


@op("hexir.asin")
class Asin(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.arcsin(x)

    def element(self, x: Scalar) -> Scalar:
        return apply("math.asin", x)


@op("hexir.acos")
class Acos(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.arccos(x)

    def element(self, x: Scalar) -> Scalar:
        return apply("math.acos", x)


@op("hexir.atan")
class Atan(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.arctan(x)

    def element(self, x: Scalar) -> Scalar:
        return apply("math.atan", x)


@op("hexir.sinh")
class Sinh(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.sinh(x)

    def element(self, x: Scalar) -> Scalar:
        return apply("math.sinh", x)


@op("hexir.cosh")
class Cosh(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.cosh(x)

    def element(self, x: Scalar) -> Scalar:
        return apply("math.cosh", x)


@op("hexir.tanh")
class Tanh(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.tanh(x)

    def element(self, x: Scalar) -> Scalar:
        return apply("math.tanh", x)


@op("hexir.asinh")
class Asinh(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.arcsinh(x)

    def element(self, x: Scalar) -> Scalar:
        return apply("math.asinh", x)


@op("hexir.acosh")
class Acosh(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.arccosh(x)

    def element(self, x: Scalar) -> Scalar:
        return apply("math.acosh", x)


@op("hexir.atanh")
class Atanh(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.arctanh(x)

    def element(self, x: Scalar) -> Scalar:
        return apply("math.atanh", x)


@op("hexir.atan2")
class Atan2(Transcendental):
    def meaning(self, y: Array, x: Array) -> Any:
        return np.arctan2(y, x)

    def element(self, y: Scalar, x: Scalar) -> Scalar:
        return apply("math.atan2", y, x)


@op("hexir.erf")
class Erf(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.vectorize(math.erf, otypes=[np.float64])(x)

    def element(self, x: Scalar) -> Scalar:
        return apply("math.erf", x)
