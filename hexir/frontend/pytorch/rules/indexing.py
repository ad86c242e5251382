"""Operators that read or write by indices. A bad index fails the run."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from hexir.dialect import ops
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.op import require
from hexir.dialect.types import BOOL, I64, U8, TensorType
from hexir.frontend.pytorch.registry import aten, lift, ranked, rule
from hexir.frontend.pytorch.rules.pointwise import promoted
from hexir.frontend.tensorlib.indexing import (
    Update,
    checked,
    flat_along_axis,
    flat_nonzero,
    nonzero,
    put_rows,
    ravel,
    take_along_axis,
    unravel,
)
from hexir.frontend.tensorlib.tensor import (
    Tensor,
    TensorLike,
    concat,
    iota,
    maximum,
    minimum,
    where,
)

Indices = Sequence[Tensor | None]

_UPDATES: dict[str | None, Update] = {
    None: "replace",
    **dict.fromkeys(("add", "sum", "mean"), "sum"),
    **dict.fromkeys(("multiply", "prod"), "product"),
    "amax": "max",
    "amin": "min",
}


def _not_negative(indices: Tensor, size: Dim) -> Tensor:
    """For operators that do not count from the end: a negative index becomes one out of range."""
    return where(indices < 0, size, indices.cast(I64))


def _is_mask(index: Tensor) -> bool:
    return index.dtype in (BOOL, U8)


@rule(aten.index_select, by_parts=True)
def index_select(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    return ranked(x).take(_not_negative(indices.flatten(), ranked(x).shape[axis]), axis)


@rule(aten.embedding)
def embedding(table: Tensor, indices: Tensor, *for_training: object) -> Tensor:
    return table.take(_not_negative(indices, table.shape[0]))


@rule(aten.embedding_renorm)
def renormalised(table: Tensor, indices: Tensor, most: float, p: float) -> Tensor:
    rows = table.take(indices).widen()
    norms = abs(rows).max(-1) if p == math.inf else (abs(rows) ** p).sum(-1) ** (1 / p)
    factors = where(norms > most, most / (norms + 1e-7), 1).unsqueeze(-1)
    return put_rows(table, indices, (rows * factors).cast(table.dtype))


@rule(aten.bincount)
def count_values(x: Tensor, weights: Tensor | None = None, least: Dim = 0) -> Tensor:
    x = x.cast(I64)
    length, terms = (
        maximum(x.max(0) + 1, least).as_size(),
        x.like(1) if weights is None else weights,
    )
    return put_rows(terms.like(0).broadcast((length,)), _not_negative(x, length), terms, "sum")


@rule(aten._embedding_bag, aten._embedding_bag_forward_only)
def embedding_bag(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scales_gradients: bool = False,
    mode: int = 0,
    sparse: bool = False,
    factors: Tensor | None = None,
    has_last_offset: bool = False,
    padding: int = -1,
    *,
    out: TensorType,
) -> tuple[Tensor]:
    count, rows = out.shape[0], embedding(table, indices).widen()
    # What belongs to no bag goes to a spare one at the end.
    bags = _run_numbers(offsets.cast(I64), indices.size) - 1
    bags = where(indices.cast(I64).equals(padding), count, bags)
    rows = rows if factors is None else rows * factors.widen().unsqueeze(1)
    zeros = rows.like(0).broadcast((count + 1, rows.shape[1]))
    return (_combined(zeros, bags, rows, ("sum", "mean", "amax")[mode], False).slice(0, 0, count),)


def _run_numbers(starts: Tensor, length: Dim) -> Tensor:
    """For each place below `length`, how many of `starts` are at or before it."""
    steps = put_rows(starts.like(0).broadcast((length + 1,)), starts, starts.like(1), "sum")
    return steps.scan("sum", 0).slice(0, 0, length)


@rule(aten.gather, by_parts=True)
def gather(x: Tensor, axis: int, indices: Tensor, *, sparse_grad: bool = False) -> Tensor:
    x = ranked(x)
    if indices.size == 0:  # Then it may have any rank.
        return indices
    return take_along_axis(x, _not_negative(ranked(indices), x.shape[axis]), axis)


def _by_axis(indices: Indices) -> dict[int, Tensor]:
    """The indices of each axis that has some. A mask gives those of its true elements."""
    spelled: list[Tensor | None] = []
    for index in indices:
        if index is not None and _is_mask(index):
            spelled += [nonzero(index).at(0, axis) for axis in range(index.rank)]
        else:
            spelled.append(index)
    return {axis: index.cast(I64) for axis, index in enumerate(spelled) if index is not None}


def _as_rows(x: Tensor, indices: dict[int, Tensor]) -> tuple[ops.Transpose, Tensor, int]:
    """The order that puts the indexed axes first, the flat indices into those, and the axis at
    which PyTorch puts the indices' own: in place if the indexed axes are neighbours."""
    axes = list(indices)
    order = ops.Transpose((*axes, *(axis for axis in range(x.rank) if axis not in axes)))
    sizes = tuple(x.shape[axis] for axis in axes)
    coordinates = list(indices.values())
    rows = ravel(list(map(checked, coordinates, sizes)), sizes) if len(axes) > 1 else coordinates[0]
    return order, rows, axes[0] if axes[-1] - axes[0] < len(axes) else 0


