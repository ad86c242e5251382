"""Complex numbers, as far as Fourier transforms and rotations need them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hexir.dialect import dims, ops
from hexir.dialect.abstract_builder import AnyBuilder
from hexir.dialect.dims import Dim
from hexir.dialect.types import TensorType
from hexir.frontend.pytorch.registry import COMPLEX_RULES, Complex, aten, lift
from hexir.frontend.pytorch.rules import pointwise, shapes
from hexir.frontend.tensorlib.fourier import transform
from hexir.frontend.tensorlib.tensor import Tensor, elementwise, stack

rule = COMPLEX_RULES.add


def _lifted(g: AnyBuilder, x: Any, out: TensorType) -> Complex:
    parts = (x.real, x.imag) if isinstance(x, Complex | complex) else (x, 0)
    return Complex(*(lift(g, part, out.dtype) for part in parts))


def _spread(x: Complex, out: TensorType) -> Complex:
    return Complex(x.real.broadcast(out.shape), x.imag.broadcast(out.shape))


@rule(aten.view_as_real, aten.view_as_real_copy)
def as_real(x: Complex) -> Tensor:
    return stack([x.real, x.imag], -1)


@rule(aten.view_as_complex, aten.view_as_complex_copy)
def as_complex(x: Tensor) -> Complex:
    return Complex(x.at(-1, 0), x.at(-1, 1))


@rule(aten.complex)
def from_parts(real: Tensor, imag: Tensor, *, out: TensorType) -> Complex:
    return _spread(Complex(real, imag), out)


@rule(aten.polar)
def polar(length: Tensor, angle: Tensor) -> Complex:
    return Complex(length * angle.apply(ops.Cos()), length * angle.apply(ops.Sin()))


@rule(aten._to_copy)
def convert(x: Any, *, g: AnyBuilder, out: TensorType) -> Complex:
    return _spread(_lifted(g, x, out), out)


@rule(aten.constant_pad_nd)
def pad(x: Complex, amounts: Sequence[Dim], fill: complex = 0) -> Complex:
    return Complex(shapes.pad(x.real, amounts, fill.real), shapes.pad(x.imag, amounts, fill.imag))


rule(aten.abs)(lambda x: pointwise.hypot(x.real, x.imag))
rule(aten.angle)(lambda x: elementwise(ops.Atan2(), x.imag, x.real))
rule(aten.neg)(lambda x: Complex(-x.real, -x.imag))
rule(aten.exp)(lambda x: polar(x.real.apply(ops.Exp()), x.imag))
rule(aten._conj, aten._conj_physical)(lambda x: Complex(x.real, -x.imag))


@rule(aten.mul)
def mul(a: Any, b: Any, *, g: AnyBuilder, out: TensorType) -> Complex:
    a, b = _lifted(g, a, out), _lifted(g, b, out)
    return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


@rule(aten.div.Tensor, aten.div.Scalar)
def div(a: Any, b: Any, *, g: AnyBuilder, out: TensorType) -> Complex:
    """By way of the divisor's direction, since the square of its length might overflow."""
    b = _lifted(g, b, out)
    length = pointwise.hypot(b.real, b.imag)
    turned = mul(a, Complex(b.real / length, -b.imag / length), g=g, out=out)
    return Complex(turned.real / length, turned.imag / length)


@rule(aten.add)
def add(a: Any, b: Any, alpha: complex = 1, *, g: AnyBuilder, out: TensorType) -> Complex:
    a, b = _lifted(g, a, out), _lifted(g, b if alpha == 1 else mul(b, alpha, g=g, out=out), out)
    return _spread(Complex(a.real + b.real, a.imag + b.imag), out)


@rule(aten.sub)
def sub(a: Any, b: Any, alpha: complex = 1, *, g: AnyBuilder, out: TensorType) -> Complex:
    return add(a, b, -alpha, g=g, out=out)


def _normalised(x: Tensor, lengths: Sequence[Dim], mode: int) -> Tensor:
    """The mode is 0 to leave it, 1 to divide by the root of the length, and 2 by the length."""
    count = x.like(dims.product(lengths))
    return x / (count.apply(ops.Sqrt()) if mode == 1 else count) if mode else x


def _along(x: Tensor, axes: Sequence[int], inverse: bool) -> Tensor:
    for axis in axes:
        x = transform(x, axis, x.shape[axis], inverse=inverse, onesided=False)
    return x


@rule(aten._fft_c2c)
def complex_transform(x: Complex, axes: Sequence[int], mode: int, forward: bool) -> Complex:
    result = _along(as_real(x).widen(), axes, not forward)
    return as_complex(_normalised(result, [result.shape[axis] for axis in axes], mode))


@rule(aten._fft_r2c)
def real_transform(x: Tensor, axes: Sequence[int], mode: int, onesided: bool) -> Complex:
    *others, last = axes
    half = transform(x.widen().unsqueeze(-1), last, x.shape[last], inverse=False, onesided=onesided)
    result = _along(half, others, inverse=False)
    return as_complex(_normalised(result, [x.shape[axis] for axis in axes], mode))


@rule(aten._fft_c2r)
def transform_to_real(x: Complex, axes: Sequence[int], mode: int, length: Dim) -> Tensor:
    *others, last = axes
    half = _along(as_real(x).widen(), others, inverse=True)
    result = transform(half, last, length, inverse=True, onesided=True).squeeze(-1)
    return _normalised(result, [result.shape[axis] for axis in axes], mode)
