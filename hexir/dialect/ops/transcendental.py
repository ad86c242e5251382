"""Transcendental functions. Targets expand each `math` op into plain arithmetic."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from hexir.dialect.op import op
from hexir.dialect.ops.elementwise import Elementwise
from hexir.dialect.types import Array

if TYPE_CHECKING:
    from hexir.kernel_lang.scalar import Scalar


class Transcendental(Elementwise):
    cost = 20


class MathFunction(Transcendental):
    """Means NumPy's `ufunc`, and is built as the op of the same name in MLIR's math dialect."""

    ufunc: ClassVar[np.ufunc]

    def meaning(self, x: Array) -> Any:
        return self.ufunc(x)

    def element(self, x: Scalar) -> Scalar:
        return x.apply(self.name.replace("hexir.", "math."))


@op("hexir.exp")
class Exp(MathFunction):
    ufunc = np.exp


@op("hexir.expm1")
class Expm1(MathFunction):
    ufunc = np.expm1


@op("hexir.log")
class Log(MathFunction):
    ufunc = np.log


@op("hexir.log1p")
class Log1p(MathFunction):
    ufunc = np.log1p


@op("hexir.sin")
class Sin(MathFunction):
    ufunc = np.sin


@op("hexir.cos")
class Cos(MathFunction):
    ufunc = np.cos


@op("hexir.tan")
class Tan(MathFunction):
    ufunc = np.tan


@op("hexir.asin")
class Asin(MathFunction):
    ufunc = np.arcsin


@op("hexir.acos")
class Acos(MathFunction):
    ufunc = np.arccos


@op("hexir.atan")
class Atan(MathFunction):
    ufunc = np.arctan


@op("hexir.sinh")
class Sinh(MathFunction):
    ufunc = np.sinh


@op("hexir.cosh")
class Cosh(MathFunction):
    ufunc = np.cosh


@op("hexir.tanh")
class Tanh(MathFunction):
    ufunc = np.tanh


@op("hexir.asinh")
class Asinh(MathFunction):
    ufunc = np.arcsinh


@op("hexir.acosh")
class Acosh(MathFunction):
    ufunc = np.arccosh


@op("hexir.atanh")
class Atanh(MathFunction):
    ufunc = np.arctanh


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
