"""A call of a user's GPU kernel, as a step."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hexir.dialect import dims
from hexir.dialect.dims import Shape
from hexir.frontend.tracing.array import Traced
from hexir.frontend.tracing.recording import lift, record, require
from hexir.frontend.tracing.rules.shapes import as_shape
from hexir.frontend.tracing.tape import Tape
from hexir.frontend.tracing.tracer import new_tape

_MOST_THREADS = 1024


@dataclass(frozen=True)
class Launch:
    source: str | bytes
    name: str | None
    device: str
    grid: Shape
    block: tuple[int, ...]
    shared_bytes: int
    sizes: Shape


def record_launch(
    operands: Sequence[Any], *, cpu: Callable[..., Any] | None, result: Any, **settings: Any
) -> Traced:
    """Each of `result` and `settings` is a value, or a function from the operands to one."""
    arrays = [lift(x) for x in operands]
    given = {key: value(*arrays) if callable(value) else value for key, value in settings.items()}
    shape, dtype = _type_of(result(*arrays) if callable(result) else result)
    grid, block = (_three_sizes(key, given.pop(key)) for key in ("grid", "block"))
    threads = tuple(size for size in block if isinstance(size, int) and size > 0)
    fits = len(threads) == 3 and dims.at_most(dims.product(threads), _MOST_THREADS)
    require(fits, f"a block needs a fixed size of 1 to {_MOST_THREADS} threads, not {block}")
    shared = given["shared_bytes"]
    require(isinstance(shared, int) and shared >= 0, f"shared_bytes cannot be {shared}")
    launch = Launch(grid=grid, block=threads, **{**given, "sizes": as_shape(given["sizes"])})
    twin = _twin(cpu, arrays, shape, dtype) if cpu else None
    return record("kernel", arrays, shape, dtype, launch=launch, twin=twin)


def _type_of(result: Any) -> tuple[Shape, np.dtype[Any]]:
    if hasattr(result, "shape"):
        return result.shape, result.dtype
    is_pair = isinstance(result, tuple) and len(result) == 2
    require(is_pair, f"a kernel's result must be given as (shape, dtype), not {result!r}")
    return as_shape(result[0]), np.dtype(result[1])


def _three_sizes(name: str, given: Any) -> Shape:
    sizes = as_shape(given)
    fits = 1 <= len(sizes) <= 3 and not any(dims.at_most(size, -1) for size in sizes)
    require(fits, f"the {name} needs one to three sizes, not {given}")
    return (*sizes, 1, 1)[:3]


def _twin(
    cpu: Callable[..., Any], arrays: list[Traced], shape: Shape, dtype: np.dtype[Any]
) -> Tape:
    with new_tape() as tape:
        stand_in = functools.partial(record, "input", [])
        y = lift(cpu(*(stand_in(x.shape, x.dtype, name=f"arg{i}") for i, x in enumerate(arrays))))
        complaint = f"the CPU equivalent gives {y.dtype}{list(y.shape)}, not {dtype}{list(shape)}"
        require((y.shape, y.dtype) == (shape, dtype), complaint)
        tape.outputs = {"result": y.position}
    return tape
