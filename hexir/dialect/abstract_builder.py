"""What it takes to build ops, whether into MLIR (`Builder`) or onto a tracer's `Tape`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np

from hexir.dialect import dims, ops
from hexir.dialect.bounds import Bounds, bounded
from hexir.dialect.complaints import Complaint
from hexir.dialect.dims import Dim
from hexir.dialect.op import Op, require
from hexir.dialect.types import I64, Array, DType, TensorType


class TypedValue(Protocol):
    @property
    def type(self) -> TensorType: ...

    @property
    def op(self) -> Op | None: ...


V = TypeVar("V", bound=TypedValue)


class AbstractBuilder(ABC, Generic[V]):
    strict_sizes = False
    """Whether sizes that must agree have to be one expression. If not, the run compares them."""

    @abstractmethod
    def __call__(self, op: Op, *operands: V) -> V:
        """Adds the op, typed by its own `infer`, and gives its result."""

    @abstractmethod
    def constant(self, array: Array) -> V: ...

    @abstractmethod
    def elements(self, value: V) -> Array | None:
        """Those of a value that is known while building: numbers, or `Dim` objects."""

    @abstractmethod
    def check_at_run_time(self, size: Dim, complaint: Complaint) -> None:
        """Makes the run fail if `size` is negative."""

    @abstractmethod
    def bind(self, size: V, limit: Dim = -1) -> Dim:
        """A size that is read from an i64 scalar when the program runs."""

    @abstractmethod
    def source(self, origin: str, part_of: str | None = None) -> AbstractContextManager[None]:
        """Says which source node the ops built inside come from, and which op rules see."""

    @property
    def bounds(self) -> Bounds:
        return {}

    def require(self, size: Dim, template: str, *items: object) -> None:
        """Checks that `size` is not negative: now if possible, else when the program runs.

        The other arguments make a `Complaint`.
        """
        complaint = Complaint(template, *items)
        require(not dims.at_most(size, -1), complaint)
        if not dims.at_most(0, size) and not dims.at_most(0, bounded(size, self.bounds)):
            self.check_at_run_time(size, complaint)

    def scalar(self, number: float, dtype: DType) -> V:
        return self.constant(np.array(number).astype(dtype))

    def known(self, array: Array, dtype: DType = I64) -> V:
        """A constant, or `hexir.sizes` if the array holds symbolic sizes."""
        if array.dtype == object and any(isinstance(x, dims.Expr) for x in array.flat):
            return self(ops.Sizes(tuple(array.flat), array.shape, dtype))
        return self.constant(array.astype(dtype, copy=False))

    def reshape(self, x: V, shape: Sequence[Dim]) -> V:
        return x if x.type.shape == tuple(shape) else self(ops.Reshape(tuple(shape)), x)

    def transpose(self, x: V, perm: Sequence[int]) -> V:
        return x if list(perm) == list(range(x.type.rank)) else self(ops.Transpose(tuple(perm)), x)

    def broadcast(self, x: V, shape: Sequence[Dim]) -> V:
        return x if x.type.shape == tuple(shape) else self(ops.Broadcast(tuple(shape)), x)

    def cast(self, x: V, dtype: DType) -> V:
        return x if x.type.dtype == dtype else self(ops.Cast(dtype), x)

    def slice(self, x: V, axis: int, start: Dim, size: Dim, step: int = 1) -> V:
        if (start, size, step) == (0, x.type.shape[axis], 1):
            return x
        starts: list[Dim] = [0] * x.type.rank
        steps, shape = [1] * x.type.rank, list(x.type.shape)
        starts[axis], steps[axis], shape[axis] = start, step, size
        return self(ops.Slice(tuple(starts), tuple(steps), tuple(shape)), x)

    def concat(self, parts: Sequence[V], axis: int) -> V:
        if len(parts) == 1:
            return parts[0]
        half = len(parts) // 2
        return self(
            ops.Concat(axis), self.concat(parts[:half], axis), self.concat(parts[half:], axis)
        )


AnyBuilder: TypeAlias = AbstractBuilder[Any]
