"""Refuses a program that is past a limit. It runs first, so that a refusal is quick."""

from __future__ import annotations

import math
from collections.abc import Mapping

from hexir.dialect import dims, limits, ops
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Program
from hexir.dialect.types import TensorType
from hexir.errors import HexirError
from hexir.hxb.dtypes import MAX_RANK
from hexir.options import format_size

Bounds = Mapping[str, tuple[int, int]]


class LimitError(HexirError):
    """The program as a whole is too large."""


def check_limits(program: Program) -> None:
    bounds, main = program.bounds, program.main
    for name, value in zip(program.input_names, main.inputs, strict=True):
        if complaint := excess(value.type, bounds):
            raise HexirError(f"the input '{name}': {complaint}")
    splat_bytes = 0
    for count, node in enumerate(main.walk(), 1):
        check_op_count(count)
        for result in node.results:
            if complaint := excess(result.type, bounds):
                raise node.error(complaint)
        if isinstance(op := node.op, ops.Constant) and op.value.is_splat:
            splat_bytes += least_bytes(node.result.type, bounds)
    check_total("the constants of one repeated value", splat_bytes, limits.MAX_ABRIDGED_BYTES)
    interface = sum(least_bytes(value.type, bounds) for value in (*main.inputs, *main.outputs))
    check_total("the inputs and results", interface, limits.MAX_INTERFACE_BYTES)


def check_op_count(count: int) -> None:
    if count > limits.MAX_OPS:
        raise LimitError(f"the program has more than {limits.MAX_OPS:,} ops, which is the limit")


def check_total(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise LimitError(f"{what} take {format_size(size)}; the limit is {format_size(limit)}")


def excess(kind: TensorType, bounds: Bounds) -> str | None:
    """The limit that one tensor is past, if any."""
    if kind.rank > MAX_RANK:
        return f"a tensor has {kind.rank} axes; the limit is {MAX_RANK}"
    if any(len(str(size)) > limits.MAX_FORMULA_LENGTH for size in kind.shape):
        return (
            f"the formula of a size passes the limit of {limits.MAX_FORMULA_LENGTH:,} characters; "
            "fix a dimension with -dim"
        )
    # An empty axis excuses no other: kernels and NumPy still multiply those into strides.
    size = kind.dtype.itemsize * math.prod(max(_least(size, bounds), 1) for size in kind.shape)
    if size > limits.MAX_TENSOR_BYTES:
        takes = "takes" if least_bytes(kind, bounds) else "would take, if it were not empty,"
        return f"{kind} {takes} {format_size(size)}; the limit is {format_size(limits.MAX_TENSOR_BYTES)}"
    return None


def least_bytes(kind: TensorType, bounds: Bounds) -> int:
    return kind.dtype.itemsize * math.prod(max(_least(size, bounds), 0) for size in kind.shape)


def _least(size: Dim, bounds: Bounds) -> int:
    """The size when each named one is at its lower bound, or 1."""
    if isinstance(size, int):
        return size
    lows = {s.name: max(bounds.get(s.name, (1,))[0], 1) for s in dims.symbols(size)}
    try:
        least = dims.substitute(size, lows)
    except ZeroDivisionError:
        return 0
    assert isinstance(least, int)
    return least
