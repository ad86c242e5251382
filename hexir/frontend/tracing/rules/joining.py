"""The functions that join arrays, or cut one up."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from hexir.dialect import dims
from hexir.dialect.op import require
from hexir.dialect.types import BOOL
from hexir.frontend.tensorlib.tensor import concat
from hexir.frontend.tracing.array import Traced, implements
from hexir.frontend.tracing.lifting import lift, promoted, reshaped, restating
from hexir.frontend.tracing.rules.indexing import take
from hexir.frontend.tracing.rules.shapes import (
    as_dim,
    axes_of,
    expand_dims,
    fixed,
    flat_or_along,
    with_rank,
)


@implements(np.concatenate)
def concatenate(arrays: Iterable[Any], axis: int | None = 0, *, dtype: Any = None) -> Traced:
    parts, axes = zip(*(flat_or_along(x, axis) for x in arrays), strict=True)
    joined = promoted(*parts) if dtype is None else [x.astype(dtype) for x in parts]
    shapes = " and ".join(str(x.shape) for x in parts)
    with restating(f"cannot join the shapes {shapes} on axis {axes[0]}"):
        return Traced(concat([x.tensor for x in joined], axes[0]))


@implements(np.append)
def append(arr: Any, values: Any, axis: int | None = None) -> Traced:
    return concatenate([arr, values], axis)


@implements(np.stack)
def stack(arrays: Iterable[Any], axis: int = 0, *, dtype: Any = None) -> Traced:
    return concatenate([expand_dims(lift(x), axis) for x in arrays], axis, dtype=dtype)


@implements(np.hstack)
def hstack(tup: Iterable[Any]) -> Traced:
    parts = [with_rank(x, 1) for x in tup]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1)


@implements(np.vstack)
def vstack(tup: Iterable[Any]) -> Traced:
    return concatenate([with_rank(x, 2) for x in tup])


@implements(np.dstack)
def dstack(tup: Iterable[Any]) -> Traced:
    parts = [with_rank(x, 2) for x in tup]
    return concatenate([expand_dims(x, 2) if x.ndim == 2 else x for x in parts], 2)


@implements(np.column_stack)
def column_stack(tup: Iterable[Any]) -> Traced:
    parts = [with_rank(x, 1) for x in tup]
    return concatenate([expand_dims(x, 1) if x.ndim == 1 else x for x in parts], 1)


@implements(np.split)
def split(ary: Traced, indices_or_sections: Any, axis: int = 0) -> list[Traced]:
    axis = normalize_axis_index(axis, ary.ndim)
    size, cuts = ary.shape[axis], indices_or_sections
    if not np.iterable(cuts):
        count = as_dim(cuts)
        require(
            not dims.at_most(count, 0) and size % count == 0,
            f"cannot split {size} into {count} equal parts",
        )
        cuts = [size // count * part for part in range(1, cuts)]
    ends = itertools.pairwise([0, *cuts, None])
    return [ary[(slice(None),) * axis + (slice(*pair),)] for pair in ends]


@implements(np.roll)
def roll(a: Traced, shift: Any, axis: Any = None) -> Traced:
    if axis is None:
        return reshaped(roll(a.ravel(), shift, 0), a.shape)
    x = a.tensor
    shifts = shift if isinstance(shift, tuple | list) else [shift]
    axes = [axes_of(a, one)[0] for one in np.atleast_1d(axis)]
    count = max(len(shifts), len(axes))
    for i in range(count):
        distance, along = as_dim(shifts[i % len(shifts)]), axes[i % len(axes)]
        size = x.shape[along]
        tail = distance % size if size != 0 else 0
        x = concat([x.slice(along, size - tail, tail), x.slice(along, 0, size - tail)], along)
    return Traced(x)


@implements(np.pad)
def pad(
    array: Traced, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0
) -> Traced:
    widths = np.broadcast_to(pad_width, (array.ndim, 2)).tolist()
    require(np.min(pad_width) >= 0, "cannot pad by a negative width")
    if mode == "constant":
        require(np.ndim(constant_values) == 0, "numpy.pad supports only one constant value")
        low, high = (tuple(pair[side] for pair in widths) for side in (0, 1))
        return Traced(array.tensor.pad(low, high, lift(constant_values, array.dtype).tensor))
    is_copied = mode in ("edge", "reflect", "symmetric", "wrap")
    require(is_copied, f"numpy.pad is not supported with the mode '{mode}'")
    for axis, (size, pair) in enumerate(zip(array.shape, widths, strict=True)):
        if any(pair):
            array = take(array, np.pad(np.arange(fixed(size)), pair, mode), axis)  # type: ignore[call-overload]
    return lift(array)


@implements(np.diff)
def diff(a: Traced, n: int = 1, axis: int = -1) -> Traced:
    require(n >= 0, f"numpy.diff needs an order of 0 or more, not {n}")
    before = (slice(None),) * normalize_axis_index(axis, a.ndim)
    for _ in range(n):
        later, earlier = a[(*before, slice(1, None))], a[(*before, slice(-1))]
        a = later != earlier if a.dtype == BOOL else later - earlier
    return a