def _is_grid(indices: dict[int, Tensor]) -> bool:
    """Whether each varies along an axis of its own, in order, as when an image is resized."""
    axes = list(indices)
    return axes[-1] - axes[0] < len(axes) and all(
        index.shape == (index.size, *[1] * (axes[-1] - axis)) for axis, index in indices.items()
    )


@rule(aten.index.Tensor, by_parts=True)
def index(x: Tensor, indices: Indices) -> Tensor:
    given = _by_axis(indices)
    if _is_grid(given):
        for axis, each in given.items():
            x = x.take(each.flatten(), axis)
        return x
    order, rows, place = _as_rows(x, given)
    x = x if place else x.transpose(*order.perm)
    return x.flatten(place, place + len(given)).take(rows, place)


@rule(aten.index_put, by_parts=True)
def index_put(x: Tensor, indices: Indices, values: Tensor, accumulate: bool = False) -> Tensor:
    values = values.cast(x.dtype)
    *skipped, last = indices
    if (
        last is not None
        and _is_mask(last)
        and values.size == 1
        and skipped == [None] * len(skipped)
    ):
        mask = last.cast(BOOL).reshape((*last.shape, *[1] * (x.rank - len(skipped) - last.rank)))
        return where(mask, x + values.reshape(()) if accumulate else values.reshape(()), x)
    given = _by_axis(indices)
    order, rows, place = _as_rows(x, given)
    moved = x.transpose(*order.perm)
    rest = moved.shape[len(given) :]
    updates = _stretched(values, (*rest[:place], *rows.shape, *rest[place:]))
    own = range(place, place + rows.rank)
    updates = updates.transpose(*own, *(axis for axis in range(updates.rank) if axis not in own))
    flat = put_rows(moved.flatten(0, len(given)), rows, updates, "sum" if accumulate else "replace")
    return flat.reshape(moved.shape).transpose(*order.inverse().perm)


def _stretched(x: Tensor, shape: Shape) -> Tensor:
    """Broadcast, even if it has more axes."""
    return x.reshape(x.shape[max(x.rank - len(shape), 0) :]).broadcast(shape)


@rule(aten.take, by_parts=True)
def take(x: Tensor, indices: Tensor) -> Tensor:
    return x.flatten().take(indices)


@rule(aten.put)
def put(x: Tensor, indices: Tensor, values: Tensor, accumulate: bool = False) -> Tensor:
    combine: Update = "sum" if accumulate else "replace"
    return put_rows(x.flatten(), indices.flatten(), values.flatten(), combine)


@rule(aten.scatter)
def scatter(
    x: Tensor, axis: int, indices: Tensor, source: TensorLike, *, reduce: str | None = None
) -> Tensor:
    return scatter_reduce(x, axis, indices, lift(x.g, source, x.dtype), reduce)


@rule(aten.scatter_add)
def scatter_add(x: Tensor, axis: int, indices: Tensor, source: Tensor) -> Tensor:
    return scatter_reduce(x, axis, indices, source, "sum")


