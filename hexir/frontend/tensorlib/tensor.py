"""Tensor arithmetic written with Python's operators and built as hexir ops.

Where two symbolic sizes must agree but cannot be proved to, the program checks them as it runs.
Where they broadcast, one that turns out to be 1 is stretched. A builder with `strict_sizes` refuses
both.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from hexir.dialect import dims, ops
from hexir.dialect.abstract_builder import AnyBuilder
from hexir.dialect.bounds import may_stretch
from hexir.dialect.complaints import Complaint
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.op import Op, require
from hexir.dialect.types import FLOATS, I64, Array, DType, TensorType, as_dims, working_dtype

TensorLike: TypeAlias = "Tensor | float | Dim"
Combine: TypeAlias = Literal["sum", "product", "max", "min"]

_MISMATCH = "the shapes of {} and {} do not match"


class Tensor:
    """A value and the builder that extends it. Axes may be negative. Types are never promoted."""

    def __init__(self, g: AnyBuilder, value: Any) -> None:
        self.g = g
        self.value = value
        self.type: TensorType = value.type
        self.shape: Shape = self.type.shape
        self.dtype: DType = self.type.dtype
        self.rank: int = self.type.rank

    def __str__(self) -> str:
        return str(self.type)

    def __add__(self, other: TensorLike) -> Tensor:
        return elementwise(ops.Add(), self, other)

    def __sub__(self, other: TensorLike) -> Tensor:
        return elementwise(ops.Sub(), self, other)

    def __rsub__(self, other: float) -> Tensor:
        return elementwise(ops.Sub(), other, self)

    def __mul__(self, other: TensorLike) -> Tensor:
        return elementwise(ops.Mul(), self, other)

    def __truediv__(self, other: TensorLike) -> Tensor:
        """Integers truncate."""
        return elementwise(ops.Div(), self, other)

    def __rtruediv__(self, other: float) -> Tensor:
        return elementwise(ops.Div(), other, self)

    def __mod__(self, other: TensorLike) -> Tensor:
        return elementwise(ops.Mod(), self, other)

    def __pow__(self, other: TensorLike) -> Tensor:
        return elementwise(ops.Pow(), self, other)

    def __neg__(self) -> Tensor:
        return self.apply(ops.Neg())

    def __abs__(self) -> Tensor:
        return self.apply(ops.Abs())

    def __and__(self, other: TensorLike) -> Tensor:
        return elementwise(ops.And(), self, other)

    def __or__(self, other: TensorLike) -> Tensor:
        return elementwise(ops.Or(), self, other)

    def __invert__(self) -> Tensor:
        return self.apply(ops.Not())

    def __lt__(self, other: TensorLike) -> Tensor:
        return elementwise(ops.Less(), self, other)

    def __le__(self, other: TensorLike) -> Tensor:
        return elementwise(ops.LessEqual(), self, other)

    def __gt__(self, other: TensorLike) -> Tensor:
        return elementwise(ops.Less(), other, self)

    def __ge__(self, other: TensorLike) -> Tensor:
        return elementwise(ops.LessEqual(), other, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __matmul__(self, other: Tensor) -> Tensor:
        """NumPy's `matmul`."""
        require(min(self.rank, other.rank) > 0, f"cannot multiply {self} by {other} as matrices")
        if self.rank == 1:
            return (self.unsqueeze(0) @ other).squeeze(-2 if other.rank > 1 else -1)
        if other.rank == 1:
            return (self @ other.unsqueeze(1)).squeeze(-1)
        a, b = self, other
        if isinstance(a.value.op, ops.Softmax):  # A view between the two would split attention.
            b = b.resized(-2, a.shape[-1])
        a, b = aligned(agree([(a, -1), (b, -2)]), skip=2)
        return a.apply(ops.Linear(), b)

    def __bool__(self) -> bool:
        raise TypeError("a Tensor has no value until the program runs; use where")

    def equals(self, other: TensorLike) -> Tensor:
        return elementwise(ops.Equal(), self, other)

    def is_nan(self) -> Tensor:
        return ~self.equals(self)

    def apply(self, op: Op, *others: Tensor) -> Tensor:
        return Tensor(self.g, self.g(op, self.value, *(other.value for other in others)))

    @property
    def size(self) -> Dim:
        return self.type.size

    @property
    def is_float(self) -> bool:
        return self.dtype in FLOATS

    @property
    def known(self) -> Array | None:
        """The elements, if they are constants or sizes."""
        return self.g.elements(self.value)

    def like(self, number: TensorLike) -> Tensor:
        """A number or a size as a scalar of this tensor's type."""
        if isinstance(number, Tensor):
            return number
        if isinstance(number, dims.Expr):
            return from_sizes(self.g, [number]).reshape(()).cast(self.dtype)
        return Tensor(self.g, self.g.scalar(number, self.dtype))

    def axis(self, axis: int) -> int:
        require(-self.rank <= axis < self.rank, f"{self} has no axis {axis}")
        return axis % self.rank

    def axes(self, axes: Iterable[int]) -> tuple[int, ...]:
        found = tuple(map(self.axis, axes))
        require(len(set(found)) == len(found), f"the axes {list(found)} repeat")
        return found

    def cast(self, dtype: DType) -> Tensor:
        return self if dtype == self.dtype else self.apply(ops.Cast(dtype))

    def widen(self) -> Tensor:
        """16-bit floats as f32, so that a composition rounds only once."""
        return self.cast(working_dtype(self.dtype))

    def reshape(self, shape: Sequence[Dim]) -> Tensor:
        return Tensor(self.g, self.g.reshape(self.value, shape))

    def flatten(self, start: int = 0, stop: int | None = None) -> Tensor:
        """Merges the axes from `start` up to `stop`."""
        stop = self.rank if stop is None else stop
        merged = dims.product(self.shape[start:stop])
        return self.reshape((*self.shape[:start], merged, *self.shape[stop:]))

    def unflatten(self, axis: int, sizes: Sequence[Dim]) -> Tensor:
        axis = self.axis(axis)
        return self.reshape((*self.shape[:axis], *sizes, *self.shape[axis + 1 :]))

    def unsqueeze(self, *axes: int) -> Tensor:
        """`axes` are those of the result."""
        rank = self.rank + len(axes)
        added = {axis % rank for axis in axes if -rank <= axis < rank}
        require(len(added) == len(axes), f"cannot add the axes {list(axes)} to {self}")
        kept = iter(self.shape)
        return self.reshape([1 if axis in added else next(kept) for axis in range(rank)])

    def squeeze(self, *axes: int) -> Tensor:
        dropped = self.axes(axes)
        for axis in dropped:
            complaint = "axis {} of {} is not of size 1", axis, self.type
            require_equal(self.g, self.shape[axis], 1, *complaint)
        return self.reshape([size for axis, size in enumerate(self.shape) if axis not in dropped])

    def along(self, axis: int, rank: int) -> Tensor:
        """This vector or scalar, shaped to broadcast along one axis of a tensor of `rank`."""
        return self.reshape((self.size, *[1] * (rank - 1 - axis % rank)))

    def transpose(self, *perm: int) -> Tensor:
        return Tensor(self.g, self.g.transpose(self.value, perm))

    def moveaxis(self, source: int, destination: int) -> Tensor:
        perm = [axis for axis in range(self.rank) if axis != self.axis(source)]
        perm.insert(self.axis(destination), self.axis(source))
        return self.transpose(*perm)

    @property
    def T(self) -> Tensor:
        """The last two axes swapped."""
        return self.moveaxis(-1, -2)

    def broadcast(self, shape: Sequence[Dim]) -> Tensor:
        require(self.rank <= len(shape), f"cannot broadcast {self} to {list(shape)}")
        x = self
        for axis in range(-self.rank, 0):
            if x.shape[axis] != 1:
                x = x.stretched(axis, shape[axis], "cannot broadcast {} to {}", self.type, shape)
        return Tensor(self.g, self.g.broadcast(x.value, shape))

    def stretched(self, axis: int, size: Dim, template: str, *items: object) -> Tensor:
        """This tensor with one axis broadcast to `size`. The other arguments are the complaint."""
        own = self.shape[axis]
        if self.g.strict_sizes or not may_stretch(own, size, self.g.bounds):
            require_equal(self.g, own, size, template, *items)
            return self._relabelled(axis, size)
        op = ops.Stretch(self.axis(axis), size)
        self.g.require(op.fit(own), template, *items)
        return self.apply(op)

    def resized(self, axis: int, size: Dim) -> Tensor:
        """The same tensor, with another expression for one of its sizes."""
        complaint = "axis {} of {} must have the size {}", self.axis(axis), self.type, size
        require_equal(self.g, self.shape[axis], size, *complaint)
        return self._relabelled(axis, size)

    def _relabelled(self, axis: int, size: Dim) -> Tensor:
        """`resized`, once it is checked."""
        if self.shape[axis] == size:
            return self
        if isinstance(self.value.op, ops.Reshape) and isinstance(size, int):
            # A reshape's -1 may have become a quotient of sizes, by which every index would divide.
            shape = list(self.shape)
            shape[axis] = size
            return self.reshape(shape)
        return self.slice(axis, 0, size)

    def slice(self, axis: int, start: Dim, size: Dim, step: int = 1) -> Tensor:
        return Tensor(self.g, self.g.slice(self.value, self.axis(axis), start, size, step))

    def at(self, axis: int, index: Dim) -> Tensor:
        return self.slice(axis, index, 1).squeeze(axis)

    def flip(self, axis: int) -> Tensor:
        size = self.shape[self.axis(axis)]
        return self.slice(axis, size - 1, size, -1)

    def split(self, axis: int, count: int) -> list[Tensor]:
        """Equal parts."""
        size = self.shape[self.axis(axis)] // count
        whole = self.resized(axis, size * count)
        return [whole.slice(axis, part * size, size) for part in range(count)]

    def pad(self, low: Sequence[Dim], high: Sequence[Dim], fill: TensorLike = 0) -> Tensor:
        """Pads the last axes. A negative amount cuts."""
        untouched = [0] * (self.rank - len(low))
        low, high = [*untouched, *low], [*untouched, *high]
        before, after = (tuple(dims.maximum(pad, 0) for pad in side) for side in (low, high))
        x = self.apply(ops.Pad(before, after), self.like(fill)) if any(before + after) else self
        for axis, size in enumerate(self.shape):
            x = x.slice(axis, before[axis] - low[axis], low[axis] + size + high[axis])
        return x

    def take(self, indices: Tensor, axis: int = 0) -> Tensor:
        return self.apply(ops.Gather(self.axis(axis)), indices)

    def reduce(self, combine: Combine, axes: Iterable[int], keepdims: bool = False) -> Tensor:
        ascending = tuple(sorted(self.axes(axes)))
        result = self.apply(ops.Reduce(combine, ascending)) if ascending else self
        return result.unsqueeze(*ascending) if keepdims else result

    def sum(self, *axes: int, keepdims: bool = False) -> Tensor:
        return self.reduce("sum", axes, keepdims)

    def max(self, *axes: int, keepdims: bool = False) -> Tensor:
        return self.reduce("max", axes, keepdims)

    def min(self, *axes: int, keepdims: bool = False) -> Tensor:
        return self.reduce("min", axes, keepdims)

    def mean(self, *axes: int, keepdims: bool = False) -> Tensor:
        count = dims.product(self.shape[axis] for axis in self.axes(axes))
        return self.sum(*axes, keepdims=keepdims) / count

    def scan(self, combine: Combine, axis: int) -> Tensor:
        return self.apply(ops.Scan(combine, self.rank - 1 - self.axis(axis)))

    def on_axis(self, op: Op, axis: int) -> Tensor:
        """Applies an op that works along the last axis to another."""
        return self.moveaxis(axis, -1).apply(op).moveaxis(-1, axis)

    def positions(self, axis: int) -> Tensor:
        """Each element's index along `axis`, shaped to broadcast against this tensor."""
        return iota(self.g, self.shape[self.axis(axis)]).along(axis, self.rank)

    def as_size(self, limit: Dim = -1) -> Dim:
        """This one integer, which must not be negative, as a size."""
        known = self.known
        if known is None:
            return self.g.bind(self.reshape(()).cast(I64).value, limit)
        (size,) = as_dims(known)
        return size


