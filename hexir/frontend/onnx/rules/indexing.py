"""Operators that read or write at indices."""

from typing import Literal

from hexir.dialect.op import require
from hexir.dialect.types import I64
from hexir.frontend.onnx.arguments import NotConstantError, Size
from hexir.frontend.onnx.registry import onnx_rule
from hexir.frontend.tensorlib.indexing import (
    Update,
    checked,
    flat_along_axis,
    flat_nonzero,
    put_rows,
    ravel,
    take_along_axis,
)
from hexir.frontend.tensorlib.tensor import Tensor, iota, where

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]


@onnx_rule("Gather", part_of="hexir.gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x.take(indices, axis)


@onnx_rule("GatherElements", part_of="hexir.gather")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return take_along_axis(x, indices, axis)


@onnx_rule("GatherND", part_of="hexir.gather")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    table, rows = _as_rows(x, indices, batch_dims)
    return table.take(rows)


def _as_rows(x: Tensor, indices: Tensor, batch_dims: int = 0) -> tuple[Tensor, Tensor]:
    """`x` with the axes that are indexed merged, and the row that each tuple of indices means."""
    depth = indices.shape[-1]
    if not isinstance(depth, int):
        raise NotConstantError(indices.value, f"the size {depth} decides a rank")
    indexed = batch_dims + depth
    require(indexed <= x.rank and 0 <= batch_dims < indices.rank, f"cannot index {x} by {indices}")
    for axis in range(batch_dims):
        indices = indices.resized(axis, x.shape[axis])
    batches = [iota(x.g, x.shape[axis]).along(axis, indices.rank - 1) for axis in range(batch_dims)]
    given = [checked(indices.at(-1, i), x.shape[batch_dims + i]) for i in range(depth)]
    rows = ravel(batches + given, x.shape[:indexed]) if indexed else indices.cast(I64).like(0)
    return x.flatten(0, indexed), rows.broadcast(indices.shape[:-1])


@onnx_rule("Scatter")
@onnx_rule("ScatterElements")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: Reduction = "none"
) -> Tensor:
    rows = flat_along_axis(x, indices, axis)
    return _scatter(x.flatten(), rows, updates, reduction).reshape(x.shape)


@onnx_rule("ScatterND")
def scatter_nd(
    x: Tensor, indices: Tensor, updates: Tensor, *, reduction: Reduction = "none"
) -> Tensor:
    return _scatter(*_as_rows(x, indices), updates, reduction).reshape(x.shape)


def _scatter(x: Tensor, rows: Tensor, updates: Tensor, reduction: Reduction) -> Tensor:
    if reduction == "mean":
        wide = x.widen() if x.is_float or x.dtype.itemsize == 8 else x.cast(I64)
        counts = put_rows(wide.like(1).broadcast(x.shape), rows, wide.like(1), "sum")
        sums = put_rows(wide, rows, updates.cast(wide.dtype), "sum")
        return ((sums if x.is_float else sums - sums % counts) / counts).cast(x.dtype)
    combine: dict[Reduction, Update] = {
        "none": "replace",
        "add": "sum",
        "mul": "product",
        "max": "max",
        "min": "min",
    }
    return put_rows(x, rows, updates, combine[reduction])


@onnx_rule("TensorScatter")
def tensor_scatter(
    cache: Tensor,
    update: Tensor,
    write_indices: Tensor | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Tensor:
    axis = cache.axis(axis)
    coordinates = [iota(cache.g, update.shape[i]).along(i, axis + 1) for i in range(axis + 1)]
    place, capacity = coordinates[axis], cache.shape[axis]
    if write_indices is not None:
        place = place + write_indices.along(0, axis + 1)
    coordinates[axis] = place % capacity if mode == "circular" else checked(place, capacity)
    rows = ravel(coordinates, cache.shape[: axis + 1])
    return put_rows(cache.flatten(0, axis + 1), rows, update).reshape(cache.shape)


@onnx_rule("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    chosen = flat_nonzero(condition)
    return x.flatten().take(chosen) if axis is None else x.take(chosen, axis)


@onnx_rule("OneHot")
def one_hot_from_zero(indices: Tensor, depth: Size, values: Tensor, *, axis: int = -1) -> Tensor:
    column = indices.cast(I64).unsqueeze(axis)
    hot = column.equals(iota(indices.g, depth).along(axis, column.rank))
    return where(hot, values.at(0, 1), values.at(0, 0))


@onnx_rule("OneHot", since=11)
def one_hot(indices: Tensor, depth: Size, values: Tensor, *, axis: int = -1) -> Tensor:
    indices = indices.cast(I64)
    return one_hot_from_zero(where(indices < 0, indices + depth, indices), depth, values, axis=axis)


@onnx_rule("ReverseSequence")
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: Literal[0, 1] = 1, time_axis: Literal[0, 1] = 0
) -> Tensor:
    require(batch_axis != time_axis, "batch_axis and time_axis must differ")
    x = x.resized(batch_axis, lengths.size)
    time, batch = (iota(x.g, x.shape[axis]).along(axis, 2) for axis in (time_axis, batch_axis))
    length = lengths.cast(I64).along(batch_axis, 2)
    source = checked(where(time < length, length - 1 - time, time), x.shape[time_axis])
    return x.flatten(0, 2).take(
        ravel([batch, source] if time_axis else [source, batch], x.shape[:2])
    )
