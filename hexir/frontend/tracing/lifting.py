"""Python's and NumPy's values as traced arrays, and the operations that most rules share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from hexir.dialect import dims, op
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.types import DType
from hexir.errors import HexirError
from hexir.frontend.tensorlib.tensor import Tensor
from hexir.frontend.tracing.array import Traced
from hexir.frontend.tracing.tape import current_tape


def lift(value: Any, dtype: DType | None = None) -> Traced:
    """Anything that NumPy takes for an array, as a traced one."""
    tape = current_tape()
    if isinstance(value, dims.Expr):
        value = Traced(Tensor(tape, tape.known(np.array(value, object))))
    elif isinstance(value, list | tuple) and _holds_traced(value):
        value = np.stack([lift(item) for item in value])
    if isinstance(value, Traced):
        return cast(value, dtype or value.dtype)
    # A copy, since the user may change the original before the tape is replayed.
    return Traced(Tensor(tape, tape.constant(np.array(value, dtype, order="C"))))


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
    return Traced(x.tensor.cast(dtype))


def widened(x: Traced) -> Traced:
    return Traced(x.tensor.widen())


def reshaped(x: Traced, shape: Sequence[Dim]) -> Traced:
    return Traced(x.tensor.reshape(shape))


@contextmanager
def restating(complaint: str) -> Iterator[None]:
    """Words a shape rule's refusal for a user of NumPy.

    Read `Traced.tensor` before the block, since that has refusals of its own.
    """
    try:
        yield
    except HexirError:
        raise HexirError(complaint) from None


def broadcast_shapes(*shapes: Shape) -> Shape:
    with restating(f"the shapes {' and '.join(map(str, shapes))} do not broadcast"):
        return op.broadcast_shapes(*shapes)


def broadcast(x: Traced, shape: Shape) -> Traced:
    tensor = x.tensor
    with restating(f"cannot broadcast {x.shape} to {shape}"):
        return Traced(tensor.broadcast(shape))


def elementwise(function: op.Op, first: Traced, *others: Traced) -> Traced:
    broadcast_shapes(first.shape, *(x.shape for x in others))
    return Traced(first.tensor.apply(function, *(x.tensor for x in others)))


def replaced(shape: Shape, axis: int, *sizes: Dim) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])
