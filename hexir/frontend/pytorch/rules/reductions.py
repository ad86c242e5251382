"""Operators that combine or order the elements along axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

from hexir.dialect import dims, ops
from hexir.dialect.dims import Dim
from hexir.dialect.op import require
from hexir.dialect.types import BOOL, I64, TensorType, working_dtype
from hexir.frontend.pytorch.registry import Lazy, aten, prims, ranked, rule
from hexir.frontend.tensorlib.indexing import (
    arg_extreme,
    argsort,
    put_rows,
    take_along_axis,
    top_indices,
)
from hexir.frontend.tensorlib.norms import log_shares
from hexir.frontend.tensorlib.tensor import (
    Combine,
    Tensor,
    TensorLike,
    iota,
    maximum,
    minimum,
    where,
)

Axes = int | Sequence[int] | None
Extreme = Literal["max", "min"]


def _axes(x: Tensor, axes: Axes) -> tuple[int, ...]:
    """No axes stand for all."""
    listed = [axes] if isinstance(axes, int) else axes or range(x.rank)
    return x.axes(listed) if x.rank else ()


def _summed(x: Tensor, out: TensorType) -> Tensor:
    """In the type that the result is summed in."""
    return x.cast(out.dtype).cast(I64 if out.dtype == BOOL else working_dtype(out.dtype))


def _register_total(combine: Combine, total: object, running: object) -> None:
    @rule(total, by_parts=combine == "sum")
    def reduce(x: Tensor, axes: Axes = None, keepdim: bool = False, *, out: TensorType) -> Tensor:
        return _summed(x, out).reduce(combine, _axes(x, axes))

    @rule(running, by_parts=combine == "sum")
    def scan(x: Tensor, axis: int, *, out: TensorType) -> Tensor:
        return _summed(ranked(x), out).scan(combine, axis)


_register_total("sum", aten.sum, aten.cumsum)
_register_total("product", aten.prod, aten.cumprod)


def _register_extreme(combine: Extreme) -> None:
    @rule(getattr(aten, f"a{combine}"), getattr(aten, combine).default)
    def value(x: Tensor, axes: Axes = None, keepdim: bool = False) -> Tensor:
        return x.reduce(combine, _axes(x, axes))

    @rule(getattr(aten, f"arg{combine}"))
    def place(x: Tensor, axis: int | None = None, keepdim: bool = False) -> Tensor:
        return arg_extreme(x.flatten() if axis is None else ranked(x), combine, axis or 0)

    @rule(getattr(aten, combine).dim)
    def both(x: Tensor, axis: int, keepdim: bool = False) -> tuple[Tensor, Lazy]:
        return value(x, axis), lambda: place(x, axis)

    @rule(getattr(aten, f"cum{combine}").default)
    def running(x: Tensor, axis: int) -> tuple[Tensor, Lazy]:
        x = ranked(x).cast(I64 if x.dtype == BOOL else x.dtype)
        best = x.scan(combine, axis)
        is_best = x.equals(best) | x.is_nan()
        return best, lambda: where(is_best, x.positions(axis), 0).scan("max", axis)


_register_extreme("max")
_register_extreme("min")


@rule(aten.any)
def any_(x: Tensor, axes: Axes = None, keepdim: bool = False) -> Tensor:
    return x.cast(BOOL).max(*(() if axes == [] else _axes(x, axes)))


@rule(aten.mean, by_parts=True)
def mean(x: Tensor, axes: Axes = None, keepdim: bool = False, *, out: TensorType) -> Tensor:
    return _summed(x, out).mean(*_axes(x, axes))


@rule(aten.var.correction)
def variance(
    x: Tensor, axes: Axes = None, *, correction: float | None = None, keepdim: bool = False
) -> Tensor:
    x, axes = x.widen(), _axes(x, axes)
    centred = x - x.mean(*axes, keepdims=True)
    count = x.like(dims.product(x.shape[axis] for axis in axes))
    freedom = maximum(count - (1 if correction is None else correction), 0)
    return (centred * centred).sum(*axes) / freedom


@rule(aten.var_mean.correction)
def variance_and_mean(x: Tensor, axes: Axes = None, **how: Any) -> tuple[Tensor, Tensor]:
    return variance(x, axes, **how), x.widen().mean(*_axes(x, axes))


@rule(prims.var)
def primitive_variance(x: Tensor, axes: Sequence[int], correction: float | None = 1) -> Tensor:
    return variance(x, axes, correction=correction)


@rule(prims.sum)
def primitive_sum(x: Tensor, axes: Sequence[int], *, output_dtype: None = None) -> Tensor:
    return x.widen().sum(*axes)


@rule(aten._softmax)
def softmax(x: Tensor, axis: int, half_to_float: bool) -> Tensor:
    return ranked(x).widen().on_axis(ops.Softmax(), axis)


@rule(aten._log_softmax)
def log_softmax(x: Tensor, axis: int, half_to_float: bool) -> Tensor:
    return log_shares(ranked(x).widen(), axis)


def log_sums_doubled(x: Tensor, reach: TensorLike) -> Tensor:
    """From logs of running sums over `reach` places of the last axis, those over twice as many."""
    earlier = x.positions(-1).flatten() - reach
    other = where(earlier < 0, -math.inf, x.take(maximum(earlier, 0), -1))
    gap = where(x.equals(other), 0, abs(x - other))
    return maximum(x, other) + (-gap).apply(ops.Exp()).apply(ops.Log1p())


@rule(aten.logcumsumexp)
def running_log_sums(x: Tensor, axis: int) -> Tensor:
    rows = ranked(x).widen().moveaxis(axis, -1)
    if not isinstance(length := rows.shape[-1], int):
        raise ValueError("the length of the axis varies")
    for step in range(max(length - 1, 0).bit_length()):
        rows = log_sums_doubled(rows, 1 << step)
    return rows.moveaxis(-1, axis)


@rule(aten.sort.default, aten.sort.stable)
def sort(
    x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = None
) -> tuple[Lazy, Tensor]:
    order = argsort(ranked(x), dim, descending)
    return lambda: take_along_axis(ranked(x), order, dim), order


@rule(aten.topk)
def top_k(
    x: Tensor, k: Dim, axis: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Lazy, Tensor]:
    order = top_indices(ranked(x).moveaxis(axis, -1), k, largest).moveaxis(-1, axis)
    return lambda: take_along_axis(ranked(x), order, axis), order


@rule(aten.kthvalue.default)
def kth_value(x: Tensor, k: Dim, axis: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    places = argsort(ranked(x), axis).slice(axis, k - 1, 1)
    return take_along_axis(ranked(x), places, axis), places


def _median(x: Tensor, axis: int, skips_nan: bool) -> tuple[Tensor, Tensor]:
    """The lower of the two in the middle. NaN sorts last."""
    x = ranked(x)
    numbers = (~x.is_nan()).cast(I64).sum(axis, keepdims=True)
    middle = maximum(numbers - 1, 0) / 2
    position = middle if skips_nan else where(numbers < x.shape[axis], numbers, middle)
    places = take_along_axis(argsort(x, axis), position, axis)
    return take_along_axis(x, places, axis), places


for _packet, _skips in ((aten.median, False), (aten.nanmedian, True)):
    rule(_packet.dim)(lambda x, axis, keepdim=False, *, skips=_skips: _median(x, axis, skips))
    rule(_packet.default)(lambda x, *, skips=_skips: _median(x.flatten(), 0, skips)[0])


@rule(aten._cdist_forward)
def distances(a: Tensor, b: Tensor, p: float, compute_mode: int | None = None) -> Tensor:
    gaps = abs(a.widen().unsqueeze(-2) - b.widen().unsqueeze(-3))
    if p == 0:
        return gaps.cast(BOOL).cast(gaps.dtype).sum(-1)
    return maximum(gaps.max(-1), 0) if p == math.inf else (gaps**p).sum(-1) ** (1 / p)


@rule(aten._pdist_forward)
def distances_within(x: Tensor, p: float = 2, *, out: TensorType) -> Tensor:
    """The upper triangle of all the distances, row by row."""
    rows, columns = iota(x.g, x.shape[0]).unsqueeze(1), iota(x.g, x.shape[0])
    places = rows * (-rows + (2 * x.shape[0] - 3)) / 2 + columns - 1
    zeros = x.widen().like(0).broadcast((out.size + 1,))
    upper = put_rows(zeros, where(columns > rows, places, out.size), distances(x, x, p))
    return upper.slice(0, 0, out.size)


@rule(aten.histc)
def histogram(x: Tensor, bins: int = 100, least: float = 0, most: float = 0) -> Tensor:
    """With equal ends, the range is that of the elements."""
    require(x.is_float, "it counts only floats")
    x = x.widen().flatten()
    low, high = (x.min(0), x.max(0)) if least == most else (x.like(least), x.like(most))
    low, high = (where(low.equals(high), end + step, end) for end, step in ((low, -1), (high, 1)))
    places = minimum(((x - low) * bins / (high - low)).cast(I64), bins - 1)
    places = where((x >= low) & (x <= high), places, bins)
    return put_rows(places.like(0).broadcast((bins + 1,)), places, places.like(1), "sum").slice(
        0, 0, bins
    )
