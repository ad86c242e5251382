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
