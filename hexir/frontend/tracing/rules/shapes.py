"""The functions that rearrange one array."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from hexir.dialect import dims
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.op import require
from hexir.errors import HexirError
from hexir.frontend.tensorlib.tensor import Tensor
from hexir.frontend.tracing.array import Traced, implements
from hexir.frontend.tracing.lifting import (
    broadcast,
    broadcast_shapes,
    lift,
    replaced,
    reshaped,
    restating,
)


def as_dim(size: Any) -> Dim:
    return size if isinstance(size, dims.Expr) else operator.index(size)


def as_shape(shape: Any) -> Shape:
    is_several = isinstance(shape, Iterable) and getattr(shape, "ndim", 1) != 0
    return tuple(map(as_dim, shape if is_several else [shape]))


def fixed(size: Dim) -> int:
    if not isinstance(size, int):
        raise HexirError(f"this needs an axis of a fixed size, not of the size {size}")
    return size


def axes_of(x: Traced, axis: Any) -> tuple[int, ...]:
    """NumPy's `axis` argument: one, several or, for None, all."""
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def flat_or_along(x: Any, axis: int | None) -> tuple[Traced, int]:
    x = lift(x)
    return (
        (Traced(x.tensor.flatten()), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
    )


@implements(np.reshape)
def reshape(a: Traced, shape: Any) -> Traced:
    sizes = as_shape(shape)
    known = dims.product(size for size in sizes if size != -1)
    if sizes.count(-1) == 1 and known != 0:
        sizes = replaced(sizes, sizes.index(-1), a.size // known)
    x = a.tensor
    with restating(f"cannot reshape {a.shape} to {as_shape(shape)}"):
        return Traced(x.reshape(sizes)).as_view_of(a)


@implements(np.ravel)
def ravel(a: Traced) -> Traced:
    return reshape(a, a.size)


@implements(np.expand_dims)
def expand_dims(a: Traced, axis: Any) -> Traced:
    added = normalize_axis_tuple(axis, a.ndim + len(as_shape(axis)))
    return Traced(a.tensor.unsqueeze(*added)).as_view_of(a)


@implements(np.squeeze)
def squeeze(a: Traced, axis: Any = None) -> Traced:
    dropped = [i for i in axes_of(a, axis) if axis is not None or a.shape[i] == 1]
    x = a.tensor
    with restating(f"cannot squeeze axis {axis} of {a.shape}"):
        return Traced(x.squeeze(*dropped)).as_view_of(a)


def with_rank(x: Any, rank: int) -> Traced:
    x = lift(x)
    return reshaped(x, (1,) * (rank - x.ndim) + x.shape)


@implements(np.atleast_1d)
def atleast_1d(x: Traced) -> Traced:
    return with_rank(x, 1).as_view_of(x)


@implements(np.atleast_2d)
def atleast_2d(x: Traced) -> Traced:
    return with_rank(x, 2).as_view_of(x)


@implements(np.transpose)
def transpose(a: Traced, axes: Any = None) -> Traced:
    perm = axes_of(a, axes)[:: -1 if axes is None else 1]
    require(len(perm) == a.ndim, f"the axes {axes} do not permute {a.shape}")
    return Traced(a.tensor.transpose(*perm)).as_view_of(a)


@implements(np.swapaxes)
def swapaxes(a: Traced, axis1: int, axis2: int) -> Traced:
    first, second = (normalize_axis_index(axis, a.ndim) for axis in (axis1, axis2))
    return transpose(a, [{first: second, second: first}.get(i, i) for i in range(a.ndim)])


@implements(np.matrix_transpose)
def matrix_transpose(x: Traced) -> Traced:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Traced, source: Any, destination: Any) -> Traced:
    moved = dict(zip(axes_of(a, destination), axes_of(a, source), strict=True))
    others = (axis for axis in range(a.ndim) if axis not in moved.values())
    return transpose(a, [moved[i] if i in moved else next(others) for i in range(a.ndim)])


@implements(np.broadcast_to)
def broadcast_to(array: Traced, shape: Any) -> Traced:
    return broadcast(array, as_shape(shape)).as_view_of(array)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Traced, ...]:
    arrays = list(map(lift, args))
    shape = broadcast_shapes(*(x.shape for x in arrays))
    return tuple(
        broadcast(x, shape).as_view_of(given if isinstance(given, Traced) else x)
        for x, given in zip(arrays, args, strict=True)
    )


@implements(np.meshgrid)
def meshgrid(*xi: Any, sparse: bool = False, indexing: str = "xy") -> tuple[Traced, ...]:
    require(indexing in ("xy", "ij"), "indexing must be 'xy' or 'ij'")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    ones = (1,) * len(xi)
    lines = [reshape(lift(x), replaced(ones, axis, -1)) for x, axis in zip(xi, axes, strict=True)]
    return tuple(map(lift, lines if sparse else broadcast_arrays(*lines)))


@implements(np.flip)
def flip(m: Traced, axis: Any = None) -> Traced:
    return Traced(functools.reduce(Tensor.flip, axes_of(m, axis), m.tensor)).as_view_of(m)


@implements(np.flipud)
def flipud(m: Traced) -> Traced:
    return flip(m, 0)


@implements(np.fliplr)
def fliplr(m: Traced) -> Traced:
    return flip(m, 1)


@implements(np.repeat)
def repeat(a: Traced, repeats: Any, axis: int | None = None) -> Traced:
    x, axis = flat_or_along(a, axis)
    return _copies(x, axis, as_dim(repeats), each=True)


@implements(np.tile)
def tile(A: Traced, reps: Any) -> Traced:
    counts = as_shape(reps)
    x = with_rank(A, len(counts))
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        x = _copies(x, axis, count, each=False)
    return x


def _copies(x: Traced, axis: int, count: Dim, each: bool) -> Traced:
    """Repeats each element along an axis, or else all of them."""
    require(not dims.at_most(count, -1), f"cannot repeat {count} times")
    spread = expand_dims(x, axis + each)
    spread = broadcast(spread, replaced(spread.shape, axis + each, count))
    return reshaped(spread, replaced(x.shape, axis, x.shape[axis] * count))


@implements(np.diagonal)
def diagonal(a: Traced, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Traced:
    matrices = moveaxis(a, (axis1, axis2), (-2, -1))
    rows, columns = matrices.shape[-2:]
    row, column = max(-offset, 0), max(offset, 0)
    length = dims.maximum(dims.minimum(rows - row, columns - column), 0)
    flat, step = matrices.tensor.flatten(a.ndim - 2), fixed(columns) + 1
    return Traced(flat.slice(-1, row * columns + column, length, step)).as_view_of(a)
