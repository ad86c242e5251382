"""Ops that make a tensor from nothing."""

from __future__ import annotations

import numpy as np
from mlir import ir

from hexir.dialect import types
from hexir.dialect.complaints import Complaint
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.op import Conditions, Op, op, require, require_dtype
from hexir.dialect.ops.movement import concrete
from hexir.dialect.types import BF16, BOOL, I64, Array, DType, TensorType


@op("hexir.constant")
class Constant(Op):
    """Elements that are written in the IR."""

    value: ir.Attribute

    @staticmethod
    def of(array: Array) -> Constant:
        kind = types.type_to_mlir(TensorType(array.shape, array.dtype))
        if array.dtype == BOOL:
            flags = [ir.BoolAttr.get(bool(flag)) for flag in array.flat]
            return Constant(ir.DenseElementsAttr.get(flags, kind) if flags else _empty(kind))
        raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        return Constant(ir.DenseElementsAttr.get(raw, type=kind) if raw.size else _empty(kind))

    def infer(self) -> TensorType:
        require(isinstance(self.value, ir.DenseElementsAttr), "needs a dense<...> value")
        return types.type_from_mlir(self.value.type)

    def reference(self) -> Array:
        kind = self.infer()
        if kind.size == 0:
            return np.empty(kind.static_shape, kind.dtype)
        if self.value.is_splat:
            number = np.array(self.value.get_splat_value().value).astype(kind.dtype)
            return np.broadcast_to(number, kind.static_shape)
        raw = _bf16_from_text(str(self.value)) if kind.dtype == BF16 else np.array(self.value)
        return raw.view(kind.dtype).reshape(kind.static_shape)


def _bf16_from_text(text: str) -> Array:
    """The bindings expose no buffer for bf16. MLIR prints many elements as bytes, NaNs as bits."""
    literal = text[len("dense<") : text.index(">")]
    if literal.startswith('"'):
        return np.frombuffer(bytes.fromhex(literal[3:-1]), np.uint16)
    words = (word.strip("[ ]") for word in literal.split(","))
    bits = [int(w, 16) if "x" in w else np.array(float(w), BF16).view(np.uint16) for w in words]
    return np.array(bits, np.uint16)


def _empty(kind: ir.Type) -> ir.Attribute:
    return ir.Attribute.parse(f"dense<> : {kind}")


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
