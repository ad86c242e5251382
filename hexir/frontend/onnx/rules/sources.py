"""Operators that make tensors from constants, sizes and ranges."""

from hexir.dialect import dims, ops
from hexir.dialect.builder import Builder
from hexir.dialect.dims import Dim
from hexir.dialect.op import require
from hexir.dialect.types import F32, F64, I64, as_dims
from hexir.errors import HexirError
from hexir.frontend.onnx.arguments import Single, Sizes
from hexir.frontend.onnx.registry import onnx_rule
from hexir.frontend.onnx.stored import dtype_from_onnx
from hexir.frontend.tensorlib.tensor import Tensor, constant, from_sizes, iota, maximum, where


@onnx_rule("Constant")
def constant_(
    *,
    g: Builder,
    value: Tensor | None = None,
    sparse_value: Tensor | None = None,
    value_float: float | None = None,
    value_floats: tuple[float, ...] | None = None,
    value_int: int | None = None,
    value_ints: tuple[int, ...] | None = None,
) -> Tensor:
    given = [x for x in (value, sparse_value) if x is not None]
    given += [constant(g, x, F32) for x in (value_float, value_floats) if x is not None]
    given += [constant(g, x, I64) for x in (value_int, value_ints) if x is not None]
    require(len(given) == 1, "it needs exactly one value")
    return given[0]


@onnx_rule("ConstantOfShape")
def constant_of_shape(shape: Sizes, *, g: Builder, value: Tensor | None = None) -> Tensor:
    return (constant(g, 0, F32) if value is None else value.reshape(())).broadcast(shape)


@onnx_rule("Shape")
def shape_(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return from_sizes(x.g, x.shape[start:end])


@onnx_rule("Size")
def size_(x: Tensor) -> Tensor:
    return from_sizes(x.g, [x.size]).reshape(())


@onnx_rule("Range")
def range_(start: Single, limit: Single, delta: Single, *, stash_type: int = 1) -> Tensor:
    first, step = start, delta
    if start.dtype == F32 and dtype_from_onnx(stash_type) == F64:
        first, step = start.cast(F64), delta.cast(F64)
    steps = iota(start.g, _range_length(start, limit, delta)).cast(first.dtype)
    return (steps * step + first).cast(start.dtype)


def _range_length(start: Tensor, limit: Tensor, delta: Tensor) -> Dim:
    if delta.known is not None and delta.known == 0:
        raise HexirError("its step is 0")
    if start.is_float:
        length = ((limit - start).cast(F64) / delta.cast(F64)).apply(ops.Ceil())
        return maximum(length.cast(I64), 0).as_size()
    known = [array for x in (start, limit, delta) if (array := x.known) is not None]
    match [as_dims(array)[0] for array in known]:
        case [first, last, int(step)]:
            span = last - first if step > 0 else first - last
            return dims.maximum(dims.ceildiv(span, abs(step)), 0)
    start, limit, delta = (x.cast(I64) for x in (start, limit, delta))
    distance = where(delta < 0, start - limit, limit - start)
    return maximum((distance + abs(delta) - 1) / abs(delta), 0).as_size()


@onnx_rule("EyeLike")
def eye_like(x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    require(x.rank == 2, f"needs a matrix, got {x}")
    diagonal = (x.positions(0) + k).equals(x.positions(1))
    return diagonal.cast(x.dtype if dtype is None else dtype_from_onnx(dtype))
