"""Adding steps to the tape. Here types are never promoted, and axes never negative."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from hexir.dialect import dims
from hexir.dialect.dims import Dim, Shape
from hexir.errors import HexirError
from hexir.frontend.tracing.array import Traced
from hexir.frontend.tracing.origins import current_origin
from hexir.frontend.tracing.tape import RECORDING, DType, Step, Tape

BOOL, INT64, FLOAT32, FLOAT64 = map(np.dtype, ("bool", "int64", "float32", "float64"))
HALVES = (np.dtype("float16"), np.dtype(ml_dtypes.bfloat16))
FLOATS = (*HALVES, FLOAT32, FLOAT64)


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise HexirError(complaint)


def current_tape() -> Tape:
    tape = RECORDING.get()
    if tape is None:
        raise HexirError("a traced value is used outside the call that made it")
    return tape


def record(
    op: str, operands: Sequence[Traced], shape: Shape, dtype: DType, /, **attributes: Any
) -> Traced:
    tape = current_tape()
    is_supported = dtype.isnative and (dtype.kind in "biu" or dtype in FLOATS)
    require(is_supported, f"the element type {dtype} is not supported")
    positions = tuple(x.position for x in operands)
    tape.steps.append(Step(op, attributes, positions, shape, dtype, current_origin()))
    return Traced(tape, len(tape.steps) - 1)


def lift(value: Any, dtype: DType | None = None) -> Traced:
    """Anything that NumPy takes for an array, as a traced one."""
    if isinstance(value, dims.Expr):
        value = record("sizes", [], (), INT64, values=(value,), shape=())
    elif isinstance(value, list | tuple) and _holds_traced(value):
        value = np.stack([lift(item) for item in value])
    if isinstance(value, Traced):
        return cast(value, dtype or value.dtype)
    # A copy, since the user may change the original before the tape is replayed.
    array, constants = np.array(value, dtype, order="C"), current_tape().constants
    constants.append(array)
    return record("constant", [], array.shape, array.dtype, index=len(constants) - 1)


def _holds_traced(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_traced, value))
    return isinstance(value, Traced | dims.Expr)


def promotable(value: Any) -> Any:
    """What `np.result_type` should see of a value."""
    if type(value) in (int, float) or isinstance(value, dims.Expr):
        return 0.0 if type(value) is float else 0
    if isinstance(value, Traced):
        return value.dtype.type(0).item() if value.is_python else value.dtype
    return lift(value).dtype if _holds_traced(value) else np.asarray(value).dtype


def promoted(*values: Any) -> list[Traced]:
    dtype = np.result_type(*map(promotable, values))
    return [lift(value, dtype) for value in values]


def cast(x: Traced, dtype: DType) -> Traced:
    """Always a new object, which is no view and no Python number."""
    if x.dtype == dtype:
        return Traced(x.tape, x.position)
    return record("cast", [x], x.shape, dtype, dtype=dtype)


def widened(x: Traced) -> Traced:
    """16-bit floats as f32, so that a composition rounds only once."""
    return cast(x, FLOAT32 if x.dtype in HALVES else x.dtype)


def elementwise(op: str, *operands: Traced, dtype: DType | None = None) -> Traced:
    shape = broadcast_shapes(*(x.shape for x in operands))
    return record(op, operands, shape, dtype or operands[-1].dtype)


def broadcast_shapes(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    sizes = [set(column) - {1} or {1} for column in columns]
    listed = " and ".join(map(str, shapes))
    require(all(len(size) == 1 for size in sizes), f"the shapes {listed} do not broadcast")
    return tuple(size.pop() for size in sizes)


def reshaped(x: Traced, shape: Sequence[Dim]) -> Traced:
    shape = tuple(shape)
    return lift(x) if x.shape == shape else record("reshape", [x], shape, x.dtype, shape=shape)


def transposed(x: Traced, perm: Sequence[int]) -> Traced:
    if list(perm) == sorted(perm):
        return lift(x)
    shape = tuple(x.shape[axis] for axis in perm)
    return record("transpose", [x], shape, x.dtype, perm=tuple(perm))


def broadcast(x: Traced, shape: Shape) -> Traced:
    require(broadcast_shapes(x.shape, shape) == shape, f"cannot broadcast {x.shape} to {shape}")
    return lift(x) if x.shape == shape else record("broadcast", [x], shape, x.dtype, shape=shape)


def sliced(x: Traced, axis: int, start: Dim, size: Dim, step: int = 1) -> Traced:
    if (start, size, step) == (0, x.shape[axis], 1):
        return lift(x)
    starts, shape = replaced((0,) * x.ndim, axis, start), replaced(x.shape, axis, size)
    steps = replaced((1,) * x.ndim, axis, step)
    return record("slice", [x], shape, x.dtype, starts=starts, steps=steps, shape=shape)


def padded(x: Traced, low: Shape, high: Shape, fill: Any = 0) -> Traced:
    shape = tuple(map(sum, zip(low, x.shape, high, strict=True)))
    return record("pad", [x, lift(fill, x.dtype)], shape, x.dtype, low=low, high=high)


def iota(size: Dim) -> Traced:
    return record("iota", [], (size,), INT64, size=size)


def positions(shape: Shape, axis: int) -> Traced:
    """Each element's index along an axis, shaped to broadcast."""
    return reshaped(iota(shape[axis]), replaced((1,) * len(shape), axis, shape[axis]))


def replaced(shape: Shape, axis: int, *sizes: Dim) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])
