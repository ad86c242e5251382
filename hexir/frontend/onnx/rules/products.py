"""Matrix products and convolutions."""

from hexir.dialect import dims
from hexir.dialect.dims import Shape
from hexir.dialect.op import require
from hexir.dialect.types import F64
from hexir.frontend.onnx.arguments import Sizes
from hexir.frontend.onnx.registry import onnx_rule
from hexir.frontend.onnx.windows import AutoPad, place_window, share_padding
from hexir.frontend.tensorlib.determinant import determinant
from hexir.frontend.tensorlib.einsum import einsum
from hexir.frontend.tensorlib.indexing import put_rows
from hexir.frontend.tensorlib.tensor import Tensor, iota
from hexir.frontend.tensorlib.windows import PerAxis, conv_transpose, with_bias


@onnx_rule("MatMul", part_of="hexir.linear")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@onnx_rule("Gemm", part_of="hexir.linear")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    product = (a.T if transA and a.rank > 1 else a) @ (b.T if transB else b)
    fractional = not a.is_float and (alpha % 1 or beta % 1)
    working = F64 if fractional else product.dtype

    def scaled(x: Tensor, factor: float) -> Tensor:
        return x.cast(working) if factor == 1 else x.cast(working) * factor

    result = scaled(product, alpha)
    return (result if c is None or beta == 0 else result + scaled(c, beta)).cast(a.dtype)


@onnx_rule("Det")
def det(x: Tensor) -> Tensor:
    return determinant(x)


@onnx_rule("Einsum", part_of="hexir.linear")
def einsum_(*operands: Tensor, equation: str) -> Tensor:
    return einsum(equation, *operands)


def filter_taps(filter: Tensor, kernel_shape: PerAxis) -> Shape:
    fits = kernel_shape in ((), filter.shape[2:]) or not filter.type.is_static
    require(fits, f"kernel_shape={list(kernel_shape)} is not that of the filter {filter}")
    return filter.shape[2:]


@onnx_rule("Conv", part_of="hexir.conv")
def conv(
    x: Tensor,
    filter: Tensor,
    bias: Tensor | None = None,
    *,
    kernel_shape: PerAxis = (),
    strides: PerAxis = (),
    dilations: PerAxis = (),
    pads: PerAxis = (),
    auto_pad: AutoPad = "NOTSET",
    group: int = 1,
) -> Tensor:
    taps = filter_taps(filter, kernel_shape)
    window = place_window(x.shape[2:], taps, strides, dilations, pads, auto_pad)
    return with_bias(window.conv(x, filter, group), bias)


@onnx_rule("ConvTranspose", part_of="hexir.conv")
def conv_transpose_(
    x: Tensor,
    filter: Tensor,
    bias: Tensor | None = None,
    *,
    kernel_shape: PerAxis = (),
    strides: PerAxis = (),
    dilations: PerAxis = (),
    pads: PerAxis = (),
    auto_pad: AutoPad = "NOTSET",
    group: int = 1,
    output_padding: PerAxis = (),
    output_shape: PerAxis = (),
) -> Tensor:
    space = x.shape[2:]
    window = place_window(space, filter_taps(filter, kernel_shape), strides, dilations, pads)
    axes = zip(space, window.strides, window.reach, output_padding or [0] * len(space), strict=True)
    full = [(size - 1) * step + reach + extra for size, step, reach, extra in axes]
    if output_shape or auto_pad.startswith("SAME"):
        same = [size * step for size, step in zip(space, window.strides, strict=True)]
        wanted = list(output_shape[-len(space) :] or same)
        cuts = [dims.maximum(a - b, 0) for a, b in zip(full, wanted, strict=True)]
        window = share_padding(window, cuts, auto_pad)
    else:
        wanted = [n - a - b for n, a, b in zip(full, window.low, window.high, strict=True)]
    return with_bias(conv_transpose(x, filter, window, group, tuple(wanted)), bias)


@onnx_rule("Col2Im")
def col_to_image(
    x: Tensor,
    image_shape: Sizes,
    block_shape: Sizes,
    *,
    strides: PerAxis = (),
    dilations: PerAxis = (),
    pads: PerAxis = (),
) -> Tensor:
    window = place_window(image_shape, block_shape, strides, dilations, pads)
    pixels, taps = dims.product(image_shape), dims.product(block_shape)
    # What falls on the padding lands in one spare pixel at the end.
    targets = window.patches(iota(x.g, pixels).reshape(image_shape), pixels)
    targets = targets.transpose(*range(1, targets.rank, 2), *range(0, targets.rank, 2)).flatten()
    batch, channels = x.shape[0], x.shape[1] // taps
    columns = x.reshape((batch * channels, targets.size)).T
    image = put_rows(x.like(0).broadcast((pixels + 1, batch * channels)), targets, columns, "sum")
    return image.slice(0, 0, pixels).T.reshape((batch, channels, *image_shape))
