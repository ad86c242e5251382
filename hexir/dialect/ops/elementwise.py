"""The base of ops that compute each element alone, and those that change or choose elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from hexir.dialect.op import Op, broadcast_shapes, op, require, require_dtype
from hexir.dialect.types import (
    ALL_DTYPES,
    BOOL,
    F32,
    FLOATS,
    HALVES,
    I32,
    INTEGERS,
    NUMBERS,
    Array,
    DType,
    TensorType,
    highest,
    lowest,
    working_dtype,
)

if TYPE_CHECKING:
    from hexir.kernel_lang.scalar import Scalar


class Elementwise(Op):
    """Operands broadcast as in NumPy. A subclass defines the op twice, independently.

    `meaning`, a method or a ufunc, works on NumPy arrays, whose floats are widened to f64.
    `element` builds the kernel's arithmetic, on 16-bit floats widened to f32.
    """

    accepts: ClassVar[frozenset[DType]] = FLOATS
    # Roughly how many instructions an element takes; fusion recomputes only what is cheap.
    cost: ClassVar[int] = 1
    meaning: ClassVar[Callable[..., Any]]

    if TYPE_CHECKING:

        def element(self, *operands: Any, **_: Any) -> Scalar: ...

    def result_dtype(self, *operands: TensorType) -> DType:
        require_dtype(self.accepts, *operands)
        return operands[0].dtype

    def infer(self, *operands: TensorType) -> TensorType:
        dtype = self.result_dtype(*operands)
        return TensorType(broadcast_shapes(*(x.shape for x in operands)), dtype)

    def reference(self, *operands: Array) -> Array:
        dtype = self.result_dtype(*(TensorType(x.shape, x.dtype) for x in operands))
        with np.errstate(all="ignore"):
            return np.asarray(self.meaning(*map(widened, operands))).astype(dtype)

    def compute(self, *operands: Scalar) -> Scalar:
        dtype = self.result_dtype(*(TensorType((), x.dtype) for x in operands))
        return self.element(*(x.convert(working_dtype(x.dtype)) for x in operands)).convert(dtype)


def widened(array: Array) -> Array:
    """Wider than the kernels, so that a mismatch is theirs."""
    return array.astype(np.float64) if array.dtype in FLOATS else array


@op("hexir.select")
class Select(Elementwise):
    """`a` where the condition holds, else `b`."""

    def result_dtype(self, *operands: TensorType) -> DType:
        condition, a, b = operands
        require(condition.dtype == BOOL, f"needs a boolean condition, got {condition}")
        require_dtype(ALL_DTYPES, a, b)
        return a.dtype

    def meaning(self, condition: Array, a: Array, b: Array) -> Any:
        return np.where(condition, a, b)

    def element(self, condition: Scalar, a: Scalar, b: Scalar) -> Scalar:
        return condition.select(a, b)


@op("hexir.cast")
class Cast(Elementwise):
    """Integers wrap. Floats truncate towards zero and saturate, and NaN becomes 0."""

    dtype: DType

    def result_dtype(self, *operands: TensorType) -> DType:
        return self.dtype

    def meaning(self, x: Array) -> Any:
        if x.dtype not in FLOATS or self.dtype not in INTEGERS:
            return x
        limits = np.iinfo(self.dtype)
        too_large = x >= float(limits.max + 1)
        inside = np.where(too_large | np.isnan(x), 0, np.maximum(x, limits.min))
        return np.where(too_large, self.dtype.type(limits.max), inside.astype(self.dtype))

    def element(self, x: Scalar) -> Scalar:
        if not x.is_float or self.dtype not in INTEGERS:
            return x
        low, high = lowest(self.dtype), highest(self.dtype)
        if self.dtype.itemsize <= 2:  # Both ends are floats too, so a clamp will do.
            x = x.is_nan().select(0, x) if low else x
            x = (x > low).select(x, low)
            return (x < high).select(x, high).convert(I32)
        too_large = x >= float(high + 1)
        inside = (too_large | x.is_nan()).select(0, (x < low).select(low, x))
        return too_large.select(high, inside.convert(self.dtype))


@op("hexir.dequantize_linear")
class DequantizeLinear(Elementwise):
    """(x - zero) * scale, in the type of the scale, which is f32 or i32.

    A product of two such tensors of bytes is computed on the bytes, and a constant matrix with a
    scale for each block stays packed: see `integer_products` and `pack_blocks` among the passes.
    """

    int8_products: bool = False
    """As for `hexir.dequantize`, if it becomes one."""

    cost = 3

    def result_dtype(self, *operands: TensorType) -> DType:
        x, zero, scale = operands
        require_dtype(frozenset({F32, I32}), scale)
        for operand in (x, zero):
            require_dtype(NUMBERS if scale.dtype == F32 else INTEGERS, operand)
        return scale.dtype

    def meaning(self, x: Array, zero: Array, scale: Array) -> Any:
        return (x.astype(scale.dtype) - zero.astype(scale.dtype)) * scale

    def element(self, x: Scalar, zero: Scalar, scale: Scalar) -> Scalar:
        return (x.convert(scale.dtype) - zero.convert(scale.dtype)) * scale


@op("hexir.bitcast")
class Bitcast(Elementwise):
    """The same bits as another type of the same width."""

    dtype: DType

    def result_dtype(self, *operands: TensorType) -> DType:
        (x,) = operands
        allowed = NUMBERS - HALVES
        require_dtype(allowed, x)
        fits = self.dtype in allowed and self.dtype.itemsize == x.dtype.itemsize
        require(fits, f"cannot read {x} as {self.dtype}")
        return self.dtype

    def reference(self, *operands: Array) -> Array:
        return np.array(operands[0]).view(self.dtype)

    def element(self, x: Scalar) -> Scalar:
        return x.bitcast(self.dtype)
