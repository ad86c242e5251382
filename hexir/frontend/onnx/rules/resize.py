"""Resizing, one axis at a time: each result is a weighted sum of a few gathered neighbours.

Coordinates are ratios of integers. A GPU's float division is inexact, and some GPUs have no f64.
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from hexir.dialect import ops
from hexir.dialect.dims import Dim
from hexir.dialect.op import require
from hexir.dialect.types import F32, I64
from hexir.frontend.onnx.arguments import Sizes
from hexir.frontend.onnx.registry import onnx_rule
from hexir.frontend.tensorlib.interpolation import neighbour_weights
from hexir.frontend.tensorlib.tensor import (
    Tensor,
    clip,
    constant,
    iota,
    maximum,
    stack,
    total,
    where,
)

Mode = Literal["nearest", "linear", "cubic"]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Transformation = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]


_DENOMINATORS = [*range(1, 257), *(2**bits for bits in range(9, 41))]
_F32_EPSILON = 2.0**-23


@dataclass(frozen=True)
class _Sources:
    """Where each result lies among the elements of the input: at `whole + part / unit`."""

    whole: Tensor
    part: Tensor
    unit: Tensor

    def nearest(self, rounding: Rounding) -> Tensor:
        match rounding:
            case "floor":
                return self.whole
            case "ceil":
                is_next = self.part > 0
            case "round_prefer_floor":
                is_next = 2 * self.part > self.unit
            case "round_prefer_ceil":
                is_next = 2 * self.part >= self.unit
        return where(is_next, self.whole + 1, self.whole)


@dataclass(frozen=True)
class _Scaling:
    """One axis, from `before` elements to `after`. The scale is over / under, two integers."""

    before: Dim
    after: Dim
    over: Tensor
    under: Tensor

    @property
    def is_identity(self) -> bool:
        over, under = self.over.known, self.under.known
        return self.before == self.after and over is not None and bool(over == under)

    def sources(self, transformation: Transformation, crop: Tensor | None) -> _Sources:
        numerator, denominator = self._ratio(transformation, crop)
        part = numerator % denominator
        return _Sources((numerator - part) / denominator, part, denominator)

    def _ratio(self, transformation: Transformation, crop: Tensor | None) -> tuple[Tensor, Tensor]:
        index, over, under = iota(self.over.g, self.after), self.over, self.under
        last, after = index.like(self.before - 1), index.like(self.after)
        steps, centre = maximum(after - 1, 1), (2 * index + 1) * under
        if crop is not None:
            edges, unit = _as_fractions(crop)
            start, end = edges.at(0, 0), edges.at(0, 1)
            spread = 2 * (start * steps + index * (end - start))
            return where(after > 1, spread, start + end) * last, 2 * unit * steps
        match transformation:
            case "asymmetric":
                return index * under, over
            case "align_corners":
                return index * last, steps
            case "tf_half_pixel_for_nn":
                return centre, 2 * over
            case "pytorch_half_pixel":
                return where(after > 1, centre - over, 0), 2 * over
            case "half_pixel_symmetric":
                return centre + last * over - after * under, 2 * over
        return centre - over, 2 * over


@onnx_rule("Resize", since=11)
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Sizes = (),
    *,
    axes: tuple[int, ...] = (),
    mode: Mode = "nearest",
    nearest_mode: Rounding = "round_prefer_floor",
    coordinate_transformation_mode: Transformation = "half_pixel",
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    antialias: int = 0,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
) -> Tensor:
    axes = x.axes(axes or range(x.rank))
    before = [x.shape[axis] for axis in axes]
    scales = None if scales is None or scales.size == 0 else scales
    require(bool(sizes) == (scales is None), "it needs either scales or sizes")
    if scales is None:
        scalings = _from_sizes(x, before, list(sizes), keep_aspect_ratio_policy)
    else:
        scalings = list(map(_from_scale, before, scales.resized(0, len(axes)).split(0, len(axes))))
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    result = x if mode == "nearest" or x.is_float else x.cast(F32)
    outside = []
    for i, (axis, scaling) in enumerate(zip(axes, scalings, strict=True)):
        crop = None
        if crops and roi is not None:
            crop = stack([roi.at(0, i), roi.at(0, len(axes) + i)], 0)
        elif scaling.is_identity:
            continue
        sources, last = scaling.sources(coordinate_transformation_mode, crop), scaling.before - 1
        outside.append(((sources.whole < 0) | (sources.nearest("ceil") > last)).along(axis, x.rank))
        if mode == "nearest":
            result = result.take(clip(sources.nearest(nearest_mode), 0, last), axis)
        else:
            over, under = (scaling.over, scaling.under) if antialias else [constant(x.g, 1)] * 2
            cubic = cubic_coeff_a if mode == "cubic" else None
            result = _interpolate(result, axis, sources, over, under, cubic, bool(exclude_outside))
    for mask in outside if crops else ():
        result = where(mask, extrapolation_value, result)
    rounds = result.is_float and not x.is_float
    return (result.apply(ops.Round()) if rounds else result).cast(x.dtype)


@onnx_rule("Resize", since=10)
@onnx_rule("Upsample", since=9)
def resize_from_corner(
    x: Tensor, scales: Tensor, *, mode: Literal["nearest", "linear"] = "nearest"
) -> Tensor:
    return resize(
        x,
        None,
        scales,
        mode=mode,
        nearest_mode="floor",
        coordinate_transformation_mode="asymmetric",
    )


@onnx_rule("Upsample")
def upsample(
    x: Tensor, *, scales: tuple[float, ...], mode: Literal["nearest", "linear"] = "nearest"
) -> Tensor:
    return resize_from_corner(x, constant(x.g, scales, F32), mode=mode)


def _from_scale(before: Dim, scale: Tensor) -> _Scaling:
    scale = scale.reshape(())
    known = scale.known
    require(known is None or 0 < known < float("inf"), "a scale is not positive")
    if known is not None and (ratio := Fraction(float(known))).denominator <= 256:
        after = before * ratio.numerator // ratio.denominator
    else:
        after = (scale * before).cast(I64).as_size()
    return _Scaling(before, after, *_as_fractions(scale))


def _as_fractions(x: Tensor) -> tuple[Tensor, Tensor]:
    """Numerators, and the least denominator with which they are within f32's rounding of `x`.

    So 0.33333334 is a third, and such a scale keeps every third pixel, as it does in f32 arithmetic.
    """
    x, candidates = x.cast(F32), constant(x.g, _DENOMINATORS)
    scaled = x.reshape((x.size, 1)) * candidates.cast(F32)
    error = abs(scaled - scaled.apply(ops.Round())).max(0)
    fits = error <= abs(scaled).max(0) * _F32_EPSILON
    denominator = where(fits, candidates, _DENOMINATORS[-1]).min(0)
    return (x * denominator.cast(F32)).apply(ops.Round()).cast(I64), denominator


def _from_sizes(x: Tensor, before: list[Dim], after: list[Dim], policy: str) -> list[_Scaling]:
    one = constant(x.g, 1)
    # An empty axis would be a division by zero.
    scalings = [
        _Scaling(a, b, maximum(one.like(b), 1), maximum(one.like(a), 1))
        for a, b in zip(before, after, strict=True)
    ]
    if policy == "stretch":
        return scalings
    over, under = scalings[0].over, scalings[0].under
    for other in scalings[1:]:
        ours, theirs = over * other.under, other.over * under
        wins = theirs < ours if policy == "not_larger" else theirs > ours
        over, under = where(wins, other.over, over), where(wins, other.under, under)
    return [
        _Scaling(n, ((2 * over * n + under) / (2 * under)).as_size(), over, under) for n in before
    ]


def _interpolate(
    x: Tensor,
    axis: int,
    sources: _Sources,
    over: Tensor,
    under: Tensor,
    cubic: float | None,
    exclude_outside: bool,
) -> Tensor:
    """To antialias, the filter is under / over times as wide, if that is more than 1."""
    last, under = x.shape[axis] - 1, maximum(under, over)
    radius = ((under * (1 if cubic is None else 2) + over - 1) / over).as_size()
    offsets = (iota(x.g, 2 * radius) - radius + 1).unsqueeze(1)
    places = sources.whole + offsets
    distance = offsets.cast(x.dtype) - sources.part.cast(x.dtype) / sources.unit.cast(x.dtype)
    weights = neighbour_weights(distance * (over.cast(x.dtype) / under.cast(x.dtype)), cubic)
    if exclude_outside:
        weights = where((places < 0) | (places > last), 0, weights)
    # A triangle's two weights add up to 1 as they are.
    if radius != 1 or exclude_outside:
        weights = weights / weights.sum(0)
    places = clip(places, 0, last)
    if isinstance(radius, int) and radius <= 2:
        # Written out, the sum fuses with its neighbours like any elementwise work.
        return total(
            x.take(places.at(0, tap), axis) * weights.at(0, tap).along(axis, x.rank)
            for tap in range(2 * radius)
        )
    weights = weights.reshape((*weights.shape, *[1] * (x.rank - 1 - axis)))
    return (x.take(places, axis) * weights).sum(axis)
