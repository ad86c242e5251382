"""Searching, and reading or writing by indices. A bad index fails the run."""

import math
from collections.abc import Sequence
from typing import Literal

from hexir.dialect import dims, ops
from hexir.dialect.dims import Shape
from hexir.dialect.op import require
from hexir.dialect.types import BOOL, F32, I32, I64
from hexir.frontend.tensorlib.tensor import Tensor, concat, iota, minimum, total, where

Update = Literal["replace", "sum", "product", "max", "min"]

_LONGEST_COUNTED = 128
_F32_INFINITY = 0x7F800000


def arg_extreme(x: Tensor, combine: Literal["max", "min"], axis: int, last: bool = False) -> Tensor:
    """Where the first, or last, greatest or least element is. NaN wins, as in NumPy."""
    size = x.shape[x.axis(axis)]
    x.g.require(size - 1, "cannot find the {} along the empty axis {} of {}", combine, axis, x.type)
    hit = x.equals(x.reduce(combine, [axis], keepdims=True))
    hit = hit | x.is_nan() if x.is_float else hit
    if last:
        return where(hit, x.positions(axis), 0).max(axis)
    return where(hit, x.positions(axis), size).min(axis)


def argsort(x: Tensor, axis: int, descending: bool = False) -> Tensor:
    return x.on_axis(ops.ArgSort(descending), axis)


def top_indices(
    x: Tensor, k: dims.Dim, descending: bool, chunks: Sequence[int] = (32, 8)
) -> Tensor:
    """The first `k` of the last axis's `argsort`, without sorting it all.

    They lie within the k chunks whose own first elements come soonest, or after the last whole
    chunk, so only those are sorted. `chunks` has the size for each level of that search.
    """
    *outer, length = x.shape
    least = 4 * (k if isinstance(k, int) else 1)
    if not (chunks := [size for size in chunks if not dims.at_most(length, least * size)]):
        return _first_of_order(x, k, descending)
    size, count = chunks[0], length // chunks[0]
    # NaN comes last in a rising order, but would win a minimum.
    numbers = where(x.is_nan(), math.inf, x) if x.is_float and not descending else x
    whole = numbers.slice(-1, 0, count * size).unflatten(-1, (count, size))
    firsts = whole.reduce("max" if descending else "min", [-1])
    chosen = top_indices(firsts, dims.minimum(k, count), descending, chunks[1:])
    # Back in their first order, which decides between equal elements.
    chosen = take_along_axis(chosen, argsort(chosen, -1), -1)
    places = (chosen.unsqueeze(-1) * size + iota(x.g, size)).flatten(x.rank - 1)
    rest = (iota(x.g, length % size) + count * size).broadcast((*outer, length % size))
    places = concat([places, rest], -1)
    order = _first_of_order(take_along_axis(x, places, -1), k, descending)
    return take_along_axis(places, order, -1)


def _first_of_order(x: Tensor, k: dims.Dim, descending: bool) -> Tensor:
    """In a short row, an element's rank is a count of those before it, which vectors do quickly."""
    if x.dtype != F32 or not dims.at_most(x.shape[-1], _LONGEST_COUNTED):
        return argsort(x, -1, descending).slice(-1, 0, k)
    # Integers in the same order, with the two zeros equal and NaN the largest.
    size = minimum(abs(x).apply(ops.Bitcast(I32)), _F32_INFINITY + 1)
    keys = where(x < 0, size, -size) if descending else where(x < 0, -size, size)
    place = iota(x.g, x.shape[-1]).cast(I32)
    is_earlier = (place.unsqueeze(1) < place).cast(I32)
    ranks = (keys.unsqueeze(-1) < keys.unsqueeze(-2) + is_earlier).cast(I32).sum(-2)
    wanted = iota(x.g, k).cast(I32).unsqueeze(1)
    return where(ranks.unsqueeze(-2).equals(wanted), place, 0).sum(-1).cast(I64)


def flat_nonzero(x: Tensor) -> Tensor:
    """The flat indices of the elements that are not zero. Their number depends on the data."""
    flags = x.cast(BOOL).flatten()
    ones = flags.cast(I64)
    count = ones.sum(0).as_size(limit=x.size)
    # The zeros all land in one spare slot at the end.
    slots = where(flags, ones.apply(ops.Scan()) - 1, x.size)
    packed = iota(x.g, x.size + 1).apply(ops.Scatter(), slots, iota(x.g, x.size))
    return packed.slice(0, 0, count)


def unravel(flat: Tensor, shape: Shape) -> list[Tensor]:
    return [flat / dims.product(shape[axis + 1 :]) % size for axis, size in enumerate(shape)]


def ravel(coordinates: Sequence[Tensor], shape: Shape) -> Tensor:
    """Flat indices from coordinates that are in range and not negative. They broadcast."""
    strides = (dims.product(shape[axis + 1 :]) for axis in range(len(shape)))
    return total(c if step == 1 else c * step for c, step in zip(coordinates, strides, strict=True))


def nonzero(x: Tensor) -> Tensor:
    """The coordinates of the elements that are not zero, as [rank, count]."""
    flat = flat_nonzero(x).unsqueeze(0)
    return concat(unravel(flat, x.shape), 0) if x.rank else flat.slice(0, 0, 0)


def checked(indices: Tensor, size: dims.Dim) -> Tensor:
    """Indices that count from the start. One that is out of range fails the run."""
    return iota(indices.g, size).take(indices)


def flat_along_axis(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """The flat index into `x` of each element that `take_along_axis` reads."""
    require(x.rank == indices.rank, f"{x} and its indices {indices} differ in rank")
    axis = x.axis(axis)
    coordinates = [indices.positions(other) for other in range(x.rank)]
    coordinates[axis] = checked(indices, x.shape[axis])
    for other in set(range(x.rank)) - {axis}:
        room = x.shape[other] - indices.shape[other]
        x.g.require(room, "the indices {} exceed {}", indices.type, x.type)
    return ravel(coordinates, x.shape)


def take_along_axis(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """The result has the shape of `indices`, which may be smaller than `x` on the other axes."""
    return x.flatten().take(flat_along_axis(x, indices, axis))


def put_rows(x: Tensor, rows: Tensor, updates: Tensor, combine: Update = "replace") -> Tensor:
    """`x` with x[rows[i...]] updated by updates[i...], in order."""
    updates = updates.broadcast((*rows.shape, *x.shape[1:]))
    return x.apply(ops.Scatter(combine), rows.flatten(), updates.flatten(0, rows.rank))
