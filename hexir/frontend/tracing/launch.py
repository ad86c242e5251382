"""A call of a user's GPU kernel, as an op on the tape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hexir.dialect import dims
from hexir.dialect.dims import Shape
from hexir.dialect.op import Op, require
from hexir.dialect.types import TensorType
from hexir.frontend.tensorlib.tensor import Tensor
from hexir.frontend.tracing.array import Traced
from hexir.frontend.tracing.lifting import lift
from hexir.frontend.tracing.rules.shapes import as_shape
from hexir.frontend.tracing.tape import Tape, current_tape
from hexir.frontend.tracing.tracer import new_input, new_tape

_MOST_THREADS = 1024


@dataclass(frozen=True)
class CustomKernel(Op):
    source: str | bytes
    entry: str | None
    device: str
    grid: Shape
    block: tuple[int, ...]
    shared_bytes: int
    sizes: Shape
    result: TensorType
    twin: Tape | None
    """The same computation for the CPU."""

    def infer(self, *operands: TensorType) -> TensorType:
        return self.result


def record_launch(
    operands: Sequence[Any], *, cpu: Callable[..., Any] | None, result: Any, **settings: Any
) -> Traced:
    """Each of `result` and `settings` is a value, or a function from the operands to one."""
    arrays = [lift(x) for x in operands]
    given = {key: value(*arrays) if callable(value) else value for key, value in settings.items()}
    kind = _type_of(result(*arrays) if callable(result) else result)
    grid, block = (_three_sizes(key, given.pop(key)) for key in ("grid", "block"))
    threads = tuple(size for size in block if isinstance(size, int) and size > 0)
    fits = len(threads) == 3 and dims.at_most(dims.product(threads), _MOST_THREADS)
    require(fits, f"a block needs a fixed size of 1 to {_MOST_THREADS} threads, not {block}")
    shared = given["shared_bytes"]
    require(isinstance(shared, int) and shared >= 0, f"shared_bytes cannot be {shared}")
    given["sizes"] = as_shape(given["sizes"])
    twin = _twin(cpu, arrays, kind) if cpu else None
    op = CustomKernel(grid=grid, block=threads, result=kind, twin=twin, **given)
    tape = current_tape()
    return Traced(Tensor(tape, tape(op, *(x.tensor.value for x in arrays))))


def _type_of(result: Any) -> TensorType:
    if hasattr(result, "shape"):
        return TensorType(result.shape, result.dtype)
    is_pair = isinstance(result, tuple) and len(result) == 2
    require(is_pair, f"a kernel's result must be given as (shape, dtype), not {result!r}")
    return TensorType(as_shape(result[0]), np.dtype(result[1]))


def _three_sizes(name: str, given: Any) -> Shape:
    sizes = as_shape(given)
    fits = 1 <= len(sizes) <= 3 and not any(dims.at_most(size, -1) for size in sizes)
    require(fits, f"the {name} needs one to three sizes, not {given}")
    return (*sizes, 1, 1)[:3]


def _twin(cpu: Callable[..., Any], arrays: list[Traced], result: TensorType) -> Tape:
    kinds = [x.tensor.type for x in arrays]
    with new_tape() as tape:
        y = lift(cpu(*(new_input(f"arg{i}", kind) for i, kind in enumerate(kinds))))
        wanted = f"{result.dtype}{list(result.shape)}"
        complaint = f"the CPU equivalent gives {y.dtype}{list(y.shape)}, not {wanted}"
        require(y.tensor.type == result, complaint)
        tape.outputs = {"result": y.tensor.value.position}
    return tape
