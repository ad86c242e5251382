"""Operators that compute each element alone, and Python's arithmetic on symbolic numbers."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from hexir.dialect import ops
from hexir.dialect.abstract_builder import AnyBuilder
from hexir.dialect.op import Op
from hexir.dialect.types import BOOL, F32, F64, I64, U8, DType, TensorType, working_dtype
from hexir.frontend.pytorch.registry import aten, lift, prims, rule
from hexir.frontend.pytorch.types import DTYPES, TORCH_DTYPES
from hexir.frontend.tensorlib.tensor import (
    Tensor,
    TensorLike,
    clip,
    elementwise,
    maximum,
    minimum,
    where,
)

Formula = Callable[..., Tensor]


def pointwise(operands: int, *targets: Any) -> Callable[[Formula], Formula]:
    """The first arguments become tensors of the type that the result is computed in."""

    def register(formula: Formula) -> Formula:
        @rule(*targets)
        def build(*arguments: Any, g: AnyBuilder, out: TensorType, **keywords: Any) -> Tensor:
            dtype = U8 if out.dtype == BOOL else working_dtype(out.dtype)
            lifted = (x if x is None else lift(g, x, dtype) for x in arguments[:operands])
            return formula(*lifted, *arguments[operands:], **keywords)

        return formula

    return register


def promoted(g: AnyBuilder, *operands: TensorLike) -> list[Tensor]:
    """In the one type in which PyTorch would compare them."""

    def stand_in(x: TensorLike) -> Any:
        if isinstance(x, Tensor):
            return torch.empty((1,) * min(x.rank, 1), dtype=TORCH_DTYPES[x.dtype], device="meta")
        return x if isinstance(x, int | float) else 0

    dtype: DType = DTYPES[torch.result_type(*map(stand_in, operands))]
    is_python = not any(isinstance(x, Tensor) for x in operands)
    return [lift(g, x, F64 if is_python and dtype == F32 else dtype) for x in operands]


def _applies(op: Op) -> Formula:
    return functools.partial(elementwise, op)


_SAME_NAME = "abs acos acosh asin asinh atan atanh cos cosh erf erfc exp expm1 log log1p mish neg"
for _name in f"{_SAME_NAME} relu sigmoid sin sinh sqrt tan tanh".split():
    pointwise(1, getattr(aten, _name))(_applies(ops.OPS[f"hexir.{_name}"]()))
for _op, _targets in {
    ops.Atan2(): [aten.atan2],
    ops.CopySign(): [aten.copysign],
    ops.Max(): [aten.maximum, torch.sym_max],
    ops.Min(): [aten.minimum, torch.sym_min],
    ops.Mul(): [aten.mul, operator.mul],
    ops.Rem(): [aten.fmod],
    ops.Mod(): [aten.remainder, operator.mod],
    ops.And(): [aten.bitwise_and, aten.__and__, operator.and_],
    ops.Or(): [aten.bitwise_or, aten.__or__, operator.or_],
    ops.Xor(): [aten.bitwise_xor, aten.__xor__],
    ops.ShiftLeft(): [aten.bitwise_left_shift, aten.__lshift__, operator.lshift],
    ops.ShiftRight(): [aten.bitwise_right_shift, aten.__rshift__, operator.rshift],
}.items():
    pointwise(2, *_targets)(_applies(_op))

pointwise(1, operator.neg)(operator.neg)
pointwise(1, operator.abs)(abs)
pointwise(1, torch.sym_float)(lambda x: x)
pointwise(1, torch._sym_sqrt)(_applies(ops.Sqrt()))
pointwise(1, aten.silu)(_applies(ops.Swish()))
pointwise(1, aten.reciprocal)(lambda x: 1 / x)
pointwise(1, aten.rsqrt)(lambda x: 1 / x.apply(ops.Sqrt()))
pointwise(1, aten.exp2)(lambda x: elementwise(ops.Pow(), 2, x))
pointwise(1, aten.log2)(lambda x: x.cast(F64).apply(ops.Log()) / math.log(2))
pointwise(1, aten.log10)(lambda x: x.cast(F64).apply(ops.Log()) / math.log(10))
pointwise(1, aten.sign)(lambda x: where(x.is_nan(), 0, x.apply(ops.Sign())))
pointwise(1, aten.angle)(lambda x: where(x < 0, math.pi, where(x.is_nan(), x, 0)))
pointwise(2, aten.fmax)(lambda a, b: where(b.is_nan() | (a > b), a, b))
pointwise(2, aten.fmin)(lambda a, b: where(b.is_nan() | (a < b), a, b))
pointwise(2, aten.ldexp)(lambda x, power: x * elementwise(ops.Pow(), 2, power))
pointwise(1, aten.leaky_relu)(lambda x, slope=0.01: x.apply(ops.LeakyRelu(float(slope))))
pointwise(1, aten.hardtanh)(lambda x, low=-1, high=1: clip(x, low, high))
pointwise(1, aten.gelu)(lambda x, approximate="none": x.apply(ops.Gelu(approximate == "tanh")))
rule(aten.bitwise_not)(lambda x: ~x)
rule(aten.logical_not, torch.sym_not)(lambda x: ~x.cast(BOOL))
rule(aten.isnan)(lambda x: x.is_nan())
rule(aten.floor, math.floor)(lambda x: x.apply(ops.Floor()) if x.is_float else x)
rule(aten.ceil, math.ceil)(lambda x: x.apply(ops.Ceil()) if x.is_float else x)

for _op, _target in {
    ops.And(): aten.logical_and,
    ops.Or(): aten.logical_or,
    ops.Xor(): aten.logical_xor,
}.items():
    rule(_target)(lambda a, b, op=_op: elementwise(op, a.cast(BOOL), b.cast(BOOL)))

for _name, _compare in {
    "eq": Tensor.equals,
    "ne": lambda a, b: ~a.equals(b),
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
}.items():
    rule(getattr(aten, _name), getattr(operator, _name))(
        lambda a, b, *, g, compare=_compare: compare(*promoted(g, a, b))
    )


@pointwise(2, aten.add, operator.add)
def add(a: Tensor, b: Tensor, alpha: TensorLike = 1) -> Tensor:
    return a + scaled(b, alpha)


@pointwise(2, aten.sub, operator.sub)
def sub(a: Tensor, b: Tensor, alpha: TensorLike = 1) -> Tensor:
    return a - scaled(b, alpha)


def scaled(x: Tensor, factor: TensorLike) -> Tensor:
    return x if factor == 1 else x * lift(x.g, factor, x.dtype)


@pointwise(2, aten.div, aten.true_divide, operator.truediv)
def div(a: Tensor, b: Tensor, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode == "floor":
        return floor_divide(a, b)
    return trunc(a / b) if rounding_mode else a / b


@pointwise(2, aten.floor_divide, operator.floordiv)
def floor_divide(a: Tensor, b: Tensor) -> Tensor:
    """From the exact remainder, as in Python: 1 // 0.1 is 9, though 1 / 0.1 rounds to 10."""
    rest = elementwise(ops.Rem(), a, b)
    quotient = (a - rest) / b
    quotient = where(~rest.equals(0) & ~(rest < 0).equals(b < 0), quotient - 1, quotient)
    if not a.is_float:
        return quotient
    whole = elementwise(ops.CopySign(), quotient.apply(ops.Round()), a / b)
    return where(b.equals(0), a / b, whole)


