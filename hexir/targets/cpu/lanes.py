"""Cutting vectors up and putting them together."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mlir.dialects import vector

from hexir.kernel_lang.scalar import Scalar


def split_lanes(lanes: Scalar, width: int) -> list[Scalar]:
    """A vector cut into vectors of `width` lanes."""
    starts = range(0, lanes.lanes or 0, width)
    parts = (vector.shuffle(lanes.value, lanes.value, list(range(n, n + width))) for n in starts)
    return [Scalar(part, lanes.dtype) for part in parts]


def join_lanes(parts: Sequence[Scalar]) -> Scalar:
    """A power of two of equal vectors, as one."""
    if len(parts) == 1:
        return parts[0]
    low, high = join_lanes(parts[: len(parts) // 2]), join_lanes(parts[len(parts) // 2 :])
    order = list(range(2 * (low.lanes or 0)))
    return Scalar(vector.shuffle(low.value, high.value, order), low.dtype)


def across_lanes(combine: Callable[[Scalar, Scalar], Scalar], lanes: Scalar) -> Scalar:
    """A vector's lanes combined into one number, by halves."""
    while (width := lanes.lanes) is not None and width > 1:
        lanes = combine(*split_lanes(lanes, width // 2))
    return Scalar(vector.extract(lanes.value, [], [0]), lanes.dtype) if width else lanes


def transposed(rows: Sequence[Scalar]) -> list[Scalar]:
    """The columns of a square of vectors."""
    result, distance = list(rows), 1
    while distance < len(rows):
        for low in (n for n in range(len(rows)) if not n & distance):
            high = low + distance
            result[low], result[high] = _exchange(result[low], result[high], distance)
        distance *= 2
    return result


def add_neighbours(vectors: Sequence[Scalar], distance: int) -> Scalar:
    """Adds up the lanes of several vectors at once, in far fewer steps than one by one.

    From a `distance` of 1, the lanes n, n + len(vectors) and so on of the result add up to the sum
    of vectors[n]. A distance of len(vectors) carries on from several such results.
    """
    if len(vectors) == 1:
        return vectors[0]
    pairs = zip(vectors[::2], vectors[1::2], strict=True)
    return add_neighbours(
        [Scalar.__add__(*_exchange(*pair, distance)) for pair in pairs], 2 * distance
    )


def _exchange(a: Scalar, b: Scalar, distance: int) -> tuple[Scalar, Scalar]:
    """Swaps the odd runs of `distance` lanes of `a` with the even ones of `b`."""
    width = a.lanes or 0
    low = [width + n - distance if n & distance else n for n in range(width)]
    first, second = (
        Scalar(vector.shuffle(a.value, b.value, [n + shift for n in low]), a.dtype)
        for shift in (0, distance)
    )
    return first, second
