"""Fourier transforms, as products with tables of sines and cosines.

A signal is [..., length, parts]: one part if it is real, and two if it is complex.
"""

from __future__ import annotations

import math

from hexir.dialect import dims, ops
from hexir.dialect.dims import Dim
from hexir.dialect.types import F64
from hexir.frontend.tensorlib.tensor import Tensor, constant, iota, stack, where

# A product with a table of this length takes about as long as a further step would.
_LONGEST_DIRECT = 64


def transform(x: Tensor, axis: int, length: Dim, *, inverse: bool, onesided: bool) -> Tensor:
    """Along an axis that is cut or padded to `length`, and not divided by it.

    If `onesided`, the signal is real and its spectrum has only the first half of the bins.
    """
    to_real, half = inverse and onesided, length // 2 + 1
    given = dims.minimum(x.shape[axis], half if to_real else length)
    signal = x.slice(axis, 0, given).moveaxis(axis, -2)
    if to_real:
        # Each bin also stands for its mirror image, unless that is the bin itself.
        signal *= where((2 * signal.positions(-2) % length).equals(0), signal.like(1), 2)
    signal = signal.pad([0, 0], [length - given, 0]).resized(-2, length)
    result = fourier(signal, half if onesided and not inverse else length, inverse=inverse)
    return (result.slice(-1, 0, 1) if to_real else result).moveaxis(-2, axis)


def fourier(x: Tensor, bins: Dim, *, inverse: bool = False) -> Tensor:
    """The first `bins` of the transform, not divided by the length.

    Cooley and Tukey's way: a signal of rows * columns is transformed down its columns, turned by
    the twiddle factors, and transformed along its rows.
    """
    length = x.shape[-2]
    rows = _factor(length)
    if rows == 1:
        return _direct(x, bins, inverse)
    columns = length // rows
    grid = x.unflatten(-2, (rows, columns)).moveaxis(-3, -2)
    first = fourier(grid, rows, inverse=inverse)
    cos, sin = (
        part.cast(x.dtype).unsqueeze(2) for part in _turns(x, columns, rows, length, inverse)
    )
    turned = first * cos + first.flip(-1) * (sin * constant(x.g, [-1, 1], x.dtype))
    second = fourier(turned.moveaxis(-3, -2), -(-bins // rows), inverse=inverse)
    return second.moveaxis(-3, -2).flatten(x.rank - 2, x.rank).slice(-2, 0, bins)


def _factor(length: Dim) -> int:
    if not isinstance(length, int) or length <= _LONGEST_DIRECT:
        return 1
    return next(n for n in range(math.isqrt(length), 0, -1) if length % n == 0)


def _direct(x: Tensor, bins: Dim, inverse: bool) -> Tensor:
    length, parts = x.shape[-2:]
    cos, sin = _turns(x, length, bins, length, inverse)
    # [source, its real or imaginary part, result, its part]
    table = stack([stack([cos, sin], -1), stack([-sin, cos], -1)], 1).slice(1, 0, parts)
    # A long sum gathers more error than a fast transform does.
    dtype = x.dtype if isinstance(length, int) and length <= _LONGEST_DIRECT else F64
    result = x.cast(dtype).flatten(x.rank - 2) @ table.cast(dtype).flatten(2).flatten(0, 2)
    return result.cast(x.dtype).unflatten(-1, (bins, 2))


def _turns(x: Tensor, rows: Dim, columns: Dim, length: Dim, inverse: bool) -> list[Tensor]:
    """In f64, the cosine and sine of row * column / length of a turn."""
    steps = (iota(x.g, rows).unsqueeze(1) * iota(x.g, columns) % length).cast(F64)
    angle = steps / length * (2 * math.pi if inverse else -2 * math.pi)
    return [angle.apply(ops.Cos()), angle.apply(ops.Sin())]
