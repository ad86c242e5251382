"""Ops that go by run-time indices. A negative index counts from the end; a bad one fails the run."""

from __future__ import annotations

from typing import Literal

import numpy as np

from hexir.dialect import dims
from hexir.dialect.complaints import Complaint
from hexir.dialect.dims import Dim
from hexir.dialect.op import Conditions, Op, op, require, require_axis, require_dtype
from hexir.dialect.ops.reductions import COMBINERS
from hexir.dialect.types import ALL_DTYPES, I32, I64, Array, TensorType

INDEX_DTYPES = frozenset({I32, I64})


def _check_range(indices: Array, size: int) -> None:
    require(np.all((-size <= indices) & (indices < size)), "an index is out of range")


def _something_to_index(size: Dim, indices: TensorType) -> Conditions:
    # Kernels clamp a bad index, which takes an element to clamp it to.
    complaint = Complaint("an index into an empty axis is out of range")
    yield dims.maximum(size - 1, -indices.size), complaint


@op("hexir.gather")
class Gather(Op):
    """NumPy's `take`: `axis` is replaced by the axes of `indices`."""

    axis: int = 0

    def infer(self, x: TensorType, indices: TensorType) -> TensorType:
        require_axis(self.axis, x)
        require_dtype(INDEX_DTYPES, indices)
        return x.with_shape(x.shape[: self.axis] + indices.shape + x.shape[self.axis + 1 :])

    def conditions(self, x: TensorType, indices: TensorType) -> Conditions:
        return _something_to_index(x.shape[self.axis], indices)

    def reference(self, x: Array, indices: Array) -> Array:
        _check_range(indices, x.shape[self.axis])
        return np.asarray(np.take(x, indices, self.axis), x.dtype)


@op("hexir.scatter")
class Scatter(Op):
    """`x` with updates[i] combined into x[indices[i]], for each i in order."""

    combine: Literal["replace", "sum", "product", "max", "min"] = "replace"

    def infer(self, x: TensorType, indices: TensorType, updates: TensorType) -> TensorType:
        require_axis(0, x)
        require_dtype(INDEX_DTYPES, indices)
        require_dtype(ALL_DTYPES, x, updates)
        fits = indices.rank == 1 and updates.shape == indices.shape + x.shape[1:]
        require(fits, f"cannot put {updates} into {x} at {indices}")
        return x

    def conditions(self, x: TensorType, indices: TensorType, updates: TensorType) -> Conditions:
        return _something_to_index(x.shape[0], indices)

    def reference(self, x: Array, indices: Array, updates: Array) -> Array:
        _check_range(indices, x.shape[0])
        result = x.copy()
        for index, update in zip(indices, updates, strict=True):
            if self.combine == "replace":
                result[index] = update
            else:
                result[index] = COMBINERS[self.combine].ufunc(result[index], update)
        return result
