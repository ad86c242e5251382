"""Windows, and special functions from their series and integrals. They are computed in f64."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from hexir.dialect import ops
from hexir.dialect.abstract_builder import AnyBuilder
from hexir.dialect.dims import Dim
from hexir.dialect.op import require
from hexir.dialect.types import F64
from hexir.frontend.pytorch.registry import aten, rule
from hexir.frontend.tensorlib.tensor import Tensor, elementwise, iota, total, where

Function = Callable[[Tensor], Tensor]

# B2, B4 and so on. From _LARGE on, Stirling's series with these is as exact as f64.
_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6
_LARGE = 10


def _in_f64(*targets: object) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        rule(*targets)(lambda x: function(x.cast(F64)))
        return function

    return register


def _polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The constant term comes first."""
    first, *rest = coefficients
    return _polynomial(x, rest) * x + first if rest else x.like(first)


def _log(x: Tensor) -> Tensor:
    return x.apply(ops.Log())


def _exp(x: Tensor) -> Tensor:
    return x.apply(ops.Exp())


def _reflected(x: Tensor) -> tuple[Tensor, Tensor]:
    """1 - x where x is negative, and pi times the distance of x from the nearest integer."""
    return where(x < 0, 1 - x, x), (x - x.apply(ops.Round())) * math.pi


@_in_f64(aten.lgamma)
def log_gamma(x: Tensor) -> Tensor:
    y, angle = _reflected(x)
    z = where(y < _LARGE, y + _LARGE, y)
    terms = [b / (2 * n * (2 * n - 1)) for n, b in enumerate(_BERNOULLI, 1)]
    large = (z - 0.5) * _log(z) - z + math.log(math.tau) / 2 + _polynomial(1 / (z * z), terms) / z
    rising = math.prod((y + step for step in range(1, _LARGE)), start=y)
    result = where(y < _LARGE, large - _log(rising), large)
    result = where(x < 0, _log(math.pi / abs(angle.apply(ops.Sin()))) - result, result)
    return where(abs(x).equals(math.inf), math.inf, where(x.equals(1) | x.equals(2), 0, result))


@_in_f64(aten.digamma)
def digamma(x: Tensor) -> Tensor:
    y, angle = _reflected(x)
    z = y + _LARGE
    terms = [0, *(b / (2 * n) for n, b in enumerate(_BERNOULLI, 1))]
    large = _log(z) - 0.5 / z - _polynomial(1 / (z * z), terms)
    result = large - total([1 / y, *(1 / (y + step) for step in range(1, _LARGE))])
    mirrored = where(angle.equals(0), math.nan, result - math.pi / angle.apply(ops.Tan()))
    return where(x < 0, mirrored, result)


@rule(aten.polygamma)
def polygamma(order: int, x: Tensor) -> Tensor:
    require(order == 0, "only the order 0 is supported")
    return digamma(x.cast(F64))


def _inverse_erf(y: Tensor, rest: Tensor) -> Tensor:
    """For y from 0 to 1, where `rest` is 1 - y, unrounded. Halley's method refines Winitzki's guess."""
    log = where(y < 0.5, (-y * y).apply(ops.Log1p()), _log(rest * (1 + y)))
    half = 2 / (math.pi * 0.147) + log / 2
    x = abs((half * half - log / 0.147).apply(ops.Sqrt()) - half).apply(ops.Sqrt())
    for _ in range(4):
        excess = where(y < 0.5, x.apply(ops.Erf()) - y, rest - x.apply(ops.Erfc()))
        x = x - excess / (2 / math.sqrt(math.pi) * _exp(-x * x) + x * excess)
    return where(rest.equals(0), math.inf, x)


@_in_f64(aten.erfinv)
def inverse_erf(y: Tensor) -> Tensor:
    return elementwise(ops.CopySign(), _inverse_erf(abs(y), 1 - abs(y)), y)


@_in_f64(aten.special_ndtri)
def normal_quantile(p: Tensor) -> Tensor:
    x = _inverse_erf(abs(2 * p - 1), 2 * where(p < 0.5, p, 1 - p)) * math.sqrt(2)
    return where(p < 0.5, -x, x)


@_in_f64(aten.special_erfcx)
def scaled_erfc(x: Tensor) -> Tensor:
    terms = [math.prod(0.5 - k for k in range(1, n + 1)) for n in range(9)]
    far = _polynomial(1 / (x * x), terms) / (x * math.sqrt(math.pi))
    return where(x > 20, far, _exp(x * x) * x.apply(ops.Erfc()))


def _scaled_bessel(x: Tensor, order: int) -> Tensor:
    """The modified function of order 0 or 1, over exp(|x|). The midpoint rule converges quickly,
    since the integrand is periodic; far out, Hankel's series takes over."""
    points, size = 32, abs(x)
    angles = (iota(x.g, points).cast(F64) + 0.5) * (math.pi / points)
    heights = _exp(size.unsqueeze(-1) * (angles.apply(ops.Cos()) - 1))
    near = (heights * angles.apply(ops.Sin()) ** 2).mean(-1) * size if order else heights.mean(-1)
    factors = [((2 * k - 1) ** 2 - 4 * order) / (8 * k) for k in range(1, 13)]
    terms = [math.prod(factors[:n]) for n in range(len(factors) + 1)]
    result = where(
        size < 40, near, _polynomial(1 / size, terms) / (size * math.tau).apply(ops.Sqrt())
    )
    return elementwise(ops.CopySign(), result, x) if order else result


_in_f64(aten.special_i0e)(lambda x: _scaled_bessel(x, 0))
_in_f64(aten.special_i1e)(lambda x: _scaled_bessel(x, 1))
_in_f64(aten.i0, aten.special_modified_bessel_i0)(lambda x: _scaled_bessel(x, 0) * _exp(abs(x)))
_in_f64(aten.special_i1, aten.special_modified_bessel_i1)(
    lambda x: _scaled_bessel(x, 1) * _exp(abs(x))
)


def _cosine_window(g: AnyBuilder, length: Dim, is_periodic: bool, *weights: float) -> Tensor:
    places = iota(g, length).cast(F64)
    angles = places * math.tau / (places.like(length) - int(not is_periodic))
    terms = ((angles * n).apply(ops.Cos()) * (-1) ** n * w for n, w in enumerate(weights))
    return where(places.like(length).equals(1), 1, total(terms))


@rule(aten.hamming_window)
def hamming_window(
    length: Dim, is_periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, *, g: AnyBuilder
) -> Tensor:
    return _cosine_window(g, length, is_periodic, alpha, beta)


@rule(aten.blackman_window)
def blackman_window(length: Dim, is_periodic: bool = True, *, g: AnyBuilder) -> Tensor:
    return _cosine_window(g, length, is_periodic, 0.42, 0.5, 0.08)
