"""Ops that make a tensor from nothing."""

from __future__ import annotations

import numpy as np

from hexir.dialect import types
from hexir.dialect.complaints import Complaint
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.op import Conditions, Op, op, require, require_dtype
from hexir.dialect.ops.movement import concrete
from hexir.dialect.types import I64, Array, Dense, DType, TensorType


@op("hexir.constant")
class Constant(Op):
    """Elements that are written in the IR."""

    value: Dense

    def infer(self) -> TensorType:
        return self.value.type

    def reference(self) -> Array:
        shape = self.value.type.static_shape
        elements = np.frombuffer(self.value.data, self.value.type.dtype)
        return (
            np.broadcast_to(elements[0], shape) if self.value.is_splat else elements.reshape(shape)
        )


@op("hexir.weight")
class Weight(Op):
    """A constant too large for the IR: the tensor named `tensor` in `file`.

    The program's `weights` hold the data. One that the compiler computed has no file.
    """

    tensor: str
    shape: tuple[int, ...]
    dtype: DType
    file: str = ""

    def infer(self) -> TensorType:
        return TensorType(self.shape, self.dtype)


@op("hexir.sizes")
class Sizes(Op):
    """Sizes as data: a vector of integers, some of which are symbolic."""

    values: Shape
    shape: tuple[int, ...]
    dtype: DType = I64

    def infer(self) -> TensorType:
        result = TensorType(self.shape, self.dtype)
        require_dtype(types.INTEGERS, result)
        require(result.size == len(self.values), f"{len(self.values)} values do not fill {result}")
        return result

    def reference(self) -> Array:
        wrapped = [size % (1 << 64) for size in concrete(self.values)]
        return np.array(wrapped, np.uint64).astype(self.dtype).reshape(self.shape)


@op("hexir.iota")
class Iota(Op):
    """0, 1, ... up to `size`."""

    size: Dim

    def infer(self) -> TensorType:
        return TensorType((self.size,), I64)

    def conditions(self) -> Conditions:
        yield self.size, Complaint("the length {} is negative", self.size)

    def reference(self) -> Array:
        return np.arange(*concrete((self.size,)), dtype=I64)
