"""Resizing, one axis at a time: each result is a weighted sum of a few gathered neighbours."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from hexir.dialect import ops
from hexir.dialect.dims import Dim
from hexir.dialect.op import require
from hexir.dialect.types import F32, F64, I64
from hexir.frontend.compose.tensor import (
    Tensor,
    clip,
    constant,
    from_sizes,
    iota,
    maximum,
    total,
    where,
)
from hexir.frontend.onnx.arguments import Sizes
from hexir.frontend.onnx.registry import onnx_rule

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


@dataclass(frozen=True)
class _Stretch:
    """One axis, from `before` elements to `after`. The scale is over / under, in f64.

    Kept apart, the two give exact coordinates where rounding to the nearest has a tie.
    """

    before: Dim
    after: Dim
    over: Tensor
    under: Tensor

    @property
    def is_identity(self) -> bool:
        known = self.over.known, self.under.known
        is_one = self.over is self.under or (known[0] is not None and known[0] == known[1])
        return self.before == self.after and bool(is_one)

    def sources(self, transformation: Transformation, crop: tuple[Tensor, Tensor] | None) -> Tensor:
        """Where each result lies among the elements of the input."""
        index = iota(self.over.g, self.after).cast(F64)
        before, after = index.like(self.before), index.like(self.after)
        centre = (index + 0.5) * self.under / self.over
        if crop is not None:
            start, end = (edge * (before - 1) for edge in crop)
            return where(after > 1, start + index * (end - start) / (after - 1), (start + end) / 2)
        match transformation:
            case "asymmetric":
                return index * self.under / self.over
            case "align_corners":
                return where(after > 1, index * (before - 1) / (after - 1), 0)
            case "tf_half_pixel_for_nn":
                return centre
            case "pytorch_half_pixel":
                return where(after > 1, centre - 0.5, 0)
            case "half_pixel_symmetric":
                return (before - after * self.under / self.over) / 2 + centre - 0.5
        return centre - 0.5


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
        stretches = _from_sizes(x, before, list(sizes), keep_aspect_ratio_policy)
    else:
        stretches = list(map(_from_scale, before, scales.resized(0, len(axes)).split(0, len(axes))))
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    result = x if mode == "nearest" else x.widen() if x.is_float else x.cast(F32)
    outside = []
    for i, (axis, stretch) in enumerate(zip(axes, stretches, strict=True)):
        crop = None
        if crops and roi is not None:
            crop = roi.at(0, i).cast(F64), roi.at(0, len(axes) + i).cast(F64)
        elif stretch.is_identity:
            continue
        sources = stretch.sources(coordinate_transformation_mode, crop)
        outside.append(((sources < 0) | (sources > stretch.before - 1)).along(axis, x.rank))
        if mode == "nearest":
            nearest = _rounded(sources, nearest_mode).cast(I64)
            result = result.take(clip(nearest, 0, stretch.before - 1), axis)
        else:
            width = maximum(stretch.under / stretch.over, 1) if antialias else sources.like(1)
            cubic = cubic_coeff_a if mode == "cubic" else None
            result = _interpolate(result, axis, sources, width, cubic, bool(exclude_outside))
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


def _from_scale(before: Dim, scale: Tensor) -> _Stretch:
    scale = scale.reshape(())
    known = scale.known
    require(known is None or 0 < known < float("inf"), "a scale is not positive")
    if known is not None and (ratio := Fraction(float(known))).denominator <= 256:
        after = before * ratio.numerator // ratio.denominator
    else:
        after = (scale * before).cast(I64).as_size()
    return _Stretch(before, after, scale.cast(F64), constant(scale.g, 1, F64))


def _from_sizes(x: Tensor, before: list[Dim], after: list[Dim], policy: str) -> list[_Stretch]:
    one = constant(x.g, 1, F64)
    if policy == "stretch":
        pairs = zip(before, after, strict=True)
        return [
            _Stretch(a, b, *((one, one) if a == b else (one.like(b), one.like(a))))
            for a, b in pairs
        ]
    ratios = from_sizes(x.g, after).cast(F64) / from_sizes(x.g, before).cast(F64)
    scale = ratios.min(0) if policy == "not_larger" else ratios.max(0)
    return [_Stretch(n, (scale * n + 0.5).cast(I64).as_size(), scale, one) for n in before]


def _rounded(x: Tensor, rounding: Rounding) -> Tensor:
    shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(rounding, 0)
    return (x + shift).apply(
        ops.Ceil() if rounding in ("ceil", "round_prefer_floor") else ops.Floor()
    )


def neighbour_weights(distance: Tensor, cubic: float | None) -> Tensor:
    """A triangle, or Keys' cubic with that coefficient."""
    d = abs(distance)
    if cubic is None:
        return maximum(1 - d, 0)
    near = ((cubic + 2) * d - (cubic + 3)) * d * d + 1
    far = (((d - 5) * d + 8) * d - 4) * cubic
    return where(d <= 1, near, where(d < 2, far, 0))


def _interpolate(
    x: Tensor, axis: int, sources: Tensor, width: Tensor, cubic: float | None, exclude_outside: bool
) -> Tensor:
    """`width` stretches the filter, to antialias."""
    last = x.shape[axis] - 1
    radius = (width * (1 if cubic is None else 2)).apply(ops.Ceil()).cast(I64).as_size()
    first = sources.apply(ops.Floor()).cast(I64) - radius + 1
    places = first + iota(x.g, 2 * radius).unsqueeze(1)
    weights = neighbour_weights((places.cast(F64) - sources) / width, cubic)
    if exclude_outside:
        weights = where((places < 0) | (places > last), 0, weights)
    weights, places = (weights / weights.sum(0)).cast(x.dtype), clip(places, 0, last)
    if isinstance(radius, int) and radius <= 2:
        # Written out, the sum fuses with its neighbours like any elementwise work.
        return total(
            x.take(places.at(0, tap), axis) * weights.at(0, tap).along(axis, x.rank)
            for tap in range(2 * radius)
        )
    weights = weights.reshape((*weights.shape, *[1] * (x.rank - 1 - axis)))
    return (x.take(places, axis) * weights).sum(axis)
