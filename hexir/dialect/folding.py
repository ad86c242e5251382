"""Computing an op at compile time, from constants or from symbolic sizes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from hexir.dialect import dims, ops
from hexir.dialect.bounds import Bounds, bounded, simplified
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Program, Value
from hexir.dialect.limits import MAX_FORMULA_LENGTH
from hexir.dialect.op import Op
from hexir.dialect.types import I32, I64, INTEGERS, Array, DType, TensorType, highest, lowest

# Constants of up to this many elements are written in the IR, and are folded as they are built.
SMALL = 64

_MOST_EVALUATED = 1 << 20
# NumPy's meaning of a window takes a step for each tap, over the whole padded image.
_MOST_TAPS = 1 << 12
_MOST_WINDOW_WORK = 1 << 26


class _UndecidedError(Exception):
    """The answer depends on the run-time value of a size."""


def known(program: Program, value: Value) -> Array | None:
    """A constant's elements, or an array of `Dim` objects for `hexir.sizes`."""
    op = value.op
    if isinstance(op, ops.Sizes):
        return np.array(op.values, object).reshape(op.shape)
    return program.constant(value)


def evaluate(program: Program, value: Value) -> Array | None:
    """The elements of a value that only constants decide, even if those are not small."""
    arrays: dict[Value, Array] = {}
    pending = [value]
    while pending:
        if (wanted := pending.pop()) in arrays:
            continue
        node = wanted.producer
        if node is None or node.bodies or node.op.symbols or isinstance(node.op, ops.State):
            return None
        if (array := program.constant(wanted)) is not None:
            arrays[wanted] = array
        elif missing := [x for x in node.operands if x not in arrays]:
            pending += [wanted, *missing]
        elif dims.at_most(wanted.type.size, _MOST_EVALUATED) and _is_quick(node.op, node.operands):
            arrays[wanted] = node.op.reference(*(arrays[x] for x in node.operands))
        else:
            return None
    return arrays[value]


def fold(program: Program, op: Op, operands: Sequence[Value], result: TensorType) -> Array | None:
    """The result, in the form that `known` gives, if the operands decide it."""
    unfolded = ops.Transfer | ops.Weight | ops.Sizes | ops.State | ops.Decode
    if not result.is_static or isinstance(op, unfolded):
        return None
    if op.symbols or not all(
        isinstance(x.op, ops.Constant | ops.Weight | ops.Sizes) for x in operands
    ):
        return None
    size = math.prod(result.static_shape)
    if not _is_quick(op, operands) or (
        size > SMALL and not program.weights.afford(size * result.dtype.itemsize)
    ):
        return None
    arrays = [array for x in operands if (array := known(program, x)) is not None]
    if all(array.dtype != object for array in arrays):
        return op.reference(*arrays)
    if size > SMALL:
        return None  # A kernel would need a formula for each element.
    try:
        sizes = _fold_sizes(op, arrays, program.bounds)
    except _UndecidedError:
        return None
    is_plain = sizes is not None and all(_is_plain(size, result.dtype) for size in sizes.flat)
    return sizes if is_plain else None


def _is_quick(op: Op, operands: Sequence[Value]) -> bool:
    """Small operands and a small result can hide a huge window, or huge padding."""
    if not isinstance(op, ops.Pool | ops.Conv):
        return True
    window = op.window if isinstance(op, ops.Pool) else op.split_filter(operands[1].shape)[2]
    image = operands[0].type
    taps, padded = dims.product(window), op.padding().infer(image, image.with_shape(())).size
    return dims.at_most(taps, _MOST_TAPS) and dims.at_most(taps * padded, _MOST_WINDOW_WORK)


def _is_plain(size: Dim, dtype: DType) -> bool:
    """What has grown past this is left to the run, where it is only a number that wraps."""
    if isinstance(size, int):
        return dtype not in INTEGERS or lowest(dtype) <= size <= highest(dtype)
    return dims.fits_i64(size) and len(str(size)) <= MAX_FORMULA_LENGTH


def _at_most(a: Dim, b: Dim) -> bool:
    if dims.at_most(a, b) == dims.at_most(b + 1, a):
        raise _UndecidedError
    return dims.at_most(a, b)


def _equal(a: Dim, b: Dim) -> bool:
    if a != b and not dims.at_most(a + 1, b) and not dims.at_most(b + 1, a):
        raise _UndecidedError
    return a == b


def _floored(a: Dim, b: Dim) -> Dim:
    if b == 0 or not dims.at_most(0, b):
        raise _UndecidedError
    return a // b


def _truncated(a: Dim, b: Dim) -> Dim:
    return _floored(dims.maximum(a, 0), b) - _floored(dims.maximum(-a, 0), b)


_ON_SIZES: dict[type[Op], Callable[..., object]] = {
    ops.Add: operator.add,
    ops.Sub: operator.sub,
    ops.Mul: operator.mul,
    ops.Neg: operator.neg,
    ops.Div: _truncated,
    ops.Mod: lambda a, b: a - b * _floored(a, b),
    ops.Rem: lambda a, b: a - b * _truncated(a, b),
    ops.Max: dims.maximum,
    ops.Min: dims.minimum,
    ops.Abs: lambda a: dims.maximum(a, -a),
    ops.Equal: _equal,
    ops.LessEqual: _at_most,
    ops.Less: lambda a, b: _at_most(a + 1, b),
    ops.Select: lambda condition, a, b: a if condition else b,
}


def _fold_sizes(op: Op, arrays: list[Array], bounds: Bounds) -> Array | None:
    def element(*sizes: Dim) -> object:
        if isinstance(op, ops.Comparison):
            return _ON_SIZES[type(op)](bounded(sizes[0] - sizes[1], bounds), 0)
        found = _ON_SIZES[type(op)](*sizes)
        return simplified(found, bounds) if isinstance(found, dims.Expr) else found

    objects = [array.astype(object) for array in arrays]
    if type(op) in _ON_SIZES:
        return np.asarray(np.frompyfunc(element, len(arrays), 1)(*objects), object)
    match op:
        case ops.Movement():
            return np.asarray(op.reference(*objects), object)
        case ops.Gather() if arrays[1].dtype != object:
            return op.reference(objects[0], arrays[1])
        case ops.Cast(dtype) if dtype in (I32, I64):
            return objects[0]
        case ops.Reduce("sum" | "product" as combine, axes):
            return np.asarray(ops.COMBINERS[combine].ufunc.reduce(objects[0], axes), object)
    return None
