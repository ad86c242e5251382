"""Operators that read an image between its pixels, torchvision's among them."""

from __future__ import annotations

from typing import Any

from hexir.dialect import ops
from hexir.dialect.types import I64
from hexir.frontend.pytorch.registry import aten, rule
from hexir.frontend.pytorch.rules.layers import window_of
from hexir.frontend.tensorlib import sampling
from hexir.frontend.tensorlib.tensor import Tensor
from hexir.frontend.tensorlib.windows import with_bias


@rule(aten.grid_sampler_2d, aten.grid_sampler_3d)
def grid_sample(x: Tensor, grid: Tensor, mode: int, padding: int, aligns_corners: bool) -> Tensor:
    names: Any = ("linear", "nearest", "cubic")[mode], ("zeros", "border", "reflection")[padding]
    return sampling.grid_sample(
        x.widen(), grid.widen(), align_corners=aligns_corners, mode=names[0], padding_mode=names[1]
    )


@rule("torchvision.roi_align")
def roi_align(
    x: Tensor, regions: Tensor, scale: float, height: int, width: int, samples: int, aligned: bool
) -> Tensor:
    return sampling.roi_align(
        x.widen(),
        regions.widen().slice(1, 1, 4),
        regions.at(1, 0).cast(I64),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
        output_height=height,
        output_width=width,
        sampling_ratio=samples,
        spatial_scale=scale,
    )


@rule("torchvision.deform_conv2d", part_of=ops.Conv.name)
def deformable_conv(
    x: Tensor, filter: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *numbers: int
) -> Tensor:
    window = window_of(2, filter.shape[2:], numbers[:2], numbers[2:4], numbers[4:6])
    groups, offset_groups, has_mask = numbers[6:]
    used = mask if has_mask else None
    result = sampling.deformable_conv(x, filter, offset, used, window, groups, offset_groups)
    return with_bias(result, bias)
