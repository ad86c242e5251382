"""Calling a ufunc: NumPy itself chooses the types, and the rules in `ufuncs` do the work."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from hexir.dialect import dims
from hexir.dialect.op import require
from hexir.dialect.types import BOOL, FLOATS, I64, DType
from hexir.errors import HexirError
from hexir.frontend.tracing.array import Traced, implements
from hexir.frontend.tracing.lifting import (
    broadcast,
    cast,
    elementwise,
    lift,
    promotable,
    reshaped,
    widened,
)
from hexir.frontend.tracing.rules import products, reductions
from hexir.frontend.tracing.rules.ufuncs import COMPOSITES, PRIMITIVES, SMALL_POWERS
from hexir.frontend.tracing.tape import Input, IntRange, current_tape

_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_NEGATIVE_POWER = "an integer cannot have a negative power"
_PRODUCTS = {"matmul": products.matmul, "vecdot": products.vecdot}


@implements(operator)
def python_operator(ufunc: np.ufunc, *operands: Any) -> Any:
    """Among Python's numbers an operator gives another, where a ufunc would give NumPy's."""
    if not all(map(_is_python_number, operands)):
        return _call(ufunc, *operands)
    are_flags = all(promotable(x) is False or type(x) is bool for x in operands)
    if are_flags and ufunc not in _BITWISE:
        operands = tuple(lift(x, I64) for x in operands)
    if ufunc is np.power and type(operands[1]) is int and operands[1] < 0:
        operands = (operands[0], float(operands[1]))
    result = _call(ufunc, *operands)
    for part in result if ufunc.nout > 1 else [result]:
        part.is_python = True
    return result


@implements(np.ufunc)
def use_ufunc(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], out: Any = None, **keywords: Any
) -> Any:
    if method in ("reduce", "accumulate"):
        result = reductions.by_ufunc(ufunc, method, *inputs, **keywords)
    elif method in ("__call__", "outer"):
        for keyword in keywords.keys() - {"dtype"}:
            raise HexirError(f"numpy.{ufunc.__name__} is not supported with {keyword}=")
        if method == "outer":
            a, b = map(lift, inputs)
            inputs = reshaped(a, a.shape + (1,) * b.ndim), b
        result = _call(ufunc, *inputs, **keywords)
    else:
        raise HexirError(f"numpy.{ufunc.__name__}.{method} is not supported")
    return result if out is None else _store(result, *out)


def _store(result: Traced, target: Any) -> Any:
    require(
        isinstance(target, Traced),
        "cannot write a traced value into a NumPy array; write a = a + b for a += b",
    )
    fits = np.can_cast(result.dtype, target.dtype, "same_kind")
    require(fits, f"cannot write {result.dtype} into an array of {target.dtype}")
    target.tensor  # noqa: B018  (fails if the target is out of date)
    target.overwrite(broadcast(cast(result, target.dtype), target.shape))
    return target


def _call(ufunc: np.ufunc, *inputs: Any, dtype: Any = None) -> Any:
    name = ufunc.__name__
    is_known = name in PRIMITIVES or name in COMPOSITES or name in _PRODUCTS
    require(is_known, f"numpy.{name} is not supported")
    kinds, results = _loop_types(ufunc, inputs, dtype)
    operands = [_convert(x, kind) for x, kind in zip(inputs, kinds, strict=True)]
    if name in _PRODUCTS:
        return _PRODUCTS[name](*operands)
    if ufunc is np.power and kinds[0] not in FLOATS:
        _limit(inputs[1], 0, np.iinfo(I64).max, f"but {_NEGATIVE_POWER}")
    if ufunc is np.power and type(exponent := inputs[1]) in (int, float):
        require(kinds[0] in FLOATS or exponent >= 0, _NEGATIVE_POWER)
        if exponent in SMALL_POWERS:
            return cast(SMALL_POWERS[exponent](widened(operands[0])), results[0])
    if name in PRIMITIVES:
        return elementwise(PRIMITIVES[name], *operands)
    computed = COMPOSITES[name](*map(widened, operands))
    return tuple(map(cast, computed, results)) if ufunc.nout > 1 else cast(computed, results[0])


def _loop_types(
    ufunc: np.ufunc, inputs: tuple[Any, ...], dtype: Any
) -> tuple[list[DType], list[DType]]:
    seen = [promotable(x) for x in inputs]
    given = [x if isinstance(x, np.dtype) else BOOL if x is False else type(x) for x in seen]
    if ufunc in _COMPARISONS and all(np.dtype(kind).kind in "biu" for kind in given):
        # NumPy compares with a Python int by its value, even one that the other type cannot hold.
        given = [_exact_type(x) if k is int else k for x, k in zip(inputs, given, strict=True)]
    if ufunc.__name__.startswith("logical_"):
        given = [np.dtype(kind) for kind in given]
    wanted = (None,) * ufunc.nin + (None if dtype is None else np.dtype(dtype),) * ufunc.nout
    found = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), signature=wanted)
    return list(found[: ufunc.nin]), list(found[ufunc.nin :])


def _exact_type(number: Any) -> DType:
    if type(number) is not int:
        return I64
    return np.dtype(np.int8) if -128 <= number < 128 else np.asarray(number).dtype


def _convert(x: Any, dtype: DType) -> Traced:
    if dtype.kind in "iu" and dtype != I64:
        _limit(x, np.iinfo(dtype).min, np.iinfo(dtype).max, f"which {dtype} cannot hold")
    return lift(x, dtype)


def _limit(x: Any, low: int, high: int, complaint: str) -> None:
    if isinstance(x, Traced) and x.is_python and isinstance(op := x.tensor.value.op, Input):
        current_tape().int_ranges.append(IntRange(op.label, low, high, complaint))


def _is_python_number(x: Any) -> bool:
    return x.is_python if isinstance(x, Traced) else type(x) in (bool, int, float, dims.Expr)
