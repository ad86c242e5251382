"""Reading and writing `x[...]`."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from hexir.dialect import dims, ops
from hexir.dialect.dims import Dim
from hexir.dialect.op import require
from hexir.dialect.types import BOOL, I64
from hexir.frontend.tensorlib.indexing import checked, put_rows
from hexir.frontend.tensorlib.tensor import Tensor, iota
from hexir.frontend.tracing.array import Traced, implements
from hexir.frontend.tracing.lifting import broadcast, lift, reshaped
from hexir.frontend.tracing.rules.shapes import as_dim, flat_or_along, moveaxis
from hexir.frontend.tracing.tape import current_tape


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None) -> Traced:
    x, axis = flat_or_along(a, axis)
    return Traced(x.tensor.take(_as_indices(indices, x.shape[axis]), axis))


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Traced:
    x, axis = flat_or_along(arr, axis)
    require(np.ndim(indices) == x.ndim, "the array and the indices need the same number of axes")
    return x[tuple(indices if i == axis else Traced(x.tensor.positions(i)) for i in range(x.ndim))]


@implements(operator.getitem)
def getitem(x: Traced, key: Any) -> Traced:
    items = _spelled_out(x, key)
    if any(map(_is_array, items)):
        return _by_arrays(x, items, _are_adjacent(key))
    result = x.tensor
    for axis, item in enumerate(item for item in items if item is not None):
        result = result.slice(axis, *_span(item, x.shape[axis]))
    sizes = iter(result.shape)
    kept = [(item, 1 if item is None else next(sizes)) for item in items]
    result = result.reshape([n for item, n in kept if item is None or isinstance(item, slice)])
    if result.rank == 0 and not any(item is ... for item in _as_tuple(key)):
        return Traced(result)  # A scalar, which is a copy.
    view = Traced(result).as_view_of(x)
    view.indexed_by = key
    return view


@implements(operator.setitem)
def setitem(x: Traced, key: Any, value: Any) -> None:
    # `x[key] += y` changes a view of x, which leaves x out of date, and then stores that view.
    is_own_view = isinstance(value, Traced) and value.storage is x.storage
    if is_own_view and value.indexed_by is key and value.writes_seen == x.writes_seen + 1:
        x.writes_seen = value.writes_seen
    value = lift(value, x.dtype)
    if isinstance(key, Traced) and key.dtype == BOOL:
        require(key.shape == x.shape[: key.ndim], f"the mask {key.shape} does not fit {x.shape}")
        value = broadcast(value, x.shape[key.ndim :]) if value.ndim else value
        x.overwrite(np.where(reshaped(key, key.shape + (1,) * (x.ndim - key.ndim)), value, x))  # type: ignore[arg-type]
        return
    places = Traced(iota(current_tape(), x.size).reshape(x.shape))[key]
    while value.ndim > places.ndim and value.shape[0] == 1:
        value = value[0]
    value = broadcast(value, places.shape)
    items = [item for item in _spelled_out(x, key) if item is not None]
    if not any(map(_is_array, items)):
        spans = list(map(_span, items, x.shape))
        if all(step == 1 for *_, step in spans):
            x.overwrite(_with_block(x, [span[:2] for span in spans], value))
            return
    x.overwrite(Traced(put_rows(x.tensor.flatten(), places.tensor, value.tensor).reshape(x.shape)))


def _with_block(x: Traced, spans: list[tuple[Dim, Dim]], value: Traced) -> Any:
    low, shape = (tuple(span[part] for span in spans) for part in (0, 1))
    high = tuple(
        size - start - length for size, (start, length) in zip(x.shape, spans, strict=True)
    )
    inside, padded = (
        Traced(block.apply(ops.Pad(low, high), block.like(0)))
        for block in (lift(True).tensor.broadcast(shape), value.tensor.reshape(shape))
    )
    return np.where(inside, padded, x)


def _spelled_out(x: Traced, key: Any) -> list[Any]:
    """One item for each axis, and None for each new one."""
    items: list[Any] = []
    masks: list[tuple[Any, int]] = []
    for item in _as_tuple(key):
        if isinstance(item, np.ndarray | list) and np.asarray(item).dtype == BOOL:
            indices = np.nonzero(item)
            items += indices
            masks += zip(indices, np.shape(item), strict=True)
        else:
            is_mask = isinstance(item, bool) or getattr(item, "dtype", None) == BOOL
            require(not is_mask, "a shape cannot depend on a traced mask; use np.where")
            items.append(item)
    spare = x.ndim - sum(item is not None and item is not ... for item in items)
    gaps = [position for position, item in enumerate(items) if item is ...] or [len(items)]
    require(spare >= 0 and len(gaps) == 1, f"too many indices for the shape {x.shape}")
    items[gaps[0] : gaps[0] + 1] = [slice(None)] * spare
    for item, size in zip((item for item in items if item is not None), x.shape, strict=True):
        fits = all(item is not indices or length == size for indices, length in masks)
        require(fits, f"the mask does not fit the shape {x.shape}")
    return items


def _as_tuple(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _is_array(item: Any) -> bool:
    return isinstance(item, Traced | np.ndarray | list | tuple | range)


def _span(item: Any, size: Dim) -> tuple[Dim, Dim, int]:
    """The start, the length and the step of an integer or a slice."""
    if not isinstance(item, slice):
        index = _from_start(item, size)
        is_outside = dims.at_most(index, -1) or dims.at_most(size, index)
        require(not is_outside, f"the index {item} is out of range for the size {size}")
        return index, 1, 1
    step = 1 if item.step is None else operator.index(item.step)
    require(step != 0, "a slice's step cannot be zero")
    low, high = (0, size) if step > 0 else (-1, size - 1)
    start, stop = (
        default if end is None else dims.minimum(dims.maximum(_from_start(end, size), low), high)
        for end, default in zip(
            (item.start, item.stop), (low, high)[:: 1 if step > 0 else -1], strict=True
        )
    )
    distance = stop - start if step > 0 else start - stop
    return start, dims.maximum(dims.ceildiv(distance, abs(step)), 0), step


def _from_start(item: Any, size: Dim) -> Dim:
    index = as_dim(item)
    return index + size if dims.at_most(index, -1) else index


def _index_positions(items: Sequence[Any]) -> list[int]:
    """Where the arrays are, and the integers, which count as arrays beside one."""
    return [
        i for i, item in enumerate(items) if not isinstance(item, NoneType | EllipsisType | slice)
    ]


def _are_adjacent(key: Any) -> bool:
    """Judged on the key as written: an Ellipsis parts indices even if it stands for no axes."""
    places = _index_positions(_as_tuple(key))
    return places[-1] - places[0] == len(places) - 1


def _by_arrays(x: Traced, items: list[Any], adjacent: bool) -> Traced:
    """NumPy's advanced indexing, as one gather from the indexed axes made flat."""
    axes = _index_positions(items)
    x = x[tuple(slice(None) if i in axes else item for i, item in enumerate(items))]
    first = axes[0] if adjacent else 0
    if len(axes) == 1:
        return take(x, items[first], first)
    flat = lift(0)
    for axis in axes:
        size = x.shape[axis]
        flat = flat * size + Traced(checked(_as_indices(items[axis], size), size))
    end = first + len(axes)
    merged = moveaxis(x, axes, range(first, end)).tensor.flatten(first, end)
    return Traced(merged.take(flat.tensor, first))


def _as_indices(indices: Any, size: Dim) -> Tensor:
    result = lift(indices).tensor
    require(result.dtype.kind in "iu" or result.size == 0, "indices must be integers")
    if (known := result.known) is not None and result.size != 0:
        for index in (known.min(), known.max()):
            _span(index, size)
    return result if result.dtype == np.int32 else result.cast(I64)
