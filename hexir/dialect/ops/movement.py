"""Ops that rearrange elements. Fused into a kernel, each is only a way of indexing."""

from __future__ import annotations

import numpy as np

from hexir.dialect import dims
from hexir.dialect.complaints import Complaint
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.op import (
    Conditions,
    Op,
    broadcast_shapes,
    op,
    require,
    require_axis,
    require_dtype,
)
from hexir.dialect.types import ALL_DTYPES, Array, TensorType


def concrete(shape: Shape) -> tuple[int, ...]:
    """Sizes in an op that is about to run, where all of them are known."""
    return TensorType(shape, np.dtype(bool)).static_shape


class Movement(Op):
    """Every element of the result is an element of an operand, chosen by position alone."""


@op("hexir.reshape")
class Reshape(Movement):
    shape: Shape

    def infer(self, x: TensorType) -> TensorType:
        return x.with_shape(self.shape)

    def conditions(self, x: TensorType) -> Conditions:
        surplus = x.size - dims.product(self.shape)
        for side in (surplus, -surplus, *self.shape):
            yield side, Complaint("cannot reshape {} to {}", x, self.shape)

    def reference(self, x: Array) -> Array:
        return x.reshape(concrete(self.shape))


@op("hexir.transpose")
class Transpose(Movement):
    """Axis i of the result is axis perm[i] of the operand."""

    perm: tuple[int, ...]

    def infer(self, x: TensorType) -> TensorType:
        require(sorted(self.perm) == list(range(x.rank)), f"{list(self.perm)} does not permute {x}")
        return x.with_shape(tuple(x.shape[axis] for axis in self.perm))

    def reference(self, x: Array) -> Array:
        return x.transpose(self.perm)

    def inverse(self) -> Transpose:
        return Transpose(tuple(self.perm.index(axis) for axis in range(len(self.perm))))


@op("hexir.broadcast")
class Broadcast(Movement):
    shape: Shape

    def infer(self, x: TensorType) -> TensorType:
        fits = broadcast_shapes(x.shape, self.shape) == self.shape
        require(fits, f"cannot broadcast {x} to {list(self.shape)}")
        return x.with_shape(self.shape)

    def conditions(self, x: TensorType) -> Conditions:
        return ((n, Complaint("cannot broadcast {} to {}", x, self.shape)) for n in self.shape)

    def reference(self, x: Array) -> Array:
        return np.broadcast_to(x, concrete(self.shape))


@op("hexir.stretch")
class Stretch(Movement):
    """Broadcasts one axis whose size only the run knows: it is `size` already, or else 1."""

    axis: int
    size: Dim

    def infer(self, x: TensorType) -> TensorType:
        require_axis(self.axis, x)
        return x.with_shape((*x.shape[: self.axis], self.size, *x.shape[self.axis + 1 :]))

    def conditions(self, x: TensorType) -> Conditions:
        complaint = Complaint("cannot broadcast {} to {}", x, self.infer(x).shape)
        yield self.size, complaint
        yield self.fit(x.shape[self.axis]), complaint

    def fit(self, own: Dim) -> Dim:
        """0 if the operand's axis may have the size `own`, and else negative."""
        return dims.maximum(*(dims.minimum(own - n, n - own) for n in (self.size, 1)))

    def is_usually_idle(self, x: TensorType) -> bool:
        """Sizes that meet are nearly always equal, unless the operand's never passes 1."""
        return not dims.at_most(x.shape[self.axis], 1)

    def reference(self, x: Array) -> Array:
        return np.broadcast_to(x, self.infer(TensorType(x.shape, x.dtype)).static_shape)


@op("hexir.slice")
class Slice(Movement):
    """result[i] is x[starts + i * steps] on each axis. Steps may be negative."""

    starts: Shape
    steps: tuple[int, ...]
    shape: Shape

    def infer(self, x: TensorType) -> TensorType:
        ranks = {len(self.starts), len(self.steps), len(self.shape)}
        require(ranks == {x.rank}, f"needs a start, a step and a size for each axis of {x}")
        return x.with_shape(self.shape)

    def conditions(self, x: TensorType) -> Conditions:
        for start, step, size, limit in zip(
            self.starts, self.steps, self.shape, x.shape, strict=True
        ):
            ends = (start, start + (size - 1) * step)
            first, last = ends if step > 0 else ends[::-1]
            yield size, Complaint("a slice of {} has the size {}", x, size)
            for room in (first, limit - 1 - last):
                # An empty slice reads nothing, wherever it starts.
                complaint = Complaint("a slice of {} from {} leaves {}", size, start, x)
                yield dims.maximum(room, -size), complaint

    def reference(self, x: Array) -> Array:
        axes = zip(concrete(self.starts), self.steps, concrete(self.shape), strict=True)
        return np.asarray(x[np.ix_(*(start + step * np.arange(n) for start, step, n in axes))])


@op("hexir.concat")
class Concat(Movement):
    axis: int

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        require_dtype(ALL_DTYPES, a, b)
        require_axis(self.axis, a)
        before, after = a.shape[: self.axis], a.shape[self.axis + 1 :]
        fits = a.rank == b.rank and b.shape == (*before, b.shape[self.axis], *after)
        require(fits, f"cannot join {a} and {b} on axis {self.axis}")
        return a.with_shape((*before, a.shape[self.axis] + b.shape[self.axis], *after))

    def reference(self, a: Array, b: Array) -> Array:
        return np.concatenate([a, b], self.axis)


@op("hexir.pad")
class Pad(Movement):
    """Surrounds `x` with the scalar `fill`."""

    low: Shape
    high: Shape

    def infer(self, x: TensorType, fill: TensorType) -> TensorType:
        require_dtype(ALL_DTYPES, x, fill)
        require(fill.rank == 0, f"needs a scalar to fill with, got {fill}")
        require(len(self.low) == len(self.high) == x.rank, f"needs two pads for each axis of {x}")
        return x.with_shape(tuple(map(sum, zip(self.low, x.shape, self.high, strict=True))))

    def conditions(self, x: TensorType, fill: TensorType) -> Conditions:
        return ((n, Complaint("the padding {} is negative", n)) for n in self.low + self.high)

    def reference(self, x: Array, fill: Array) -> Array:
        low, high = concrete(self.low), concrete(self.high)
        result = np.full(np.add(x.shape, np.add(low, high)).astype(int), fill, x.dtype)
        inside = (slice(a, a + size) for a, size in zip(low, x.shape, strict=True))
        result[(*inside, ...)] = x  # type: ignore[index]
        return result


VIEWS = (Reshape, Transpose, Broadcast, Stretch, Slice)
"""The ops that only index their one operand."""
