"""What lies between the convolutions of a network with dynamic sizes, whose channels go last."""

import pytest

import hexir

from support.onnx_models import assert_close, onnx_runtime, parse, random_array, random_inputs

NETWORKS = {
    "resized and joined": """
        a = Conv(x, f)
        small = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(a)
        sizes = Shape(a)
        large = Resize<mode = "linear">(small, , , sizes)
        y = Concat<axis = 1>(a, large)""",
    "as tokens and back": """
        a = Conv(x, f)
        flat = Reshape(a, tokens)
        row = Transpose<perm = [0, 2, 1]>(flat)
        soft = Softmax(row)
        back = Transpose<perm = [0, 2, 1]>(soft)
        sizes = Shape(a)
        image = Reshape(back, sizes)
        y = MaxPool<kernel_shape = [2, 2]>(image)""",
    "transposed convolution": """
        a = ConvTranspose<strides = [2, 3], pads = [1, 0, 0, 1]>(x, g)
        y = MaxPool<kernel_shape = [2, 2]>(a)""",
    "instance norm": """
        a = Conv(x, f)
        b = InstanceNormalization(a, scale, scale)
        y = MaxPool<kernel_shape = [2, 2]>(b)""",
    "group norm": """
        a = Conv(x, f)
        b = GroupNormalization<num_groups = 4>(a, scale, scale)
        y = MaxPool<kernel_shape = [2, 2]>(b)""",
    "depth to space": """
        a = Conv(x, f)
        y = DepthToSpace<blocksize = 2>(a)""",
}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_agrees_with_onnx_runtime(name):
    model = parse(
        f"(float[n, 8, h, w] x) => (y) {{ {NETWORKS[name]} }}",
        f=random_array((20, 8, 1, 1)),
        g=random_array((8, 4, 3, 3)),
        scale=random_array((20,)),
        tokens=[0, 0, -1],
    )
    module = hexir.compile(model, cpu="native")
    for sizes in ({"n": 2, "h": 5, "w": 7}, {"n": 1, "h": 2, "w": 2}):
        inputs = random_inputs(model, **sizes)
        assert_close(module.run(inputs), onnx_runtime(model, inputs))
