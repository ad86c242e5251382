"""Matrix products, and the ops that slide a window over an image."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hexir.dialect import dims
from hexir.dialect.complaints import Complaint
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.op import Conditions, Op, broadcast_shapes, op, require, require_dtype
from hexir.dialect.ops.elementwise import widened
from hexir.dialect.ops.movement import Pad, concrete
from hexir.dialect.ops.reductions import COMBINERS
from hexir.dialect.types import (
    F32,
    FLOATS,
    HALVES_BY_NAME,
    I8,
    I32,
    NUMBERS,
    U8,
    Array,
    DType,
    TensorType,
)


@dataclass(frozen=True, kw_only=True)
class Product(Op):
    """Sums of products. Bytes of either sign multiply into i32; other operands keep their type."""

    half: Literal["", "f16", "bf16"] = ""
    """If set, each operand is f32 or of this type, and the result is f32. A device may round both
    operands to this type for its tensor cores."""

    def result_dtype(self, a: TensorType, b: TensorType) -> DType:
        if self.half:
            for operand in (a, b):
                require_dtype(frozenset({F32, HALVES_BY_NAME[self.half]}), operand)
            return F32
        if {a.dtype, b.dtype} <= {I8, U8}:
            return I32
        require_dtype(NUMBERS, a, b)
        return a.dtype

    def widened(self, a: Array, b: Array) -> tuple[Array, Array, DType]:
        """The operands as the NumPy meaning multiplies them, and the result's type."""
        dtype = self.result_dtype(TensorType((), a.dtype), TensorType((), b.dtype))
        wide = np.float64 if dtype in FLOATS else dtype
        return a.astype(wide), b.astype(wide), dtype


@op("hexir.linear")
class Linear(Product):
    """[..., m, k] x [..., k, n] -> [..., m, n]. The leading axes broadcast."""

    reduced_range: bool = False
    """A promise that the right operand is bytes within [-64, 64], as quantisers can arrange."""

    def infer(self, lhs: TensorType, rhs: TensorType) -> TensorType:
        require(min(lhs.rank, rhs.rank) >= 2, f"needs two matrices, got {lhs} and {rhs}")
        dtype = self.result_dtype(lhs, rhs)
        require(lhs.shape[-1] == rhs.shape[-2], f"the inner sizes of {lhs} and {rhs} differ")
        batch = broadcast_shapes(lhs.shape[:-2], rhs.shape[:-2])
        return TensorType((*batch, lhs.shape[-2], rhs.shape[-1]), dtype)

    def reference(self, lhs: Array, rhs: Array) -> Array:
        a, b, dtype = self.widened(lhs, rhs)
        with np.errstate(all="ignore"):
            return np.asarray(a @ b, dtype)


@dataclass(frozen=True, kw_only=True)
class Windowed(Op):
    """Images are [batch, channels, *space], or [batch, *space, channels] if `channels_last`."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    low: Shape
    high: Shape
    channels_last: bool = False

    def split(self, shape: Shape) -> tuple[Dim, Dim, Shape]:
        """An image's batch, channels and space."""
        if self.channels_last:
            return shape[0], shape[-1], shape[1:-1]
        return shape[0], shape[1], shape[2:]

    def join(self, batch: Dim, channels: Dim, space: Shape) -> Shape:
        return (batch, *space, channels) if self.channels_last else (batch, channels, *space)

    def padding(self) -> Pad:
        return Pad(self.join(0, 0, self.low), self.join(0, 0, self.high))

    def positions(self, x: TensorType, window: Shape) -> Shape:
        """How many places the window has along each axis of space."""
        lengths = {
            len(part) for part in (window, self.strides, self.dilations, self.low, self.high)
        }
        require(
            lengths == {x.rank - 2}, f"needs a window, strides, dilations and pads that fit {x}"
        )
        require(min(self.strides + self.dilations, default=1) > 0, "needs positive steps")
        padded = map(sum, zip(self.low, self.split(x.shape)[2], self.high, strict=True))
        axes = zip(padded, window, self.strides, self.dilations, strict=True)
        return tuple(
            (size - (taps - 1) * gap - 1) // stride + 1 for size, taps, stride, gap in axes
        )

    def window_fits(self, x: TensorType, window: Shape, fewest: int) -> Conditions:
        """The window has at least `fewest` places along each axis that is not empty."""
        yield from self.padding().conditions(x, x)
        complaint = Complaint("{} is smaller than the window {}", x, window)
        for count, size in zip(self.positions(x, window), self.split(x.shape)[2], strict=True):
            yield count - dims.minimum(dims.maximum(size, 0), fewest), complaint

    def taps(self, x: Array, window: Shape, fill: float) -> Iterator[tuple[tuple[int, ...], Array]]:
        """For each place in the window, what it sees from every position, channels last."""
        counts = concrete(self.positions(TensorType(x.shape, x.dtype), window))
        padded = self.padding().reference(x, np.array(fill, x.dtype))
        image = padded if self.channels_last else np.moveaxis(padded, 1, -1)
        for tap in itertools.product(*map(range, concrete(window))):
            axes = zip(tap, self.dilations, self.strides, counts, strict=True)
            cuts = (slice(t * gap, t * gap + n * step, step) for t, gap, step, n in axes)
            yield tap, image[(slice(None), *cuts)]

    def from_channels_last(self, image: Array) -> Array:
        return image if self.channels_last else np.moveaxis(image, -1, 1)


