"""How a GPU holds tensors: results in buffers or textures, and weights resident or streamed.

A texel is four consecutive elements in row-major order, and texels fill the texture row by row.
So a reshape moves nothing, and a texture's width is all that a kernel must know of it.
"""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import func

BUFFER = "buffer"
TEXTURE = "texture2d"
CHANNELS = 4

RESIDENT = "resident"
STREAMED = "streamed"
MOST_KEPT_BYTES = 4096
"""A weight up to this size stays resident whatever its op says, as a norm's gains do."""

_WIDTHS = "hexir.texture_widths"


def texture_widths(kernel: func.FuncOp) -> list[int] | None:
    """For each input and then the output, 0 if it is a buffer; None if all are."""
    return list(kernel.attributes[_WIDTHS]) if _WIDTHS in kernel.attributes else None


def set_texture_widths(kernel: func.FuncOp, widths: Sequence[int]) -> None:
    if any(widths):
        kernel.attributes[_WIDTHS] = ir.DenseI64ArrayAttr.get(widths)
    elif _WIDTHS in kernel.attributes:
        del kernel.attributes[_WIDTHS]
