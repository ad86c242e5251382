"""The elementwise functions that are not ufuncs, and those that make or describe an array."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from hexir.dialect import ops
from hexir.dialect.op import require
from hexir.dialect.types import BOOL, F64, FLOATS, I64
from hexir.frontend.tracing.array import RULES, Traced, implements
from hexir.frontend.tracing.lifting import broadcast, cast, elementwise, lift, promotable, promoted
from hexir.frontend.tracing.rules.shapes import as_shape


@implements(np.where)
def where(condition: Any, *choices: Any) -> Traced:
    require(len(choices) == 2, "numpy.where needs three arguments: a shape cannot depend on data")
    return elementwise(ops.Select(), lift(condition, BOOL), *promoted(*choices))


@implements(np.select)
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Traced:
    *choices, result = promoted(*choicelist, default)
    for condition, choice in zip(condlist[::-1], choices[::-1], strict=True):
        result = where(condition, choice, result)
    return result


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    bounds = [bound for bound in (low, high) if bound is not None]
    x = lift(a)
    x = cast(x, np.result_type(x.dtype, *map(promotable, bounds)))
    for bound, limit in ((low, np.maximum), (high, np.minimum)):
        if bound is not None:
            x = limit(x, _saturated(bound, x))
    return x


def _saturated(bound: Any, x: Traced) -> Any:
    """NumPy lets a Python int lie outside the range of the type that it bounds."""
    if x.dtype.kind not in "iu" or type(promotable(bound)) is not int:
        return bound
    limits = np.iinfo(x.dtype)
    if type(bound) is int:
        return sorted((limits.min, bound, limits.max))[1]
    highest = min(limits.max, np.iinfo(I64).max)
    return lift(np.minimum(np.maximum(lift(bound), limits.min), highest), x.dtype)


@implements(np.round, np.around)
def round(a: Traced, decimals: int = 0) -> Any:
    if a.dtype.kind in "iu":
        return lift(a) if decimals >= 0 else cast(round(cast(a, F64), decimals), a.dtype)
    x, scale = lift(a), 10.0 ** abs(decimals)
    if decimals == 0:
        return np.rint(x)
    return np.rint(x * scale) / scale if decimals > 0 else np.rint(x / scale) * scale


@implements(np.nan_to_num)
def nan_to_num(x: Traced, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Traced:
    x = lift(x)
    if x.dtype not in FLOATS:
        return x
    largest = ml_dtypes.finfo(x.dtype).max  # type: ignore[no-untyped-call]
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    replacements = [lift(number, x.dtype) for number in (nan, high, low)]
    return select([x != x, x == np.inf, x == -np.inf], replacements, x)


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b, _ = promoted(a, b, 1.0)
    close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


@implements(np.sinc)
def sinc(x: Traced) -> Traced:
    angle = np.pi * lift(x)
    return where(angle == 0, 1, np.sin(angle) / angle)


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    x = lift(x)
    coefficients = p if isinstance(p, Traced) else np.asarray(p)
    return functools.reduce(lambda total, c: total * x + c, coefficients, full_like(x, 0))


@implements(np.tril)
def tril(m: Traced, k: int = 0) -> Traced:
    return where(_diagonal_number(m) <= k, m, lift(0, m.dtype))


@implements(np.triu)
def triu(m: Traced, k: int = 0) -> Traced:
    return where(_diagonal_number(m) >= k, m, lift(0, m.dtype))


def _diagonal_number(m: Traced) -> Traced:
    matrix = m.tensor if m.ndim > 1 else m.tensor.broadcast(m.shape * 2)
    return Traced(matrix.positions(-1) - matrix.positions(-2))


@implements(np.astype)
def astype(x: Traced, dtype: Any, *, copy: bool = True) -> Traced:
    return cast(x, np.dtype(dtype)) if copy or x.dtype != dtype else x


@implements(np.copy)
def copy(a: Traced) -> Traced:
    return lift(a)


@implements(np.real)
def real(val: Traced) -> Traced:
    return val


@implements(np.full_like)
def full_like(a: Traced, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Traced:
    kind = a.dtype if dtype is None else np.dtype(dtype)
    return broadcast(lift(fill_value, kind), a.shape if shape is None else as_shape(shape))


@implements(np.zeros_like, np.empty_like)
def zeros_like(a: Traced, dtype: Any = None, *, shape: Any = None) -> Traced:
    return full_like(a, 0, dtype, shape=shape)


@implements(np.ones_like)
def ones_like(a: Traced, dtype: Any = None, *, shape: Any = None) -> Traced:
    return full_like(a, 1, dtype, shape=shape)


@implements(np.result_type)
def result_type(*values: Any) -> Any:
    return np.result_type(*(promotable(x) if isinstance(x, Traced) else x for x in values))


RULES[np.shape] = lambda a: a.shape
RULES[np.ndim] = lambda a: a.ndim
RULES[np.size] = lambda a, axis=None: a.size if axis is None else a.shape[axis]
