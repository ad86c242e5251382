"""Matrix products, einsum and convolution."""

from __future__ import annotations

from typing import Any

import numpy as np

from hexir.dialect import dims, ops
from hexir.dialect.op import require
from hexir.dialect.types import BOOL, F32, I32
from hexir.frontend.tensorlib.einsum import einsum as tensor_einsum
from hexir.frontend.tensorlib.tensor import Tensor
from hexir.frontend.tracing.array import Traced, implements
from hexir.frontend.tracing.lifting import lift, promoted, reshaped, restating
from hexir.frontend.tracing.rules.shapes import axes_of


def matmul(a: Traced, b: Traced) -> Traced:
    left, right = _summable(a), _summable(b)
    with restating(f"cannot multiply matrices of the shapes {a.shape} and {b.shape}"):
        return Traced((left @ right).cast(a.dtype))


def _summable(x: Traced) -> Tensor:
    """The dialect multiplies no booleans, and gives i32 for bytes."""
    return x.tensor.cast(I32 if x.dtype.itemsize == 1 else x.dtype)


def vecdot(a: Traced, b: Traced) -> Traced:
    require(a.ndim and a.shape[-1:] == b.shape[-1:], f"{a.shape} and {b.shape} end differently")
    return (a * b).sum(-1, a.dtype)


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Traced:
    a, b = promoted(lift(a), lift(b))
    pair = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    summed = [axes_of(x, given) for x, given in zip((a, b), pair, strict=True)]
    inner = [[x.shape[i] for i in found] for x, found in zip((a, b), summed, strict=True)]
    require(inner[0] == inner[1], f"cannot multiply the shapes {a.shape} and {b.shape}")
    a = a.transpose([*(i for i in range(a.ndim) if i not in summed[0]), *summed[0]])
    b = b.transpose([*summed[1], *(i for i in range(b.ndim) if i not in summed[1])])
    rows, columns = a.shape[: a.ndim - len(inner[0])], b.shape[len(inner[0]) :]
    m, k, n = map(dims.product, (rows, inner[0], columns))
    return reshaped(matmul(reshaped(a, (m, k)), reshaped(b, (k, n))), rows + columns)


@implements(np.dot)
def dot(a: Any, b: Any) -> Traced:
    a, b = lift(a), lift(b)
    return tensordot(a, b, (-1, -min(b.ndim, 2))) if a.ndim and b.ndim else lift(a * b)


@implements(np.inner)
def inner(a: Any, b: Any) -> Traced:
    a, b = lift(a), lift(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else lift(a * b)


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Traced:
    return dot(lift(a).ravel(), lift(b).ravel())


@implements(np.outer)
def outer(a: Any, b: Any) -> Traced:
    return lift(a).reshape(-1, 1) * lift(b).ravel()


@implements(np.cross)
def cross(a: Any, b: Any) -> Any:
    a, b = promoted(lift(a), lift(b))
    require(a.shape[-1:] == b.shape[-1:] == (3,), "numpy.cross needs last axes of size 3")
    pairs = ((1, 2), (2, 0), (0, 1))
    return np.stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in pairs], -1)


@implements(np.einsum)
def einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Traced:
    require(isinstance(subscripts, str), "numpy.einsum needs its subscripts as a string")
    arrays = promoted(*map(lift, operands))
    # NumPy checks the equation, on arrays of one element.
    samples = [np.ones((1,) * x.ndim, BOOL) for x in arrays]
    sample = np.einsum(subscripts, *samples)
    result = Traced(tensor_einsum(subscripts, *map(_summable, arrays)).cast(arrays[0].dtype))
    # With nothing to sum, NumPy gives a view.
    return result.as_view_of(operands[0]) if np.shares_memory(sample, samples[0]) else result


def conv2d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: int | tuple[int, int] = 1,
    padding: int | tuple[int, int] = 0,
    dilation: int | tuple[int, int] = 1,
    groups: int = 1,
) -> Any:
    """Convolves images [n, c, h, w] with filters [out, c / groups, kh, kw], as PyTorch does.

    `bias` has one number per filter. The padding is zeros. Integers are convolved as floats.
    """
    x, weight = promoted(lift(x), lift(weight))
    if x.dtype.kind in "biu":
        x, weight, _ = promoted(x, weight, lift(0, F32))
    complaint = f"cannot convolve {x.shape} with {weight.shape} in {groups} group(s)"
    strides, pads = _pair("stride", stride, 1), _pair("padding", padding, 0)
    gaps = _pair("dilation", dilation, 1)
    op = ops.Conv(strides=strides, dilations=gaps, low=pads, high=pads, groups=int(groups))
    with restating(complaint):
        space = op.infer(x.tensor.type, weight.tensor.type).shape[2:]
    require(not any(dims.at_most(size, 0) for size in space), f"{complaint}: it is too small")
    result = Traced(x.tensor.apply(op, weight.tensor))
    if bias is None:
        return result
    require(np.shape(bias) == weight.shape[:1], f"the bias needs the shape {weight.shape[:1]}")
    return result + lift(bias)[:, None, None]


def _pair(name: str, given: Any, least: int) -> tuple[int, ...]:
    pair = tuple(given) if np.iterable(given) else (given, given)
    fits = len(pair) == 2 and all(isinstance(n, int | np.integer) and n >= least for n in pair)
    require(fits, f"the {name} must be one or two integers of at least {least}, not {given!r}")
    return tuple(map(int, pair))
