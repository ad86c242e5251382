"""Convolutions and pooling over images of [batch, channels, *space]."""

from dataclasses import dataclass, replace
from typing import Literal

from hexir.dialect import dims, ops
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.op import require
from hexir.frontend.tensorlib.tensor import Tensor, TensorLike, iota, where

PerAxis = tuple[int, ...]
Half = Literal["", "f16", "bf16"]


@dataclass(frozen=True)
class Window:
    """Each field has an entry per axis of space."""

    taps: Shape
    strides: PerAxis
    dilations: PerAxis
    low: Shape
    high: Shape

    @property
    def reach(self) -> list[Dim]:
        return [(n - 1) * gap + 1 for n, gap in zip(self.taps, self.dilations, strict=True)]

    @property
    def is_padded(self) -> bool:
        return any(self.low + self.high)

    def unpadded(self) -> "Window":
        return replace(self, low=(0,) * len(self.taps), high=(0,) * len(self.taps))

    def counts(self, space: Shape) -> list[Dim]:
        """How many places the window has."""
        axes = zip(self.low, space, self.high, self.reach, self.strides, strict=True)
        return [(low + size + high - reach) // step + 1 for low, size, high, reach, step in axes]

    def conv(self, x: Tensor, filter: Tensor, groups: int, half: Half = "") -> Tensor:
        op = ops.Conv(
            groups, strides=self.strides, dilations=self.dilations, low=self.low, high=self.high
        )
        return x.resized(1, filter.shape[1] * groups).apply(replace(op, half=half), filter)

    def pool(self, x: Tensor, combine: Literal["max", "sum"]) -> Tensor:
        taps = tuple(n for n in self.taps if isinstance(n, int))
        op = ops.Pool(
            combine,
            taps,
            strides=self.strides,
            dilations=self.dilations,
            low=self.low,
            high=self.high,
        )
        return x.apply(op)

    def patches(self, x: Tensor, fill: TensorLike) -> Tensor:
        """What the window sees: each axis of space becomes two, [place, tap]."""
        counts = self.counts(x.shape[-len(self.taps) :])
        first = x.rank - len(self.taps)
        x = x.pad(self.low, self.high, fill)
        for axis in reversed(range(len(self.taps))):
            starts = iota(x.g, counts[axis]).unsqueeze(1) * self.strides[axis]
            x = x.take(starts + iota(x.g, self.taps[axis]) * self.dilations[axis], first + axis)
        return x


def rounded_up(window: Window, space: Shape) -> Window:
    """`ceil_mode`: one more place if elements are left over, unless it would begin in padding."""
    high = []
    axes = zip(window.low, space, window.high, window.reach, window.strides, strict=True)
    for low, size, end, reach, step in axes:
        last = dims.ceildiv(low + size + end - reach, step)
        last = dims.minimum(last, (low + size - 1) // step)
        high.append(dims.maximum(last * step + reach - low - size, 0))
    return replace(window, high=tuple(high))


def with_bias(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else x + bias.along(1, x.rank)


def window_mean(x: Tensor, window: Window, asked: Window, counts_padding: bool) -> Tensor:
    """`window` may be `asked`, rounded up. What that adds to the padding never counts."""
    sums = window.pool(x, "sum")
    if not window.is_padded or (counts_padding and window == asked):
        return sums / dims.product(window.taps)
    ones = x.like(1).broadcast((1, 1, *x.shape[2:]))
    if counts_padding:
        counted = tuple(map(dims.minimum, asked.high, window.high))
        beyond = tuple(a - b for a, b in zip(window.high, counted, strict=True))
        require(
            not any(beyond) or max(window.dilations) == 1,
            "implementations disagree on count_include_pad with both dilations and ceil_mode",
        )
        ones, window = ones.pad(asked.low, counted, 1), replace(window.unpadded(), high=beyond)
    return sums / window.pool(ones, "sum")


def peak_places(x: Tensor, window: Window, peaks: Tensor, shape: Shape) -> Tensor:
    """The flat index of each window's first peak, within the last axes of x, which have `shape`."""
    size, tap_axes = dims.product(shape), range(3, 2 * x.rank - 2, 2)
    seen = window.patches(x, 0)
    places = window.patches(iota(x.g, size).reshape(shape), size)
    is_peak = seen.equals(peaks.unsqueeze(*tap_axes)) | seen.is_nan()
    return where(is_peak, places, size).min(*tap_axes)


def conv_transpose(x: Tensor, filter: Tensor, window: Window, groups: int, space: Shape) -> Tensor:
    """The window's low padding is cut off, and the rest is cut or padded to `space`."""
    spread = _spread(x, filter, window, groups)
    ends = [n + a - have for n, a, have in zip(space, window.low, spread.shape[2:], strict=True)]
    return spread.pad([-cut for cut in window.low], ends)


def _spread(x: Tensor, filter: Tensor, window: Window, groups: int) -> Tensor:
    """A transposed convolution, uncut: a plain one for each phase of the stride, interleaved."""
    rank = len(window.taps)
    for axis in reversed(range(rank)):
        step, gap, reach = window.strides[axis], window.dilations[axis], window.reach[axis]
        taps = dims.ceildiv(reach, step)
        row = (
            filter.moveaxis(2 + axis, -1).unsqueeze(-1).pad([0], [gap - 1]).flatten(filter.rank - 1)
        )
        row = row.pad([0], [taps * step - row.shape[-1]]).moveaxis(-1, 2 + axis)
        filter = row.unflatten(2 + axis, (taps, step)).flip(2 + axis)
    # [group, in, out, tap, phase, tap, phase...] to [group * phases * out, in, taps...]. With the
    # channels last, the phases of a pixel are then neighbouring pixels as they lie.
    grouped = filter.unflatten(0, (groups, filter.shape[0] // groups))
    phases = grouped.transpose(0, *range(4, grouped.rank, 2), 2, 1, *range(3, grouped.rank, 2))
    phases = phases.flatten(0, 2 + rank)
    overhang = tuple(taps - 1 for taps in phases.shape[2:])
    ones = (1,) * rank
    result = Window(phases.shape[2:], ones, ones, overhang, overhang).conv(x, phases, groups)
    result = result.unflatten(1, (groups, *window.strides, filter.shape[1]))
    pixels = (2 + i + k for i in range(rank) for k in (rank + 1, 0))
    interleaved = result.transpose(0, 1, 2 + rank, *pixels)
    space = (n * step for n, step in zip(result.shape[-rank:], window.strides, strict=True))
    return interleaved.reshape((x.shape[0], groups * filter.shape[1], *space))