@rule(aten.trunc, math.trunc, torch.sym_int)
def trunc(x: Tensor) -> Tensor:
    return where(x < 0, x.apply(ops.Ceil()), x.apply(ops.Floor())) if x.is_float else x


@pointwise(1, aten.round)
def round_(x: Tensor, decimals: int = 0) -> Tensor:
    if not x.is_float or decimals == 0:
        return x.apply(ops.Round()) if x.is_float else x
    unit = 10.0 ** abs(decimals)
    if decimals < 0:
        return (x / unit).apply(ops.Round()) * unit
    return (x * unit).apply(ops.Round()) / unit


@rule(aten.pow, operator.pow)
def power(base: TensorLike, exponent: TensorLike, *, g: AnyBuilder, out: TensorType) -> Tensor:
    x = lift(g, base, working_dtype(I64 if out.dtype == BOOL else out.dtype))
    if exponent in (0.5, -0.5):
        return x.apply(ops.Sqrt()) if exponent == 0.5 else 1 / x.apply(ops.Sqrt())
    return x ** lift(g, exponent, x.dtype)


@pointwise(2, aten.hypot)
def hypot(a: Tensor, b: Tensor) -> Tensor:
    large, small = maximum(abs(a), abs(b)), minimum(abs(a), abs(b))
    ratio = where(large.equals(0), 0, small / large)
    return where(is_inf(a) | is_inf(b), math.inf, large * (1 + ratio * ratio).apply(ops.Sqrt()))


@pointwise(3, aten.clamp)
def clamp(x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


@pointwise(1, aten.elu)
def elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    if scale == input_scale == 1:
        return x.apply(ops.Elu(float(alpha)))
    return where(x > 0, x * scale, (x * input_scale).apply(ops.Expm1()) * (alpha * scale))


@rule(aten.where.self, torch.sym_ite)
def select(flag: Tensor, a: TensorLike, b: TensorLike, *, out: TensorType) -> Tensor:
    return where(flag.cast(BOOL), lift(flag.g, a, out.dtype), lift(flag.g, b, out.dtype))


@rule(aten.isinf)
def is_inf(x: Tensor) -> Tensor:
    return abs(x).equals(math.inf) if x.is_float else x.is_nan()


@rule(aten.signbit)
def sign_bit(x: Tensor) -> Tensor:
    return (elementwise(ops.CopySign(), 1, x) if x.is_float else x) < 0


@rule(aten._to_copy, prims.convert_element_type)
def convert(x: Tensor, *_: object, out: TensorType) -> Tensor:
    """A float that is out of a small integer's range wraps, as it does in eager."""
    return x.cast(I64) if x.is_float and out.dtype.kind in "iu" and out.dtype.itemsize < 4 else x
