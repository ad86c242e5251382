"""Activation functions."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from hexir.dialect.op import op
from hexir.dialect.ops.elementwise import Elementwise
from hexir.dialect.ops.transcendental import Transcendental
from hexir.dialect.types import NUMBERS, Array

if TYPE_CHECKING:
    from hexir.kernel_lang.scalar import Scalar


@op("hexir.relu")
class Relu(Elementwise):
    accepts = NUMBERS

    def meaning(self, x: Array) -> Any:
        return np.maximum(x, 0)

    def element(self, x: Scalar) -> Scalar:
        return (x < 0).select(0, x)


@op("hexir.leaky_relu")
class LeakyRelu(Elementwise):
    alpha: float

    def meaning(self, x: Array) -> Any:
        return np.where(x < 0, self.alpha * x, x)

    def element(self, x: Scalar) -> Scalar:
        return (x < 0).select(self.alpha * x, x)


@op("hexir.elu")
class Elu(Transcendental):
    alpha: float

    def meaning(self, x: Array) -> Any:
        return np.where(x < 0, self.alpha * np.expm1(x), x)

    def element(self, x: Scalar) -> Scalar:
        return (x < 0).select(self.alpha * x.apply("math.expm1"), x)


@op("hexir.sigmoid")
class Sigmoid(Transcendental):
    def meaning(self, x: Array) -> Any:
        return 1 / (1 + np.exp(-x))

    def element(self, x: Scalar) -> Scalar:
        return 1 / (1 + (-x).apply("math.exp"))


@op("hexir.swish")
class Swish(Transcendental):
    def meaning(self, x: Array) -> Any:
        return x / (1 + np.exp(-x))

    def element(self, x: Scalar) -> Scalar:
        return x / (1 + (-x).apply("math.exp"))


@op("hexir.softplus")
class Softplus(Transcendental):
    def meaning(self, x: Array) -> Any:
        return np.logaddexp(x, 0)

    def element(self, x: Scalar) -> Scalar:
        return (x < 0).select(0, x) + (-abs(x)).apply("math.exp").apply("math.log1p")


@op("hexir.mish")
class Mish(Transcendental):
    def meaning(self, x: Array) -> Any:
        return x * np.tanh(np.logaddexp(x, 0))

    def element(self, x: Scalar) -> Scalar:
        return x * Softplus().element(x).apply("math.tanh")


@op("hexir.gelu")
class Gelu(Transcendental):
    """x times the normal distribution function, or its approximation by tanh."""

    approximate: bool = False

    def meaning(self, x: Array) -> Any:
        if self.approximate:
            return x / (1 + np.exp(-2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
        return x / 2 * np.vectorize(math.erfc, otypes=[np.float64])(-x / math.sqrt(2))

    def element(self, x: Scalar) -> Scalar:
        # Both forms avoid adding 1 to a number near -1, which would lose the left tail.
        if self.approximate:
            slope = -2 * math.sqrt(2 / math.pi)
            return x / (1 + (x * (slope + slope * 0.044715 * (x * x))).apply("math.exp"))
        return 0.5 * x * (x * -math.sqrt(0.5)).apply("math.erfc")
