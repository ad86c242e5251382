"""Transcendental functions. Targets expand each `math` op into plain arithmetic."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from hexir.dialect.op import op
from hexir.dialect.ops.elementwise import Elementwise

if TYPE_CHECKING:
    from hexir.kernel_lang.scalar import Scalar


class Transcendental(Elementwise):
    cost = 20


class MathFunction(Transcendental):
    """Built as the op of the same name in MLIR's math dialect."""

    def element(self, x: Scalar) -> Scalar:
        return x.apply(self.name.replace("hexir.", "math."))


@op("hexir.exp")
class Exp(MathFunction):
    meaning = np.exp


@op("hexir.expm1")
class Expm1(MathFunction):
    meaning = np.expm1


@op("hexir.log")
class Log(MathFunction):
    meaning = np.log


@op("hexir.log1p")
class Log1p(MathFunction):
    meaning = np.log1p


@op("hexir.sin")
class Sin(MathFunction):
    meaning = np.sin


@op("hexir.cos")
class Cos(MathFunction):
    meaning = np.cos


@op("hexir.tan")
class Tan(MathFunction):
    meaning = np.tan


@op("hexir.asin")
class Asin(MathFunction):
    meaning = np.arcsin


@op("hexir.acos")
class Acos(MathFunction):
    meaning = np.arccos


@op("hexir.atan")
class Atan(MathFunction):
    meaning = np.arctan


@op("hexir.sinh")
class Sinh(MathFunction):
    meaning = np.sinh


@op("hexir.cosh")
class Cosh(MathFunction):
    meaning = np.cosh


@op("hexir.tanh")
class Tanh(MathFunction):
    meaning = np.tanh


@op("hexir.asinh")
class Asinh(MathFunction):
    meaning = np.arcsinh


@op("hexir.acosh")
class Acosh(MathFunction):
    meaning = np.arccosh


@op("hexir.atanh")
class Atanh(MathFunction):
    meaning = np.arctanh


@op("hexir.atan2")
class Atan2(Transcendental):
    meaning = np.arctan2

    def element(self, y: Scalar, x: Scalar) -> Scalar:
        return y.apply("math.atan2", x)


@op("hexir.erf")
class Erf(MathFunction):
    meaning = np.vectorize(math.erf, otypes=[np.float64])


@op("hexir.erfc")
class Erfc(MathFunction):
    meaning = np.vectorize(math.erfc, otypes=[np.float64])
