"""Tensors that last from one run to the next, and the writes that change part of a tensor."""

from __future__ import annotations

import numpy as np

from hexir.dialect.complaints import Complaint
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.op import Conditions, Op, op, require, require_axis, require_dtype
from hexir.dialect.ops.effects import Effect
from hexir.dialect.ops.movement import concrete
from hexir.dialect.types import ALL_DTYPES, Array, DType, TensorType


@op("hexir.state")
class State(Op):
    """The tensor that the session's last run kept under `key`; zeros at first.

    One that grows has its full capacity as its shape. `length` then names the number of places that
    are filled along `axis`, which is 0 at first, and the other places may not be read.
    """

    key: str
    shape: tuple[int, ...]
    dtype: DType
    length: str = ""
    axis: int = 0

    def infer(self) -> TensorType:
        result = TensorType(self.shape, self.dtype)
        require(min(self.shape, default=0) >= 0, f"{result} has a negative size")
        if self.length:
            require_axis(self.axis, result)
        return result

    def reference(self) -> Array:
        return np.zeros(self.shape, self.dtype)


@op("hexir.keep")
class Keep(Effect):
    """Makes `x` the state `key`, with `length` places filled if it grows, if the run succeeds."""

    key: str
    length: Dim = 0

    def infer(self, x: TensorType) -> None:
        return None


class Write(Op):
    """`x`, with `part` at some position. Where nothing else needs `x`, only `part` is stored."""

    def corner(self, x: TensorType) -> Shape:
        """The index in the result of the first element of `part`."""
        raise NotImplementedError


def _require_slab(x: TensorType, part: TensorType, axis: int) -> None:
    require_dtype(ALL_DTYPES, x, part)
    require_axis(axis, x)
    others = [kind.shape[:axis] + kind.shape[axis + 1 :] for kind in (x, part)]
    fits = x.rank == part.rank and others[0] == others[1]
    require(fits, f"cannot put {part} into {x} along axis {axis}")


@op("hexir.update")
class Update(Write):
    """Replaces the places from `start` on, along `axis`."""

    axis: int
    start: Dim

    def infer(self, x: TensorType, part: TensorType) -> TensorType:
        _require_slab(x, part, self.axis)
        return x

    def conditions(self, x: TensorType, part: TensorType) -> Conditions:
        complaint = Complaint("{} from {} leaves {}", part, self.start, x)
        yield self.start, complaint
        yield x.shape[self.axis] - self.start - part.shape[self.axis], complaint

    def corner(self, x: TensorType) -> Shape:
        return tuple(self.start if axis == self.axis else 0 for axis in range(x.rank))

    def reference(self, x: Array, part: Array) -> Array:
        (start,), result = concrete((self.start,)), x.copy()
        result.swapaxes(0, self.axis)[start : start + part.shape[self.axis]] = part.swapaxes(
            0, self.axis
        )
        return result


@op("hexir.append")
class Append(Write):
    """A concatenation along the first axis, whose result starts with the bytes of `x`."""

    def infer(self, x: TensorType, part: TensorType) -> TensorType:
        _require_slab(x, part, 0)
        return x.with_shape((x.shape[0] + part.shape[0], *x.shape[1:]))

    def corner(self, x: TensorType) -> Shape:
        return (x.shape[0], *[0] * (x.rank - 1))

    def reference(self, x: Array, part: Array) -> Array:
        return np.concatenate([x, part])
