"""Arithmetic, comparisons, logic and casts."""

import functools
import math
from collections.abc import Callable
from typing import Literal

from hexir.dialect import dims, ops
from hexir.dialect.dims import Dim
from hexir.dialect.op import Op, broadcast_shapes
from hexir.dialect.types import BOOL, F64, as_dims
from hexir.frontend.onnx.arguments import Single
from hexir.frontend.onnx.halves import OWN_CAST
from hexir.frontend.onnx.registry import onnx_rule
from hexir.frontend.onnx.stored import dtype_from_onnx
from hexir.frontend.tensorlib.tensor import Tensor, elementwise, from_sizes, maximum, minimum, total

_PRIMITIVES: dict[str, Op] = {
    "Abs": ops.Abs(),
    "Acos": ops.Acos(),
    "Acosh": ops.Acosh(),
    "Add": ops.Add(),
    "And": ops.And(),
    "Asin": ops.Asin(),
    "Asinh": ops.Asinh(),
    "Atan": ops.Atan(),
    "Atanh": ops.Atanh(),
    "BitwiseAnd": ops.And(),
    "BitwiseNot": ops.Not(),
    "BitwiseOr": ops.Or(),
    "BitwiseXor": ops.Xor(),
    "Ceil": ops.Ceil(),
    "Cos": ops.Cos(),
    "Cosh": ops.Cosh(),
    "Equal": ops.Equal(),
    "Erf": ops.Erf(),
    "Exp": ops.Exp(),
    "Expm1": ops.Expm1(),
    "Floor": ops.Floor(),
    "Less": ops.Less(),
    "LessOrEqual": ops.LessEqual(),
    "Log": ops.Log(),
    "Log1p": ops.Log1p(),
    "Mish": ops.Mish(),
    "Mul": ops.Mul(),
    "Neg": ops.Neg(),
    "Not": ops.Not(),
    "Or": ops.Or(),
    "Relu": ops.Relu(),
    "Round": ops.Round(),
    "Sigmoid": ops.Sigmoid(),
    "Sign": ops.Sign(),
    "Sin": ops.Sin(),
    "Sinh": ops.Sinh(),
    "Softplus": ops.Softplus(),
    "Sqrt": ops.Sqrt(),
    "Sub": ops.Sub(),
    "Tan": ops.Tan(),
    "Tanh": ops.Tanh(),
    "Where": ops.Select(),
    "Xor": ops.Xor(),
}


def _primitive(op: Op) -> Callable[..., Tensor]:
    def rule(*operands: Tensor) -> Tensor:
        return elementwise(op, *operands)

    return rule


for _op_type, _op in _PRIMITIVES.items():
    onnx_rule(_op_type)(_primitive(_op))


@onnx_rule("Div")
def divide(a: Tensor, b: Tensor) -> Tensor:
    """Exporters spell a window's output size as (size - 1) / stride + 1.

    That is the window's own expression only if truncating is flooring, which is so for every
    size but 0. The program checks that, and keeps the shapes that follow simple.
    """
    if isinstance(a.value.op, ops.Sizes) and (divisor := b.known) is not None and b.size == 1:
        sizes, (step,) = a.value.op.values, as_dims(divisor)
        if isinstance(step, int) and step > 0 and all(map(_negative_only_if_empty, sizes)):
            for size in sizes:
                a.g.require(size, "the size {} is negative: an input is empty", size)
            quotients = from_sizes(a.g, [size // step for size in sizes]).cast(a.dtype)
            return quotients.reshape(broadcast_shapes(a.shape, b.shape))
    return a / b


def _negative_only_if_empty(size: Dim) -> bool:
    from_one = {symbol.name: dims.from_atom(symbol) + 1 for symbol in dims.symbols(size)}
    return dims.at_most(0, dims.substitute(size, from_one))


@onnx_rule("Greater")
def greater(a: Tensor, b: Tensor) -> Tensor:
    return a > b


@onnx_rule("GreaterOrEqual")
def greater_or_equal(a: Tensor, b: Tensor) -> Tensor:
    return a >= b


@onnx_rule("Sum")
def sum_(*terms: Tensor) -> Tensor:
    return total(terms)


@onnx_rule("Mean")
def mean(*terms: Tensor) -> Tensor:
    return total(terms) / len(terms)


@onnx_rule("Max")
def max_(*operands: Tensor) -> Tensor:
    return functools.reduce(maximum, operands)


@onnx_rule("Min")
def min_(*operands: Tensor) -> Tensor:
    return functools.reduce(minimum, operands)


@onnx_rule("Reciprocal")
def reciprocal(x: Tensor) -> Tensor:
    return 1 / x


@onnx_rule("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: Literal[0, 1] = 0) -> Tensor:
    return elementwise(ops.Rem() if fmod else ops.Mod(), a, b)


@onnx_rule("Pow")
def power(base: Tensor, exponent: Tensor) -> Tensor:
    if base.dtype == exponent.dtype:
        return base**exponent
    working = F64 if exponent.is_float and not base.is_float else base.widen().dtype
    return (base.cast(working) ** exponent.cast(working)).cast(base.dtype)


@onnx_rule("BitShift")
def bit_shift(x: Tensor, y: Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    return elementwise(ops.ShiftLeft() if direction == "LEFT" else ops.ShiftRight(), x, y)


@onnx_rule("IsNaN")
def is_nan(x: Tensor) -> Tensor:
    return x.is_nan()


@onnx_rule("IsInf")
def is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    # Nothing equals NaN.
    negative = x.equals(-math.inf if detect_negative else math.nan)
    return negative | x.equals(math.inf if detect_positive else math.nan)


@onnx_rule("Clip")
def clip_by_attributes(
    x: Tensor, *, min: float = -3.4028234663852886e38, max: float = 3.4028234663852886e38
) -> Tensor:
    return minimum(maximum(x, min), max)


@onnx_rule("Clip", since=11)
def clip(x: Tensor, min: Single | None = None, max: Single | None = None) -> Tensor:
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


# `saturate` and `round_mode` concern only the 8-bit floats, which are refused as types.
@onnx_rule("Cast", part_of=OWN_CAST)
def cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.widen().cast(dtype_from_onnx(to))


@onnx_rule("CastLike", part_of=OWN_CAST)
def cast_like(x: Tensor, target: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.widen().cast(target.dtype)


@onnx_rule("BitCast")
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    dtype = dtype_from_onnx(to)
    if BOOL in (x.dtype, dtype) and x.dtype.itemsize == dtype.itemsize:
        return x.cast(dtype)
    return x if dtype == x.dtype else x.apply(ops.Bitcast(dtype))