@op("hexir.conv")
class Conv(Windowed, Product):
    """A convolution without bias, padded with zeros.

    The filter is [out, in / groups, *window], or [*window, in / groups, out] if `channels_last`.
    """

    groups: int = 1

    def split_filter(self, shape: Shape) -> tuple[Dim, Dim, Shape]:
        """A filter's output channels, input channels and window."""
        if self.channels_last:
            return shape[-1], shape[-2], shape[:-2]
        return shape[0], shape[1], shape[2:]

    def infer(self, x: TensorType, filter: TensorType) -> TensorType:
        require(x.rank == filter.rank >= 3, f"needs an image and a filter, got {x} and {filter}")
        batch, channels, _ = self.split(x.shape)
        outputs, inputs, window = self.split_filter(filter.shape)
        fits = self.groups > 0 and inputs * self.groups == channels and outputs % self.groups == 0
        require(fits, f"the channels of {x} and {filter} do not match in {self.groups} group(s)")
        shape = self.join(batch, outputs, self.positions(x, window))
        return TensorType(shape, self.result_dtype(x, filter))

    def conditions(self, x: TensorType, filter: TensorType) -> Conditions:
        return self.window_fits(x, self.split_filter(filter.shape)[2], fewest=1)

    def reference(self, x: Array, filter: Array) -> Array:
        window = self.split_filter(filter.shape)[2]
        image, weights, dtype = self.widened(x, filter)
        if not self.channels_last:
            weights = np.moveaxis(weights, (0, 1), (-1, -2))

        def mix(seen: Array, matrix: Array) -> Array:
            groups = zip(
                np.split(seen, self.groups, -1), np.split(matrix, self.groups, -1), strict=True
            )
            return np.concatenate([a @ b for a, b in groups], -1)

        total = sum(mix(seen, weights[tap]) for tap, seen in self.taps(image, window, 0))
        return self.from_channels_last(np.asarray(total, dtype))


@op("hexir.pool")
class Pool(Windowed):
    """Combines each window, channel by channel. The padding takes no part."""

    combine: Literal["max", "sum"]
    window: tuple[int, ...]

    def infer(self, x: TensorType) -> TensorType:
        require_dtype(NUMBERS, x)
        require(x.rank >= 3, f"needs an image, got {x}")
        require(min(self.window, default=0) > 0, "needs a window that is not empty")
        batch, channels, _ = self.split(x.shape)
        return x.with_shape(self.join(batch, channels, self.positions(x, self.window)))

    def conditions(self, x: TensorType) -> Conditions:
        return self.window_fits(x, self.window, fewest=0)

    def reference(self, x: Array) -> Array:
        combiner = COMBINERS[self.combine]
        seen = [part for _, part in self.taps(widened(x), self.window, combiner.identity(x.dtype))]
        return self.from_channels_last(combiner.ufunc.reduce(seen).astype(x.dtype))
