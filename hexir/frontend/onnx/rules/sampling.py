"""Operators that read an image between its pixels."""

from typing import Literal

from hexir.frontend.onnx.arguments import Sizes
from hexir.frontend.onnx.registry import onnx_rule
from hexir.frontend.onnx.rules.products import filter_taps
from hexir.frontend.onnx.windows import place_window
from hexir.frontend.tensorlib.sampling import deformable_conv, grid_sample, roi_align
from hexir.frontend.tensorlib.tensor import Tensor, iota, maximum
from hexir.frontend.tensorlib.windows import PerAxis, with_bias

onnx_rule("GridSample")(grid_sample)
onnx_rule("RoiAlign", since=16)(roi_align)


@onnx_rule("AffineGrid")
def affine_grid(theta: Tensor, size: Sizes, *, align_corners: int = 0) -> Tensor:
    space = size[2:]
    theta = theta.resized(0, size[0]).resized(1, len(space)).resized(2, len(space) + 1)
    columns = theta.unsqueeze(*range(1, 1 + len(space)))
    grid = columns.at(-1, len(space))
    for axis, length in enumerate(space):
        index = iota(theta.g, length).cast(theta.dtype).along(1 + axis, grid.rank)
        if align_corners:
            position = 2 * index / maximum(index.like(length - 1), 1) - 1
        else:
            position = (2 * index + 1) / length - 1
        grid = grid + position * columns.at(-1, len(space) - 1 - axis)
    return grid


@onnx_rule("RoiAlign")
def roi_align_unshifted(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    return roi_align(
        x,
        rois,
        batch_indices,
        coordinate_transformation_mode="output_half_pixel",
        mode=mode,
        output_height=output_height,
        output_width=output_width,
        sampling_ratio=sampling_ratio,
        spatial_scale=spatial_scale,
    )


@onnx_rule("DeformConv", part_of="hexir.conv")
def deform_conv(
    x: Tensor,
    filter: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    kernel_shape: PerAxis = (),
    strides: PerAxis = (),
    dilations: PerAxis = (),
    pads: PerAxis = (),
    group: int = 1,
    offset_group: int = 1,
) -> Tensor:
    window = place_window(x.shape[2:], filter_taps(filter, kernel_shape), strides, dilations, pads)
    return with_bias(deformable_conv(x, filter, offset, mask, window, group, offset_group), bias)
