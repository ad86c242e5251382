"""Operators that combine the elements along axes."""

import math
from collections.abc import Callable
from typing import Literal

from hexir.dialect import ops
from hexir.dialect.types import F64
from hexir.frontend.onnx.arguments import Int, Ints
from hexir.frontend.onnx.registry import onnx_rule
from hexir.frontend.tensorlib.indexing import arg_extreme
from hexir.frontend.tensorlib.tensor import Combine, Tensor, where

Axes = tuple[int, ...]


def _as_float(x: Tensor) -> Tensor:
    return x if x.is_float else x.cast(F64)


def _log_sum_exp(x: Tensor, axes: Axes) -> Tensor:
    x = _as_float(x)
    peak = x.max(*axes, keepdims=True)
    shift = where(abs(peak) < math.inf, peak, 0)
    return (x - shift).apply(ops.Exp()).sum(*axes).apply(ops.Log()) + shift.squeeze(*axes)


_REDUCTIONS: dict[str, Callable[[Tensor, Axes], Tensor]] = {
    "ReduceSum": lambda x, axes: x.sum(*axes),
    "ReduceProd": lambda x, axes: x.reduce("product", axes),
    "ReduceMax": lambda x, axes: x.max(*axes),
    "ReduceMin": lambda x, axes: x.min(*axes),
    "ReduceMean": lambda x, axes: x.mean(*axes),
    "ReduceL1": lambda x, axes: abs(x).sum(*axes),
    "ReduceL2": lambda x, axes: _as_float(x * x).sum(*axes).apply(ops.Sqrt()),
    "ReduceSumSquare": lambda x, axes: (x * x).sum(*axes),
    "ReduceLogSum": lambda x, axes: _as_float(x).sum(*axes).apply(ops.Log()),
    "ReduceLogSumExp": _log_sum_exp,
}


def _reduction(combine: Callable[[Tensor, Axes], Tensor]) -> Callable[..., Tensor]:
    def rule(
        x: Tensor, axes: Ints = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        axes = x.axes(axes if axes or noop_with_empty_axes else range(x.rank))
        result = combine(x, axes).cast(x.dtype)
        return result.unsqueeze(*axes) if keepdims else result

    return rule


def _arg_extreme(combine: Literal["max", "min"]) -> Callable[..., Tensor]:
    def rule(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        result = arg_extreme(x, combine, axis, last=bool(select_last_index))
        return result.unsqueeze(axis) if keepdims else result

    return rule


def _cumulative(combine: Combine, identity: int) -> Callable[..., Tensor]:
    def rule(x: Tensor, axis: Int, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        x, inner = x.flip(axis) if reverse else x, [0] * (x.rank - 1 - x.axis(axis))
        result = (x.pad([1, *inner], [-1, *inner], identity) if exclusive else x).scan(
            combine, axis
        )
        return result.flip(axis) if reverse else result

    return rule


for _op_type, _combine in _REDUCTIONS.items():
    onnx_rule(_op_type)(_reduction(_combine))
onnx_rule("ArgMax")(_arg_extreme("max"))
onnx_rule("ArgMin")(_arg_extreme("min"))
onnx_rule("CumSum")(_cumulative("sum", 0))
onnx_rule("CumProd")(_cumulative("product", 1))
