"""Ops that combine the elements along an axis."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from hexir.dialect import types
from hexir.dialect.dims import Dim
from hexir.dialect.op import Op, op, require, require_axis, require_dtype
from hexir.dialect.ops.elementwise import widened
from hexir.dialect.types import ALL_DTYPES, BOOL, FLOATS, I64, NUMBERS, Array, DType, TensorType

if TYPE_CHECKING:
    from hexir.kernel_lang.scalar import Scalar


@dataclass(frozen=True)
class Combiner:
    ufunc: np.ufunc
    element: Callable[[Scalar, Scalar], Scalar]
    identity: Callable[[DType], float]


def _add(a: Scalar, b: Scalar) -> Scalar:
    return a | b if a.dtype == BOOL else a + b


def _multiply(a: Scalar, b: Scalar) -> Scalar:
    return a & b if a.dtype == BOOL else a * b


COMBINERS = {
    "sum": Combiner(np.add, _add, lambda dtype: 0),
    "product": Combiner(np.multiply, _multiply, lambda dtype: 1),
    "max": Combiner(np.maximum, lambda a, b: a.maximum(b), types.lowest),
    "min": Combiner(np.minimum, lambda a, b: a.minimum(b), types.highest),
}


@op("hexir.reduce")
class Reduce(Op):
    """Combines along `axes`, which ascend, and drops them. No elements give the identity."""

    combine: Literal["sum", "product", "max", "min"]
    axes: tuple[int, ...]

    def infer(self, x: TensorType) -> TensorType:
        require_dtype(ALL_DTYPES if self.combine in ("max", "min") else NUMBERS, x)
        require(list(self.axes) == sorted(set(self.axes)), f"axes {list(self.axes)} must ascend")
        for axis in self.axes:
            require_axis(axis, x)
        return x.with_shape(tuple(n for axis, n in enumerate(x.shape) if axis not in self.axes))

    def reference(self, x: Array) -> Array:
        combiner = COMBINERS[self.combine]
        with np.errstate(all="ignore"):
            result = combiner.ufunc.reduce(
                widened(x), self.axes, initial=combiner.identity(x.dtype)
            )
            return np.asarray(result).astype(x.dtype)


@op("hexir.scan")
class Scan(Op):
    """Running totals along an axis, each with its own element."""

    combine: Literal["sum", "product", "max", "min"] = "sum"
    inner_axes: int = 0
    """How many axes follow that one."""

    def infer(self, x: TensorType) -> TensorType:
        require_dtype(NUMBERS, x)
        require_axis(self.inner_axes, x)
        return x

    def reference(self, x: Array) -> Array:
        totals = COMBINERS[self.combine].ufunc.accumulate(widened(x), -1 - self.inner_axes)
        return np.asarray(totals).astype(x.dtype)


@op("hexir.argsort")
class ArgSort(Op):
    """The order that sorts the last axis. Equal elements keep theirs, and NaN is the largest."""

    descending: bool = False

    def infer(self, x: TensorType) -> TensorType:
        require_axis(0, x)
        return TensorType(x.shape, I64)

    def reference(self, x: Array) -> Array:
        if not self.descending:
            return np.argsort(widened(x), -1, kind="stable")
        from_the_end = np.argsort(widened(x)[..., ::-1], -1, kind="stable")
        return np.asarray(x.shape[-1] - 1 - from_the_end[..., ::-1])


@op("hexir.merge_sort")
class MergeSort(ArgSort):
    """How `ArgSort` runs. A kernel has no memory but its result, so each row has room to work in:
    it is four times as long, and ends as zeros but for the first `keep` of the order."""

    keep: Dim = -1
    """All of it, if this is negative."""

    def infer(self, x: TensorType) -> TensorType:
        require_axis(0, x)
        return TensorType((*x.shape[:-1], 4 * x.shape[-1]), I64)

    def reference(self, x: Array) -> Array:
        assert isinstance(self.keep, int)
        order = super().reference(x)[..., : None if self.keep < 0 else self.keep]
        return np.pad(order, [(0, 0)] * (x.ndim - 1) + [(0, 4 * x.shape[-1] - order.shape[-1])])


@op("hexir.softmax")
class Softmax(Op):
    """Along the last axis. With `nan_to_zero`, a row that would be NaN is 0: a fully masked one."""

    nan_to_zero: bool = False

    def infer(self, x: TensorType) -> TensorType:
        require_dtype(FLOATS, x)
        require_axis(0, x)
        return x

    def reference(self, x: Array) -> Array:
        wide = widened(x)
        with np.errstate(all="ignore"):
            powers = np.exp(wide - wide.max(-1, keepdims=True, initial=-np.inf))
            result = powers / powers.sum(-1, keepdims=True)
        return np.asarray(np.nan_to_num(result) if self.nan_to_zero else result, x.dtype)


@op("hexir.log_softmax")
class LogSoftmax(Op):
    """Along the last axis."""

    def infer(self, x: TensorType) -> TensorType:
        return Softmax().infer(x)

    def reference(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            shifted = widened(x) - widened(x).max(-1, keepdims=True, initial=-np.inf)
            total = np.logaddexp.reduce(shifted, -1, keepdims=True, initial=-np.inf)
        return np.asarray(shifted - total, x.dtype)


@op("hexir.layer_norm")
class LayerNorm(Op):
    """Brings the last axis to mean 0 and variance 1, then scales and shifts it."""

    epsilon: float = 1e-5
    rms: bool = False
    """Leaves the mean in, and so divides by the root mean square."""

    def infer(self, x: TensorType, scale: TensorType, bias: TensorType) -> TensorType:
        require_dtype(FLOATS, x, scale, bias)
        require_axis(0, x)
        fits = {scale.shape, bias.shape} <= {x.shape[-1:], ()}
        require(fits, f"needs a scale and a bias as long as a row of {x}, got {scale} and {bias}")
        return x

    def reference(self, x: Array, scale: Array, bias: Array) -> Array:
        if x.size == 0:
            return x
        centred = widened(x) - (0 if self.rms else widened(x).mean(-1, keepdims=True))
        with np.errstate(all="ignore"):
            normal = centred / np.sqrt((centred**2).mean(-1, keepdims=True) + self.epsilon)
        return np.asarray(normal * widened(scale) + widened(bias), x.dtype)
