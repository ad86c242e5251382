"""ONNX's ways to say where a window goes, as the explicit padding that the dialect takes."""

from dataclasses import dataclass, replace
from typing import Literal

from hexir.dialect import dims, ops
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.op import require
from hexir.frontend.tensorlib.tensor import Tensor, TensorLike, iota

AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]
PerAxis = tuple[int, ...]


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

    def conv(self, x: Tensor, filter: Tensor, groups: int) -> Tensor:
        op = ops.Conv(
            groups, strides=self.strides, dilations=self.dilations, low=self.low, high=self.high
        )
        return x.resized(1, filter.shape[1] * groups).apply(op, filter)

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


def place_window(
    space: Shape,
    taps: Shape,
    strides: PerAxis,
    dilations: PerAxis,
    pads: PerAxis,
    auto_pad: AutoPad = "NOTSET",
) -> Window:
    rank = len(space)
    require(auto_pad == "NOTSET" or not any(pads), "it has both 'auto_pad' and 'pads'")
    pads = pads or (0,) * (2 * rank)
    window = Window(
        taps, strides or (1,) * rank, dilations or (1,) * rank, pads[:rank], pads[rank:]
    )
    lengths = set(map(len, vars(window).values()))
    require(lengths == {rank}, f"its window, strides, dilations and pads must have {rank} axes")
    require(min(window.strides + window.dilations, default=0) > 0, "needs positive steps")
    if auto_pad in ("NOTSET", "VALID"):
        return window
    axes = zip(space, window.strides, window.reach, strict=True)
    totals = [(dims.ceildiv(n, step) - 1) * step + reach - n for n, step, reach in axes]
    return share_padding(window, [dims.maximum(total, 0) for total in totals], auto_pad)


def share_padding(window: Window, totals: list[Dim], auto_pad: AutoPad) -> Window:
    """Only SAME_UPPER puts the odd element at the end."""
    half = tuple(total // 2 for total in totals)
    rest = tuple(total - total // 2 for total in totals)
    low, high = (half, rest) if auto_pad == "SAME_UPPER" else (rest, half)
    return replace(window, low=low, high=high)


def rounded_up(window: Window, space: Shape) -> Window:
    """`ceil_mode`: one more place if elements are left over, unless it would begin in padding."""
    high = []
    axes = zip(window.low, space, window.high, window.reach, window.strides, strict=True)
    for low, size, end, reach, step in axes:
        last = dims.ceildiv(low + size + end - reach, step)
        last = dims.minimum(last, (low + size - 1) // step)
        high.append(dims.maximum(last * step + reach - low - size, 0))
    return replace(window, high=tuple(high))
