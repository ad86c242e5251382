"""What each elementwise ufunc computes, on operands that have the types of its loop."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hexir.dialect import ops
from hexir.dialect.op import Op
from hexir.dialect.types import BOOL, FLOATS
from hexir.frontend.tracing.array import Traced
from hexir.frontend.tracing.lifting import elementwise, lift

_SAME_NAME = "copysign cos cosh erf exp expm1 log log1p sign sin sinh sqrt tan tanh"
_INVERSES = "sin cos tan tan2 sinh cosh tanh"
PRIMITIVES: dict[str, Op] = {
    **{name: ops.OPS[f"hexir.{name}"]() for name in _SAME_NAME.split()},
    **{f"arc{name}": ops.OPS[f"hexir.a{name}"]() for name in _INVERSES.split()},
    **{f"bitwise_{name}": ops.OPS[f"hexir.{name}"]() for name in ("and", "or", "xor")},
    "divide": ops.Div(),
    "expit": ops.Sigmoid(),
    "fabs": ops.Abs(),
    "float_power": ops.Pow(),
    "fmod": ops.Rem(),
    "invert": ops.Not(),
    "left_shift": ops.ShiftLeft(),
    "maximum": ops.Max(),
    "minimum": ops.Min(),
    "negative": ops.Neg(),
    "power": ops.Pow(),
    "remainder": ops.Mod(),
    "right_shift": ops.ShiftRight(),
    "rint": ops.Round(),
    "subtract": ops.Sub(),
}


def _compare(op: Op, a: Traced, b: Traced) -> Traced:
    if a.dtype == b.dtype:
        return elementwise(op, a, b)
    # An int64 meets a uint64, and no type holds both.
    result = _compare(op, a.astype(np.uint64), b.astype(np.uint64))
    if a.dtype.kind == "u":
        return result & (b >= 0)
    return result & (a >= 0) if op == ops.Equal() else result | (a < 0)


def _logical(op: Op, *operands: Traced) -> Traced:
    return elementwise(op, *(x.astype(BOOL) for x in operands))


def _rounding(op: Op, x: Traced) -> Traced:
    return elementwise(op, x) if x.dtype in FLOATS else x


def _floor_divide(a: Traced, b: Traced) -> Any:
    rest = np.fmod(a, b)
    was_rounded_up = (rest != 0) & ((rest < 0) != (b < 0))
    if a.dtype not in FLOATS:
        return elementwise(ops.Div(), a, b) - was_rounded_up
    return np.where(b == 0, a / b, np.rint((a - rest) / b) - was_rounded_up)


def _signbit(x: Traced) -> Traced:
    integer = np.dtype(f"i{x.dtype.itemsize}")
    return elementwise(ops.Bitcast(integer), x) < 0


def _log_to_base(base: int, x: Traced) -> Any:
    result = np.log(x) * (1 / math.log(base))
    # Powers of the base should give integers, which `floor` would otherwise miss.
    whole, tolerance = np.rint(result), 2 * float(np.finfo(x.dtype).eps)
    return np.where(abs(result - whole) < tolerance * abs(whole), whole, result)


def _cbrt(x: Traced) -> Any:
    guess = np.copysign(abs(x) ** (1 / 3), x)
    refined = guess + (x / (guess * guess) - guess) / 3
    return np.where(np.isnan(refined), guess, refined)


def _hypot(a: Traced, b: Traced) -> Any:
    longer, shorter = np.maximum(abs(a), abs(b)), np.minimum(abs(a), abs(b))
    ratio = np.where(shorter == 0, 0, shorter / longer)
    return np.where(np.isinf(a) | np.isinf(b), np.inf, longer * np.sqrt(1 + ratio * ratio))


def _logaddexp(log_of_base: float, a: Traced, b: Traced) -> Any:
    gap = np.where(a == b, 0, abs(a - b))
    return np.maximum(a, b) + np.log1p(np.exp(gap * -log_of_base)) / log_of_base


def _modf(x: Traced) -> Any:
    return np.copysign(np.where(np.isinf(x), 0, x - np.trunc(x)), x), np.trunc(x)


COMPOSITES: dict[str, Callable[..., Any]] = {
    "absolute": lambda x: x if x.dtype == BOOL else elementwise(ops.Abs(), x),
    "add": lambda a, b: elementwise(ops.Or() if a.dtype == BOOL else ops.Add(), a, b),
    "cbrt": _cbrt,
    "ceil": partial(_rounding, ops.Ceil()),
    "conjugate": lift,
    "deg2rad": lambda x: x * (math.pi / 180),
    "degrees": lambda x: x * (180 / math.pi),
    "divmod": lambda a, b: (a // b, a % b),
    "equal": partial(_compare, ops.Equal()),
    "exp2": lambda x: 2.0**x,
    "floor": partial(_rounding, ops.Floor()),
    "floor_divide": _floor_divide,
    "fmax": lambda a, b: np.where((a >= b) | np.isnan(b), a, b),
    "fmin": lambda a, b: np.where((a <= b) | np.isnan(b), a, b),
    "greater": lambda a, b: _compare(ops.Less(), b, a),
    "greater_equal": lambda a, b: _compare(ops.LessEqual(), b, a),
    "heaviside": lambda x, at_zero: np.where(x == 0, at_zero, np.maximum(np.sign(x), 0)),
    "hypot": _hypot,
    "isfinite": lambda x: abs(x) < np.inf,
    "isinf": lambda x: abs(x) == np.inf,
    "isnan": lambda x: x != x,
    "less": partial(_compare, ops.Less()),
    "less_equal": partial(_compare, ops.LessEqual()),
    "log10": partial(_log_to_base, 10),
    "log2": partial(_log_to_base, 2),
    "logaddexp": partial(_logaddexp, 1.0),
    "logaddexp2": partial(_logaddexp, math.log(2)),
    "logical_and": partial(_logical, ops.And()),
    "logical_not": partial(_logical, ops.Not()),
    "logical_or": partial(_logical, ops.Or()),
    "logical_xor": partial(_logical, ops.Xor()),
    "modf": _modf,
    "multiply": lambda a, b: elementwise(ops.And() if a.dtype == BOOL else ops.Mul(), a, b),
    "not_equal": lambda a, b: ~_compare(ops.Equal(), a, b),
    "positive": lift,
    "rad2deg": lambda x: x * (180 / math.pi),
    "radians": lambda x: x * (math.pi / 180),
    "reciprocal": lambda x: elementwise(ops.Div(), lift(1, x.dtype), x),
    "signbit": _signbit,
    "square": lambda x: x * x,
    "trunc": lambda x: np.copysign(np.floor(abs(x)), x) if x.dtype in FLOATS else x,
}

# Powers that need no logarithm, by their exponent.
SMALL_POWERS: dict[float, Callable[[Traced], Any]] = {
    -1: lambda x: 1 / x,
    -0.5: lambda x: 1 / np.sqrt(x),
    0.5: np.sqrt,
    1: lift,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: np.square(x * x),
}
