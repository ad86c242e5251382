"""Element types and tensor types. `mlir_types` spells them in MLIR."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from hexir.dialect import dims
from hexir.dialect.dims import Dim, Shape
from hexir.errors import HexirError

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[Any, Any]

BOOL = np.dtype(np.bool_)
I8, I16, I32, I64 = (np.dtype(f"int{bits}") for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64))
F16, F32, F64 = (np.dtype(f"float{bits}") for bits in (16, 32, 64))
BF16 = np.dtype(ml_dtypes.bfloat16)

DTYPE_NAMES: dict[DType, str] = {
    BOOL: "i1",
    **{dtype: f"i{dtype.itemsize * 8}" for dtype in (I8, I16, I32, I64)},
    **{dtype: f"ui{dtype.itemsize * 8}" for dtype in (U8, U16, U32, U64)},
    F16: "f16",
    BF16: "bf16",
    F32: "f32",
    F64: "f64",
}

HALVES: frozenset[DType] = frozenset({F16, BF16})
HALVES_BY_NAME: dict[str, DType] = {"f16": F16, "bf16": BF16}
FLOATS: frozenset[DType] = HALVES | {F32, F64}
SIGNED: frozenset[DType] = frozenset({I8, I16, I32, I64})
INTEGERS: frozenset[DType] = SIGNED | {U8, U16, U32, U64}
NUMBERS: frozenset[DType] = FLOATS | INTEGERS
ALL_DTYPES: frozenset[DType] = NUMBERS | {BOOL}


def working_dtype(dtype: DType) -> DType:
    """The type that arithmetic on `dtype` is done in: 16-bit floats are only stored."""
    return F32 if dtype in HALVES else dtype


def require_supported(dtype: DType) -> None:
    if dtype not in DTYPE_NAMES:
        raise HexirError(f"the element type {dtype} is not supported")


def as_dims(array: Array) -> Shape:
    """The elements of an array of integers or `Dim` objects, as sizes."""
    return tuple(x if isinstance(x, dims.Expr) else int(x) for x in array.flat)


def lowest(dtype: DType) -> float:
    return -np.inf if dtype in FLOATS else 0 if dtype == BOOL else int(np.iinfo(dtype).min)


def highest(dtype: DType) -> float:
    return np.inf if dtype in FLOATS else 1 if dtype == BOOL else int(np.iinfo(dtype).max)


@dataclass(frozen=True)
class TensorType:
    """A dense, row-major tensor. MLIR sees `?` for a symbolic size, named in the encoding."""

    shape: Shape
    dtype: DType

    def __str__(self) -> str:
        return f"{DTYPE_NAMES.get(self.dtype, self.dtype)}[{', '.join(map(str, self.shape))}]"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return dims.product(self.shape)

    @property
    def nbytes(self) -> Dim:
        return self.size * self.dtype.itemsize

    @property
    def is_static(self) -> bool:
        return all(isinstance(dim, int) for dim in self.shape)

    @property
    def static_shape(self) -> tuple[int, ...]:
        assert self.is_static, self
        return tuple(dim for dim in self.shape if isinstance(dim, int))

    def with_shape(self, shape: Shape) -> TensorType:
        return TensorType(tuple(shape), self.dtype)


@dataclass(frozen=True)
class Dense:
    """A tensor's elements, as an attribute. A splat stores only one."""

    type: TensorType
    data: bytes

    @staticmethod
    def of(array: Array) -> Dense:
        return Dense(TensorType(array.shape, array.dtype), array.tobytes())

    @property
    def is_splat(self) -> bool:
        return len(self.data) == self.type.dtype.itemsize
