"""The functions that combine or order the elements along an axis."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal

import numpy as np

from hexir.dialect import dims, ops
from hexir.dialect.op import require
from hexir.dialect.types import BOOL, F64, FLOATS, U8
from hexir.frontend.tensorlib.indexing import arg_extreme
from hexir.frontend.tensorlib.tensor import Combine
from hexir.frontend.tracing.array import RULES, Traced, implements
from hexir.frontend.tracing.lifting import cast, lift, replaced, reshaped, widened
from hexir.frontend.tracing.rules.indexing import take_along_axis
from hexir.frontend.tracing.rules.shapes import axes_of, flat_or_along

_COMBINE: dict[np.ufunc, Combine] = {
    np.add: "sum",
    np.multiply: "product",
    np.maximum: "max",
    np.minimum: "min",
    np.logical_or: "max",
    np.logical_and: "min",
}
_ON_BOOLEANS: dict[Combine, Combine] = {"sum": "max", "product": "min"}


def by_ufunc(ufunc: np.ufunc, method: str, a: Traced, axis: Any = 0, **keywords: Any) -> Traced:
    require(ufunc in _COMBINE, f"numpy.{ufunc.__name__}.{method} is not supported")
    if method == "reduce":
        return _reduce(ufunc, a, axis, **keywords)
    return _accumulate(ufunc, a, axis, **keywords)


def _operand(ufunc: np.ufunc, a: Any, dtype: Any) -> tuple[Traced, Combine]:
    """The array in the type that NumPy accumulates it in, and how to combine that type."""
    x = lift(a)
    x = cast(x, ufunc.reduce(np.zeros((1, 1), x.dtype), dtype=dtype).dtype)
    combine = _COMBINE[ufunc]
    return x, _ON_BOOLEANS.get(combine, combine) if x.dtype == BOOL else combine


def _reduce(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Traced:
    x, combine = _operand(ufunc, a, dtype)
    axes = axes_of(x, axis)
    neutral = initial if ufunc.identity is None else ufunc.identity
    may_be_empty = where is not True or any(x.shape[i] == 0 for i in axes)
    require(neutral is not None or not may_be_empty, f"the {combine} of no elements needs initial=")
    if where is not True:
        x = RULES[np.where](where, x, lift(neutral, x.dtype))
    result = Traced(x.tensor.reduce(combine, axes))
    if initial is not None:
        result = ufunc(result, lift(initial, x.dtype))
    return Traced(result.tensor.unsqueeze(*axes)) if keepdims else result


def _accumulate(ufunc: np.ufunc, a: Traced, axis: int | None = None, dtype: Any = None) -> Traced:
    x, combine = _operand(ufunc, a, dtype)
    x, axis = flat_or_along(x, axis)
    numbers = x.tensor.cast(U8 if x.dtype == BOOL else x.dtype)
    return Traced(numbers.scan(combine, axis).cast(x.dtype))


def _of_numbers(ufunc: np.ufunc, a: Traced, *arguments: Any, **keywords: Any) -> Traced:
    return _reduce(ufunc, a, *arguments, where=~np.isnan(a), **keywords)


RULES[np.sum], RULES[np.prod] = partial(_reduce, np.add), partial(_reduce, np.multiply)
RULES[np.max] = RULES[np.amax] = partial(_reduce, np.maximum)
RULES[np.min] = RULES[np.amin] = partial(_reduce, np.minimum)
RULES[np.any], RULES[np.all] = partial(_reduce, np.logical_or), partial(_reduce, np.logical_and)
RULES[np.cumsum] = partial(_accumulate, np.add)
RULES[np.cumprod] = partial(_accumulate, np.multiply)
RULES[np.nansum] = partial(_of_numbers, np.add)
RULES[np.nanprod] = partial(_of_numbers, np.multiply)


@implements(np.mean)
def mean(a: Traced, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Traced:
    x = _as_floats(a, dtype)
    return cast(widened(x).sum(axis, keepdims=keepdims) / _count(x, axis), x.dtype)


@implements(np.var)
def var(
    a: Traced, axis: Any = None, dtype: Any = None, *, ddof: int = 0, keepdims: bool = False
) -> Traced:
    x = _as_floats(a, dtype)
    deviations = widened(x) - mean(widened(x), axis, keepdims=True)
    total = (deviations * deviations).sum(axis, keepdims=keepdims)
    return cast(total / dims.maximum(_count(x, axis) - ddof, 0), x.dtype)


@implements(np.std)
def std(*arguments: Any, **keywords: Any) -> Any:
    return np.sqrt(var(*arguments, **keywords))


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    x, weights = lift(a), lift(weights)
    if weights.shape != x.shape:
        along = axes_of(x, axis)
        fits = len(along) == 1 and weights.shape == (x.shape[along[0]],)
        require(fits, f"the weights {weights.shape} do not fit axis {axis} of {x.shape}")
        weights = reshaped(weights, replaced((1,) * x.ndim, along[0], weights.size))
    weights = cast(weights, np.result_type(_as_floats(x, None).dtype, weights.dtype))
    return (x * weights).sum(axis, keepdims=keepdims) / weights.sum(axis, keepdims=keepdims)


@implements(np.nanmean)
def nanmean(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
    x = _as_floats(a, None)
    total = _of_numbers(np.add, widened(x), axis, keepdims=keepdims)
    return cast(total / cast(count_nonzero(x == x, axis, keepdims=keepdims), total.dtype), x.dtype)


def _extreme_number(ufunc: np.ufunc, a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    if a.dtype not in FLOATS:
        return _reduce(ufunc, a, axis, keepdims=keepdims)
    initial = -np.inf if ufunc is np.maximum else np.inf
    found = _of_numbers(ufunc, a, axis, keepdims=keepdims, initial=initial)
    return RULES[np.where]((a == a).any(axis, keepdims=keepdims), found, np.nan)


RULES[np.nanmax] = partial(_extreme_number, np.maximum)
RULES[np.nanmin] = partial(_extreme_number, np.minimum)


@implements(np.ptp)
def ptp(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
    return cast(a, BOOL).sum(axis, keepdims=keepdims)


@implements(np.trace)
def trace(a: Traced, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Traced:
    return a.diagonal(offset, axis1, axis2).sum(-1, dtype)


@implements(np.linalg.norm)
def norm(x: Traced, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Traced:
    is_euclidean = ord is None or ord == "fro"
    is_of_vectors = len(axes_of(x, axis)) == 1
    require(is_euclidean or is_of_vectors, "the only matrix norm that is supported is Frobenius's")
    x = _as_floats(x, None)
    sizes, order = abs(widened(x)), 2 if is_euclidean else ord
    if order in (np.inf, -np.inf):
        result = (sizes.max if order > 0 else sizes.min)(axis, keepdims=keepdims)
    elif order == 0:
        result = count_nonzero(sizes, axis, keepdims=keepdims)
    else:
        result = (sizes**order).sum(axis, keepdims=keepdims) ** (1 / order)
    return cast(result, x.dtype)


def _as_floats(x: Traced, dtype: Any) -> Traced:
    if dtype is None:
        return cast(x, x.dtype if x.dtype in FLOATS else F64)
    require(np.dtype(dtype) in FLOATS, f"cannot average in {np.dtype(dtype)}")
    return x.astype(dtype)


def _count(x: Traced, axis: Any) -> dims.Dim:
    return dims.product(x.shape[i] for i in axes_of(x, axis))


def _position_of(
    extreme: Literal["max", "min"], a: Traced, axis: int | None = None, *, keepdims: bool = False
) -> Traced:
    x, along = flat_or_along(a, axis)
    require(x.shape[along] != 0, f"there is no {extreme} of no elements")
    result = Traced(arg_extreme(x.tensor, extreme, along))
    kept = (1,) * a.ndim if axis is None else replaced(x.shape, along, 1)
    return reshaped(result, kept) if keepdims else result


RULES[np.argmax], RULES[np.argmin] = partial(_position_of, "max"), partial(_position_of, "min")


@implements(np.argsort)
def argsort(a: Traced, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Traced:
    """Always stable, which satisfies every `kind`."""
    x, axis = flat_or_along(a, axis)
    return Traced(x.tensor.on_axis(ops.ArgSort(), axis))


@implements(np.sort)
def sort(a: Traced, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Traced:
    return take_along_axis(a, argsort(a, axis), axis)
