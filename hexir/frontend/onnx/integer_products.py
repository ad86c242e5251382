"""Products of quantised tensors, computed on their bytes.

The zero points are taken out afterwards: (a - p)(b - q) is ab - p sum(b) - q sum(a - p).
"""

from dataclasses import dataclass

from hexir.dialect import dims
from hexir.dialect.types import F32, I8, I32, U8
from hexir.frontend.onnx.windows import Window
from hexir.frontend.tensorlib.tensor import Tensor

# More terms than this, each of up to 255 * 255, could overflow an i32.
_MOST_TERMS = 1 << 15


@dataclass(frozen=True)
class Quantised:
    """(data - zero) * scale. The last two are scalars, or broadcast against the data."""

    data: Tensor
    scale: Tensor
    zero: Tensor | None

    def varies_only_along(self, *axes: int) -> bool:
        shape = self.scale.shape
        allowed = {axis - self.data.rank for axis in self.data.axes(axes)}
        return all(shape[axis] == 1 or axis in allowed for axis in range(-len(shape), 0))


class Dequantised(Tensor):
    """The result of DequantizeLinear, which remembers its bytes so that a product can use them."""

    def __init__(self, result: Tensor, source: Quantised) -> None:
        super().__init__(result.g, result.value)
        self.source = source

    def transpose(self, *perm: int) -> Tensor:
        def follow(x: Tensor) -> Tensor:
            return x.unsqueeze(*range(self.rank - x.rank)).transpose(*perm) if x.rank else x

        data, scale, zero = self.source.data, self.source.scale, self.source.zero
        source = Quantised(follow(data), follow(scale), None if zero is None else follow(zero))
        return Dequantised(super().transpose(*perm), source)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """On bytes where both operands come from them and their scales can be applied afterwards."""
    if min(a.rank, b.rank) >= 2 and (pair := _byte_sources(a, b, a.shape[-1])):
        left, right = pair
        if left.varies_only_along(-2) and right.varies_only_along(-1):
            product = integer_matmul(left.data, right.data, left.zero, right.zero)
            return rescale(product, left.scale, right.scale).cast(a.dtype)
    return a @ b


def conv(window: Window, x: Tensor, filter: Tensor, groups: int) -> Tensor:
    """As `matmul`, for a convolution."""
    if pair := _byte_sources(x, filter, dims.product(filter.shape[1:])):
        image, weights = pair
        if image.varies_only_along() and weights.varies_only_along(0):
            sums = integer_conv(window, image.data, weights.data, image.zero, weights.zero, groups)
            return rescale(sums, image.scale, per_channel(weights.scale, x)).cast(x.dtype)
    return window.conv(x, filter, groups)


def rescale(sums: Tensor, a_scale: Tensor, b_scale: Tensor) -> Tensor:
    return sums.cast(F32) * (a_scale.cast(F32) * b_scale.cast(F32))


def per_channel(x: Tensor, image: Tensor) -> Tensor:
    return x.reshape(()) if x.size == 1 else x.along(1, image.rank)


def integer_matmul(a: Tensor, b: Tensor, a_zero: Tensor | None, b_zero: Tensor | None) -> Tensor:
    """The zero points broadcast against their matrices: per row of `a`, per column of `b`."""
    if a.rank == 1:
        return integer_matmul(a.unsqueeze(0), b, a_zero, b_zero).squeeze(-2 if b.rank > 1 else -1)
    if b.rank == 1:
        return integer_matmul(a, b.unsqueeze(1), a_zero, b_zero).squeeze(-1)
    product = a @ b
    if (p := _offset(a_zero)) is not None:
        product = product - p * b.cast(I32).sum(-2, keepdims=True)
    if (q := _offset(b_zero)) is not None:
        row_sums = a.cast(I32).sum(-1, keepdims=True)
        product = product - q * (row_sums if p is None else row_sums - p * a.shape[-1])
    return product


def integer_conv(
    window: Window,
    x: Tensor,
    filter: Tensor,
    x_zero: Tensor | None,
    filter_zero: Tensor | None,
    groups: int,
) -> Tensor:
    """The image has one zero point, and the filter one, or one per output channel."""
    p, q = _offset(x_zero), _offset(filter_zero)
    if p is not None:
        p = p.reshape(())
        x, window = x.pad(window.low, window.high, p.cast(x.dtype)), window.unpadded()
    sums = window.conv(x, filter, groups)
    if p is not None:
        sums = sums - p * per_channel(filter.cast(I32).sum(*range(1, filter.rank)), x)
    if q is not None:
        seen = window.conv(x, filter.like(1).broadcast((groups, *filter.shape[1:])), groups)
        seen = seen if p is None else seen - p * dims.product(filter.shape[1:])
        grouped = sums.unflatten(1, (groups, filter.shape[0] // groups))
        sums = sums - per_channel(q, x) * seen.unsqueeze(2).broadcast(grouped.shape).flatten(1, 3)
    return sums


def _offset(zero: Tensor | None) -> Tensor | None:
    """A zero point as i32, unless it is known to be 0."""
    if zero is None or ((known := zero.known) is not None and not known.any()):
        return None
    return zero.cast(I32)


def _byte_sources(a: Tensor, b: Tensor, terms: dims.Dim) -> tuple[Quantised, Quantised] | None:
    if not isinstance(a, Dequantised) or not isinstance(b, Dequantised):
        return None
    in_bytes = {a.source.data.dtype, b.source.data.dtype} <= {I8, U8}
    return (a.source, b.source) if in_bytes and dims.at_most(terms, _MOST_TERMS) else None