def constant(g: AnyBuilder, elements: object, dtype: DType = I64) -> Tensor:
    return Tensor(g, g.constant(np.array(elements, dtype)))


def from_sizes(g: AnyBuilder, sizes: Sequence[Dim]) -> Tensor:
    return Tensor(g, g.known(np.array(sizes, object)))


def iota(g: AnyBuilder, size: Dim) -> Tensor:
    return Tensor(g, g(ops.Iota(size)))


def elementwise(op: Op, *operands: TensorLike) -> Tensor:
    """A number takes the element type of the last tensor among the operands."""
    model = [operand for operand in operands if isinstance(operand, Tensor)][-1]
    first, *rest = aligned([model.like(operand) for operand in operands])
    return first.apply(op, *rest)


def where(condition: Tensor, a: TensorLike, b: TensorLike) -> Tensor:
    return elementwise(ops.Select(), condition, a, b)


def maximum(a: Tensor, b: TensorLike) -> Tensor:
    return elementwise(ops.Max(), a, b)


def minimum(a: Tensor, b: TensorLike) -> Tensor:
    return elementwise(ops.Min(), a, b)


def clip(x: Tensor, low: TensorLike, high: TensorLike) -> Tensor:
    return minimum(maximum(x, low), high)


def total(terms: Iterable[Tensor]) -> Tensor:
    return functools.reduce(Tensor.__add__, terms)


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    require(len({x.rank for x in parts}) == 1, f"cannot join {' and '.join(map(str, parts))}")
    g, axis = parts[0].g, parts[0].axis(axis)
    parts = [x for x in parts if x.shape[axis] != 0] or parts[:1]
    for other in set(range(parts[0].rank)) - {axis}:
        parts = agree([(x, other) for x in parts])
    return Tensor(g, g.concat([x.value for x in parts], axis))


def stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    return concat([x.unsqueeze(axis) for x in parts], axis)


def require_equal(g: AnyBuilder, a: Dim, b: Dim, template: str, *items: object) -> None:
    require(a == b or not g.strict_sizes, Complaint(template, *items))
    g.require(a - b, template, *items)
    g.require(b - a, template, *items)


def agree(axes: Sequence[tuple[Tensor, int]]) -> list[Tensor]:
    """The tensors, with one expression for the size of the axis given with each."""
    if len({x.shape[axis] for x, axis in axes}) <= 1:
        return [x for x, _ in axes]
    model, model_axis = min(axes, key=lambda pair: _preference(*pair))
    size = model.shape[model_axis]
    for x, axis in axes:
        require_equal(x.g, x.shape[axis], size, _MISMATCH, model.type, x.type)
    return [x._relabelled(axis, size) for x, axis in axes]


def aligned(tensors: Sequence[Tensor], skip: int = 0) -> list[Tensor]:
    """The tensors, ready to broadcast on all axes but the last `skip`."""
    result = list(tensors)
    for axis in range(-max(x.rank for x in tensors), -skip):
        having = [i for i, x in enumerate(tensors) if x.rank >= -axis and x.shape[axis] != 1]
        having.sort(key=lambda i: _preference(tensors[i], axis))
        sizes = list(dict.fromkeys(tensors[i].shape[axis] for i in having))
        if len(sizes) > 1:
            size = broadcast_size(tensors[0].g, sizes)
            for i in having:
                other = next(
                    tensors[j] for j in having if tensors[j].shape[axis] != tensors[i].shape[axis]
                )
                result[i] = result[i].stretched(axis, size, _MISMATCH, other.type, tensors[i].type)
    return result


def broadcast_size(g: AnyBuilder, sizes: Sequence[Dim]) -> Dim:
    """What the sizes broadcast to: the first that cannot be stretched, if there is one."""
    bounds = g.bounds
    for size in sizes:
        if not any(may_stretch(size, other, bounds) for other in sizes):
            return size
    return functools.reduce(dims.broadcast, sizes)


def _preference(x: Tensor, axis: int) -> tuple[int, int]:
    """The plainest size comes first, and then that of the largest tensor, which so stays untouched."""
    size = x.shape[axis]
    intricacy = 0 if isinstance(size, int) else 1 + str(size).count("(")
    return intricacy, -sum(other != 1 for other in x.shape)
