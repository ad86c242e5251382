"""Element types and tensor types, and their spelling in MLIR."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from mlir import ir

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
_DTYPES_BY_NAME = {name: dtype for dtype, name in DTYPE_NAMES.items()}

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


def lowest(dtype: DType) -> float:
    return -np.inf if dtype in FLOATS else 0 if dtype == BOOL else int(np.iinfo(dtype).min)


def highest(dtype: DType) -> float:
    return np.inf if dtype in FLOATS else 1 if dtype == BOOL else int(np.iinfo(dtype).max)


@cache
def dtype_to_mlir(dtype: DType) -> ir.Type:
    if dtype not in DTYPE_NAMES:
        raise HexirError(f"the element type {dtype} is not supported")
    return ir.Type.parse(DTYPE_NAMES[dtype])


@cache
def dtype_from_mlir(element: ir.Type) -> DType:
    if str(element) not in _DTYPES_BY_NAME:
        raise HexirError(
            f"the element type {element} is not supported; use {', '.join(_DTYPES_BY_NAME)}"
        )
    return _DTYPES_BY_NAME[str(element)]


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


def dim_to_mlir(dim: Dim) -> ir.Attribute:
    _require_i64(dim)
    if isinstance(dim, dims.Expr):
        return ir.StringAttr.get(str(dim))
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), int(dim))


def dim_from_mlir(attribute: ir.Attribute) -> Dim:
    if not isinstance(attribute, ir.IntegerAttr | ir.StringAttr):
        raise HexirError(f"{attribute} is not a size")
    value = attribute.value
    return _require_i64(dims.parse(value) if isinstance(value, str) else int(value))


def _require_i64(dim: Dim) -> Dim:
    if not dims.fits_i64(dim):
        raise HexirError(f"the number in {str(dim)[:80]} does not fit 64 bits")
    return dim


@cache
def type_to_mlir(tensor: TensorType) -> ir.RankedTensorType:
    if any(isinstance(dim, int) and not 0 <= dim < 1 << 63 for dim in tensor.shape):
        raise HexirError(f"{tensor} has a size that is negative or too large")
    unknown = ir.ShapedType.get_dynamic_size()
    shape = [dim if isinstance(dim, int) else unknown for dim in tensor.shape]
    names = None if tensor.is_static else ir.ArrayAttr.get(list(map(dim_to_mlir, tensor.shape)))
    return ir.RankedTensorType.get(shape, dtype_to_mlir(tensor.dtype), names)


@cache
def type_from_mlir(tensor: ir.Type) -> TensorType:
    if not isinstance(tensor, ir.RankedTensorType):
        raise HexirError(f"expected a ranked tensor, got {tensor}")
    dtype = dtype_from_mlir(tensor.element_type)
    if tensor.has_static_shape and tensor.encoding is None:
        return TensorType(tuple(tensor.shape), dtype)
    if isinstance(tensor.encoding, ir.ArrayAttr):
        named = TensorType(tuple(map(dim_from_mlir, tensor.encoding)), dtype)
        if type_to_mlir(named).shape == tensor.shape:
            return named
    raise HexirError(f'{tensor} must name its sizes, as in tensor<?x4xf32, ["n", 4]>')
