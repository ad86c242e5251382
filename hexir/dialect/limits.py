"""The largest program that Hexir takes, as docs/ops.md lists it. The rank is the runtime's."""

import math

from hexir.dialect import dims
from hexir.dialect.bounds import Bounds
from hexir.dialect.dims import Dim
from hexir.dialect.types import TensorType
from hexir.errors import HexirError
from hexir.hxb.dtypes import MAX_RANK
from hexir.options import format_size

MAX_TENSOR_BYTES = 64 << 30
# A run holds all of its inputs and results at once.
MAX_INTERFACE_BYTES = 256 << 30
# Constants that take a few bytes in the source, but all of theirs in a module: splat and sparse.
MAX_ABRIDGED_BYTES = 4 << 30
MAX_FORMULA_LENGTH = 10_000
MAX_OPS = 200_000
# Of a sequence, or of a list of sizes: each item is built by ops of its own.
MAX_ITEMS = 4_096
# Of bodies and calls of functions. Printed, a program this deep stays within MAX_BRACKET_NESTING.
MAX_NESTING = 32
# A loop's body is built at least twice, so the work doubles with each level.
MAX_LOOP_NESTING = 6
# MLIR's parser recurses on brackets, and has no limit of its own.
MAX_BRACKET_NESTING = 64


class LimitError(HexirError):
    """The program as a whole is too large."""


def check_op_count(count: int) -> None:
    if count > MAX_OPS:
        raise LimitError(f"the program has more than {MAX_OPS:,} ops, which is the limit")


def check_total(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise LimitError(f"{what} take {format_size(size)}; the limit is {format_size(limit)}")


def excess(kind: TensorType, bounds: Bounds) -> str | None:
    """The limit that one tensor is past, if any."""
    if kind.rank > MAX_RANK:
        return f"a tensor has {kind.rank} axes; the limit is {MAX_RANK}"
    if any(len(str(size)) > MAX_FORMULA_LENGTH for size in kind.shape):
        return (
            f"the formula of a size passes the limit of {MAX_FORMULA_LENGTH:,} characters; "
            "fix a dimension with -dim"
        )
    # An empty axis excuses no other: kernels and NumPy still multiply those into strides.
    size = kind.dtype.itemsize * math.prod(max(_least(size, bounds), 1) for size in kind.shape)
    if size > MAX_TENSOR_BYTES:
        takes = "takes" if least_bytes(kind, bounds) else "would take, if it were not empty,"
        return f"{kind} {takes} {format_size(size)}; the limit is {format_size(MAX_TENSOR_BYTES)}"
    return None


def least_bytes(kind: TensorType, bounds: Bounds) -> int:
    return kind.dtype.itemsize * math.prod(max(_least(size, bounds), 0) for size in kind.shape)


def _least(size: Dim, bounds: Bounds) -> int:
    """The size when each named one is at its lower bound, or 1."""
    return dims.evaluate(size, lambda name: max(bounds.get(name, (1,))[0], 1))
