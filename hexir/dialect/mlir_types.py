"""Types, sizes and constant elements as MLIR spells them, and back."""

from functools import cache

import numpy as np
from mlir import ir

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.types import (
    BF16,
    BOOL,
    DTYPE_NAMES,
    Array,
    Dense,
    DType,
    TensorType,
    require_supported,
)
from hexir.errors import HexirError

_DTYPES_BY_NAME = {name: dtype for dtype, name in DTYPE_NAMES.items()}


@cache
def dtype_to_mlir(dtype: DType) -> ir.Type:
    require_supported(dtype)
    return ir.Type.parse(DTYPE_NAMES[dtype])


@cache
def dtype_from_mlir(element: ir.Type) -> DType:
    if str(element) not in _DTYPES_BY_NAME:
        raise HexirError(
            f"the element type {element} is not supported; use {', '.join(_DTYPES_BY_NAME)}"
        )
    return _DTYPES_BY_NAME[str(element)]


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


def dense_to_mlir(dense: Dense) -> ir.Attribute:
    kind = type_to_mlir(dense.type)
    if not dense.data:
        return ir.Attribute.parse(f"dense<> : {kind}")
    if dense.type.dtype == BOOL:
        return ir.DenseElementsAttr.get([ir.BoolAttr.get(bool(flag)) for flag in dense.data], kind)
    return ir.DenseElementsAttr.get(np.frombuffer(dense.data, np.uint8), type=kind)


def dense_from_mlir(attribute: ir.Attribute) -> Dense:
    if not isinstance(attribute, ir.DenseElementsAttr):
        raise HexirError("needs a dense<...> value")
    kind = type_from_mlir(attribute.type)
    if kind.size == 0:
        return Dense(kind, b"")
    if attribute.is_splat:
        stored = np.array(attribute.get_splat_value().value).astype(kind.dtype)
    else:
        stored = _bf16_from_text(str(attribute)) if kind.dtype == BF16 else np.asarray(attribute)
    return Dense(kind, stored.tobytes())


def _bf16_from_text(text: str) -> Array:
    """The bindings expose no buffer for bf16. MLIR prints many elements as bytes, NaNs as bits."""
    literal = text[len("dense<") : text.index(">")]
    if literal.startswith('"'):
        return np.frombuffer(bytes.fromhex(literal[3:-1]), np.uint16)
    words = (word.strip("[ ]") for word in literal.split(","))
    bits = [int(w, 16) if "x" in w else np.array(float(w), BF16).view(np.uint16) for w in words]
    return np.array(bits, np.uint16)
