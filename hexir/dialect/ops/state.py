"""Tensors that last from one run to the next, and the writes that change part of a tensor."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hexir.dialect.complaints import Complaint
from hexir.dialect.dims import Dim
from hexir.dialect.op import Conditions, Op, op, require, require_axis, require_dtype
from hexir.dialect.ops.effects import Effect
from hexir.dialect.ops.movement import Concat, concrete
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


@dataclass(frozen=True)
class Write(Op):
    """`x`, with `part` at some place along `axis`. Its kernel stores only `part`."""

    axis: int

    def place(self, x: TensorType) -> Dim:
        raise NotImplementedError

    def infer(self, x: TensorType, part: TensorType) -> TensorType:
        require_dtype(ALL_DTYPES, x, part)
        require_axis(self.axis, x)
        others = [kind.shape[: self.axis] + kind.shape[self.axis + 1 :] for kind in (x, part)]
        fits = x.rank == part.rank and others[0] == others[1]
        require(fits, f"cannot put {part} into {x} along axis {self.axis}")
        return x


@op("hexir.update")
class Update(Write):
    """Replaces the places from `start` on: in place for a state, or for a value of a loop."""

    start: Dim

    def place(self, x: TensorType) -> Dim:
        return self.start

    def conditions(self, x: TensorType, part: TensorType) -> Conditions:
        complaint = Complaint("{} from {} leaves {}", part, self.start, x)
        yield self.start, complaint
        yield x.shape[self.axis] - self.start - part.shape[self.axis], complaint

    def reference(self, x: Array, part: Array) -> Array:
        start, stop = concrete((self.start, self.start + part.shape[self.axis]))
        result = x.copy()
        result.swapaxes(0, self.axis)[start:stop] = part.swapaxes(0, self.axis)
        return result


@op("hexir.append")
class Append(Write):
    """A concatenation that grows a value of a loop in place."""

    def place(self, x: TensorType) -> Dim:
        return x.shape[self.axis]

    def infer(self, x: TensorType, part: TensorType) -> TensorType:
        return Concat(self.axis).infer(x, part)

    def reference(self, x: Array, part: Array) -> Array:
        return Concat(self.axis).reference(x, part)
