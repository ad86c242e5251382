"""Operators that make tensors, or rearrange their elements."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from hexir.dialect import dims, ops
from hexir.dialect.abstract_builder import AnyBuilder
from hexir.dialect.dims import Dim
from hexir.dialect.types import F64, I64, TensorType
from hexir.frontend.pytorch.registry import aten, lift, prims, ranked, rule
from hexir.frontend.tensorlib.indexing import put_rows
from hexir.frontend.tensorlib.tensor import Tensor, TensorLike, concat, iota, where


class Reshaped(Tensor):
    """Remembers what it was, so that a product can undo the flattening of its batch."""

    def __init__(self, source: Tensor, shape: Sequence[Dim]) -> None:
        super().__init__(source.g, source.reshape(shape).value)
        self.source = source


@rule(aten.alias, aten.clone, aten.detach, aten.lift_fresh, aten.lift_fresh_copy, by_parts=True)
@rule(aten.squeeze, aten.unsqueeze, prims.view_of, by_parts=True)
def same_elements(x: Tensor, *_: object) -> Tensor:
    return x


@rule(aten.view.default, aten._unsafe_view, by_parts=True)
def view(x: Tensor, _: object, *, out: TensorType) -> Tensor:
    return Reshaped(x, out.shape)


@rule(aten.view.dtype)
def bitcast(x: Tensor, _: object, *, out: TensorType) -> Tensor:
    return x if x.dtype == out.dtype else x.apply(ops.Bitcast(out.dtype))


@rule(aten.expand, by_parts=True)
def expand(x: Tensor, *_: object, out: TensorType, implicit: bool = False) -> Tensor:
    return x.broadcast(out.shape)


@rule(aten.copy, by_parts=True)
def copy(_: Tensor, source: Tensor, non_blocking: bool = False, *, out: TensorType) -> Tensor:
    return lift(_.g, source, out.dtype).broadcast(out.shape)


@rule(aten.permute, by_parts=True)
def permute(x: Tensor, order: Sequence[int]) -> Tensor:
    return x.transpose(*x.axes(order))


@rule(aten.flip, by_parts=True)
def flip(x: Tensor, axes: Sequence[int]) -> Tensor:
    for axis in axes:
        x = ranked(x).flip(axis)
    return x


@rule(aten.cat, by_parts=True)
def cat(parts: Sequence[Tensor], axis: int = 0, *, out: TensorType) -> Tensor:
    # An empty vector may stand among tensors of any rank.
    return concat([x.cast(out.dtype) for x in parts if x.rank == out.rank], axis)


@rule(aten.split_with_sizes, by_parts=True)
def split(x: Tensor, sizes: Sequence[Dim], axis: int = 0) -> list[Tensor]:
    starts = itertools.accumulate(sizes, initial=0)
    return [x.slice(axis, start, size) for start, size in zip(starts, sizes, strict=False)]


@rule(aten.repeat, by_parts=True)
def repeat(x: Tensor, counts: Sequence[Dim]) -> Tensor:
    x = ranked(x, len(counts))
    for axis, count in enumerate(counts):
        if count != 1:
            shape = (*x.shape[:axis], count, *x.shape[axis:])
            x = x.unsqueeze(axis).broadcast(shape).flatten(axis, axis + 2)
    return x


@rule(aten.constant_pad_nd)
def pad(x: Tensor, amounts: Sequence[Dim], fill: TensorLike = 0) -> Tensor:
    return x.pad(amounts[::2][::-1], amounts[1::2][::-1], lift(x.g, fill, x.dtype))


def _from_start(index: Dim, size: Dim) -> Dim:
    return index + size * dims.minimum(dims.maximum(-index, 0), 1)


def _first_place(start: Dim | None, size: Dim) -> Dim:
    return dims.minimum(dims.maximum(_from_start(start or 0, size), 0), size)


@rule(aten.select.int, by_parts=True)
def select(x: Tensor, axis: int, index: Dim) -> Tensor:
    return x.at(axis, _from_start(index, x.shape[axis]))


@rule(aten.slice.Tensor, by_parts=True)
def slice_(
    x: Tensor, axis: int = 0, start: Dim | None = None, end: Dim | None = None, step: int = 1
) -> Tensor:
    size = x.shape[axis]
    first = _first_place(start, size)
    is_open = end is None or (isinstance(end, int) and end >= 1 << 62)
    last = size if is_open else _first_place(end, size)
    return x.slice(axis, first, dims.maximum(dims.ceildiv(last - first, step), 0), step)


@rule(aten.slice_scatter, by_parts=True)
def slice_scatter(
    x: Tensor,
    part: Tensor,
    axis: int = 0,
    start: Dim | None = None,
    end: Dim | None = None,
    step: int = 1,
) -> Tensor:
    if step != 1:
        return scattered(lambda y: slice_(y, axis, start, end, step), x, part)
    axis, low = x.axis(axis), _first_place(start, x.shape[axis])
    length, others = part.shape[axis], [0] * (x.rank - 1 - axis)
    padded = part.cast(x.dtype).pad([low, *others], [x.shape[axis] - low - length, *others])
    return where((x.positions(axis) >= low) & (x.positions(axis) < low + length), padded, x)


@rule(aten.select_scatter, by_parts=True)
def select_scatter(x: Tensor, part: Tensor, axis: int, index: Dim) -> Tensor:
    chosen = x.positions(axis).equals(_from_start(index, x.shape[axis]))
    return where(chosen, part.cast(x.dtype).unsqueeze(x.axis(axis)), x)


@rule(aten.diagonal, by_parts=True)
def diagonal(x: Tensor, offset: int = 0, first: int = 0, second: int = 1) -> Tensor:
    pair = x.axes([first, second])
    matrices = x.transpose(*(axis for axis in range(x.rank) if axis not in pair), *pair)
    (rows, columns), row, column = matrices.shape[-2:], max(-offset, 0), max(offset, 0)
    length = dims.maximum(dims.minimum(rows - row, columns - column), 0)
    places = iota(x.g, length) * (columns + 1) + (row * columns + column)
    return matrices.flatten(x.rank - 2).take(places, -1)


@rule(aten.diagonal_scatter, by_parts=True)
def diagonal_scatter(x: Tensor, part: Tensor, *which: int) -> Tensor:
    return scattered(lambda y: diagonal(y, *which), x, part)


def scattered(view: Callable[[Tensor], Tensor], x: Tensor, part: Tensor) -> Tensor:
    """x, with `part` in place of what `view` shows of it."""
    places = view(iota(x.g, x.size).reshape(x.shape))
    return put_rows(x.flatten(), places, part.cast(x.dtype))


@rule(aten.unfold, by_parts=True)
def unfold(x: Tensor, axis: int, size: Dim, step: Dim) -> Tensor:
    x = ranked(x)
    starts = iota(x.g, (x.shape[axis] - size) // step + 1).unsqueeze(1) * step
    return x.take(starts + iota(x.g, size), axis).moveaxis(x.axis(axis) + 1, -1)


@rule(aten.scalar_tensor)
def filled(value: TensorLike, *, g: AnyBuilder, out: TensorType) -> Tensor:
    return lift(g, value, out.dtype).broadcast(out.shape)


@rule(aten.full, aten.full_like, aten.fill)
def full(_: object, value: TensorLike, *, g: AnyBuilder, out: TensorType) -> Tensor:
    return filled(value, g=g, out=out)


@rule(aten.empty, aten.empty_strided, aten.empty_permuted, by_parts=True)
def empty(*_: object, g: AnyBuilder, out: TensorType) -> Tensor:
    return filled(0, g=g, out=out)


@rule(aten.arange.start_step)
def arange(
    start: TensorLike, _: object, step: TensorLike = 1, *, g: AnyBuilder, out: TensorType
) -> Tensor:
    is_whole = all(isinstance(x, int | dims.Expr) for x in (start, step))
    dtype = I64 if is_whole or out.dtype.kind in "iu" else F64
    steps = iota(g, out.size).cast(dtype)
    steps = steps if step == 1 else steps * lift(g, step, dtype)
    return steps if start == 0 else steps + lift(g, start, dtype)


@rule(aten.linspace)
def linspace(
    start: TensorLike, end: TensorLike, count: Dim, *, g: AnyBuilder, out: TensorType
) -> Tensor:
    """Each half counts from its own end. PyTorch's decomposition leaves integer ends unrounded."""
    first, last = (lift(g, x, out.dtype).cast(F64) for x in (start, end))
    step, index = (last - first) / dims.maximum(count - 1, 1), iota(g, count)
    rising, falling = first + step * index.cast(F64), last - step * index.flip(0).cast(F64)
    return where(index < dims.maximum(count // 2, 1), rising, falling)


@rule(prims.iota)
def steps(length: Dim, *, start: Dim, step: Dim, g: AnyBuilder, out: TensorType) -> Tensor:
    return arange(start, None, step, g=g, out=out)


rule(aten._local_scalar_dense)(same_elements)