@rule(aten.scatter_reduce)
def scatter_reduce(
    x: Tensor,
    axis: int,
    indices: Tensor,
    source: Tensor,
    reduce: str | None,
    *,
    include_self: bool = True,
) -> Tensor:
    if indices.size == 0:
        return x
    x, indices = ranked(x).widen(), ranked(indices)
    for each, size in enumerate(indices.shape if source.rank else ()):
        source = source.slice(each, 0, size)
    rows = flat_along_axis(x, _not_negative(indices, x.shape[axis]), axis).broadcast(indices.shape)
    return _combined(x.flatten(), rows, source.widen(), reduce, include_self)


@rule(aten.index_reduce)
def index_reduce(
    x: Tensor, axis: int, indices: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    x, source = (ranked(each).widen().moveaxis(axis, 0) for each in (x, source))
    rows = _not_negative(indices.flatten(), x.shape[0])
    return _combined(x, rows, source, reduce, include_self).moveaxis(0, axis)


def _combined(
    x: Tensor, rows: Tensor, updates: Tensor, reduce: str | None, include_self: bool
) -> Tensor:
    combine = _UPDATES[reduce]
    if not include_self:
        x = put_rows(x, rows, x.like(ops.COMBINERS[combine].identity(x.dtype)))
    result = put_rows(x, rows, updates, combine)
    if reduce != "mean":
        return result
    counts = put_rows(x.like(int(include_self)).broadcast(x.shape), rows, x.like(1), "sum")
    counts = maximum(counts, 1)
    return result / counts if x.is_float else (result - result % counts) / counts


@rule(aten.masked_scatter)
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor, *, out: TensorType) -> Tensor:
    x, mask = (each.broadcast(out.shape).flatten() for each in (x, mask.cast(BOOL)))
    # The places that the mask leaves alone read a spare element before the first.
    places = where(mask, mask.cast(I64).scan("sum", 0), 0)
    return where(mask, source.flatten().pad([1], [0]).take(places), x)


@rule(aten.bucketize)
def bucketize(
    x: TensorLike, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    return search_sorted(boundaries, x, right=right)


@rule(aten.searchsorted)
def search_sorted(
    rows: Tensor,
    x: TensorLike,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """A binary search, with a step for each bit of the length."""
    rows, x = promoted(rows.g, rows if sorter is None else take_along_axis(rows, sorter, -1), x)
    length = rows.shape[-1]
    if not isinstance(length, int):
        raise ValueError("the length of the sorted rows varies")
    read = rows.take if rows.rank == 1 else functools.partial(take_along_axis, rows, axis=-1)
    found = lift(x.g, 0, I64).broadcast(x.shape)
    for bit in reversed(range(length.bit_length())):
        tried = found + (1 << bit)
        seen = read(minimum(tried, length) - 1)
        is_past = seen > x if right or side == "right" else seen >= x
        found = where(is_past | (tried > length), found, tried)
    return found


@rule(aten.nonzero)
def non_zero(x: Tensor) -> Tensor:
    return nonzero(x).T


@rule(aten.nonzero_static)
def first_non_zero(x: Tensor, *, size: Dim, fill_value: int = -1) -> Tensor:
    require(x.rank > 0 and x.size != 0, "it needs a tensor with axes and elements")
    flags = x.cast(BOOL).flatten()
    slots = minimum(where(flags, flags.cast(I64).scan("sum", 0) - 1, size), size)
    flat = put_rows(slots.like(-1).broadcast((size + 1,)), slots, iota(x.g, x.size))
    flat = flat.slice(0, 0, size).unsqueeze(1)
    return where(flat < 0, fill_value, concat(unravel(flat, x.shape), 1))


@rule(aten.masked_select)
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    shape = where(mask.cast(BOOL), x, x).shape
    return x.broadcast(shape).flatten().take(flat_nonzero(mask.broadcast(shape)))


@rule(aten.repeat_interleave.Tensor)
def repeated_places(counts: Tensor, *, output_size: Dim | None = None) -> Tensor:
    counts = counts.cast(I64)
    length = counts.sum(0).as_size() if output_size is None else output_size
    return _run_numbers(counts.scan("sum", 0), length)
