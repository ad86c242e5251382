"""ONNX's ways to say where a window goes, as the explicit padding that the dialect takes."""

from dataclasses import replace
from typing import Literal

from hexir.dialect import dims
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.op import require
from hexir.frontend.tensorlib.windows import PerAxis, Window

AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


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
