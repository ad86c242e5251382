"""Resize with dynamic sizes picks exact pixels, on each device."""

from fractions import Fraction
from math import ceil, floor

import numpy as np
import pytest

import hexir

from support.onnx_models import assert_close, numpy_meaning, onnx_runtime, parse, random_array

HALF = Fraction(1, 2)
# The specification's formulas, for the result `i` of `m`, from `n` elements.
COORDINATES = {
    "asymmetric": lambda i, n, m: i * n / m,
    "align_corners": lambda i, n, m: i * (n - 1) / (m - 1) if m > 1 else 0,
    "half_pixel": lambda i, n, m: (i + HALF) * n / m - HALF,
    "half_pixel_symmetric": lambda i, n, m: (i + HALF) * n / m - HALF,
    "pytorch_half_pixel": lambda i, n, m: (i + HALF) * n / m - HALF if m > 1 else 0,
    "tf_half_pixel_for_nn": lambda i, n, m: (i + HALF) * n / m,
    "tf_crop_and_resize": lambda i, n, m: (n - 1) * (HALF / 2 + i / (2 * m - 2) if m > 1 else HALF),
}
ROUNDINGS = {
    "floor": floor,
    "ceil": ceil,
    "round_prefer_floor": lambda x: ceil(x - HALF),
    "round_prefer_ceil": lambda x: floor(x + HALF),
}
NEAREST = [
    f'coordinate_transformation_mode = "{coordinates}", nearest_mode = "{rounding}"'
    for coordinates in COORDINATES
    for rounding in ROUNDINGS
]


def resizes(attributes, by="sizes"):
    """The vector `x`, resized in each of these ways: to the length of `like`, or by `scales`."""
    names = [f"y{i}" for i in range(len(attributes))]
    second, operands = {
        "sizes": ("float[m] like", "x, roi, , sizes"),
        "scales": ("float[1] scales", "x, roi, scales"),
    }[by]
    nodes = ["sizes = Shape(like)"] * (by == "sizes")
    nodes += [f"{y} = Resize<{a}>({operands})" for y, a in zip(names, attributes, strict=True)]
    text = f"(float[n] x, {second}) => ({', '.join(names)}) {{ {' '.join(nodes)} }}"
    return parse(text, roi=np.float32([0.25, 0.75]))


def ramp(n, m):
    return {"x": np.arange(n, dtype=np.float32), "like": np.zeros(m, np.float32)}


def on(device, model):
    return hexir.compile(model, placement=f"*={device}", device=device, cpu="native")


def test_nearest_by_sizes_is_exact(device):
    model = resizes(NEAREST)
    module = on(device, model)
    for n, m in [(49, 98), (98, 49), (14, 46), (41, 83), (6, 9), (7, 1), (1, 5), (3, 0)]:
        expected = [
            [min(max(rounded(source(Fraction(i), n, m)), 0), n - 1) for i in range(m)]
            for source in COORDINATES.values()
            for rounded in ROUNDINGS.values()
        ]
        assert [y.tolist() for y in module.run(ramp(n, m)).values()] == expected, (n, m)
    # ONNX Runtime's f32 coordinates are exact only for such ratios.
    for inputs in (ramp(49, 98), ramp(98, 49)):
        assert_close(module.run(inputs), onnx_runtime(model, inputs), 0)


def test_a_scale_stands_for_the_fraction_that_it_rounds(device):
    model = resizes(NEAREST[:2], by="scales")
    module = on(device, model)
    for scale in (1 / 3, 0.1, 1.5, 3, 0.7853982):
        inputs = {"x": np.arange(30, dtype=np.float32), "scales": np.float32([scale])}
        assert_close(module.run(inputs), onnx_runtime(model, inputs), 0)
    # For ONNX Runtime, 3 / 0.6 is 5, but 9 / 0.6 is just under 15.
    floored = module.run({**inputs, "scales": np.float32([0.6])})["y0"]
    assert floored.tolist() == [i * 5 // 3 for i in range(18)]


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_interpolation_by_sizes(device, mode):
    model = parse(
        f"""(float[h, w] x, float[2, m] like) => (y, smooth) {{
            sizes = Shape(like)
            y = Resize<mode = "{mode}">(x, , , sizes)
            smooth = Resize<mode = "{mode}", antialias = 1>(x, , , sizes)
        }}"""
    )
    module = on(device, model)
    for n, m in [(49, 98), (49, 7), (5, 1)]:
        inputs = {"x": random_array((3, n)), "like": np.zeros((2, m), np.float32)}
        assert_close(module.run(inputs), onnx_runtime(model, inputs))


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_the_aspect_ratio_is_kept(policy):
    model = parse(
        f"""(float[h, w] x) => (y) {{
            y = Resize<keep_aspect_ratio_policy = "{policy}">(x, , , sizes)
        }}""",
        sizes=[14, 14],
    )
    for shape in [(7, 28), (56, 7), (7, 7)]:
        inputs = {"x": random_array(shape)}
        assert_close(numpy_meaning(model, inputs), onnx_runtime(model, inputs), 0)
