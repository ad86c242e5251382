"""Ranks that hang on a size. A module has one rank, and says which flag gives the other."""

import numpy as np
import pytest

import hexir
from hexir import HexirError

from support.onnx_models import assert_close, onnx_runtime, parse, random_array


def squeeze(x, result, axis="one", test="Equal"):
    """As PyTorch's TorchScript exporter writes it."""
    return f"""
        {result}_shape = Shape({x})
        {result}_size = Gather({result}_shape, {axis})
        {result}_flag = {test}({result}_size, one)
        [{result}] {result} = If({result}_flag) <
            then_branch = t() => (float[] r) {{ r = Squeeze({x}, {axis}) }},
            else_branch = e() => (float[] r) {{ r = Identity({x}) }}
        >"""


def graph(nodes, output="float[] y"):
    return parse(f"(float[n, m, 3] x) => ({output}) {{ {nodes} }}", zero=[0], one=[1])


def check(module, model, n, m):
    inputs = {"x": random_array((n, m, 3))}
    assert_close(module.run(inputs), onnx_runtime(model, inputs))


PLAIN = graph(f"{squeeze('x', 's')} y = Softmax<axis = 1>(s)")


def test_a_squeeze_of_a_dynamic_axis_runs_when_that_is_1(device):
    module = hexir.compile(PLAIN, cpu="native", placement=f"*={device}", device=device)
    with pytest.raises(HexirError, match=r"node 's'.*ranks 2 and 3.*-dim=m=N"):
        check(module, PLAIN, 2, 4)
    check(module, PLAIN, 2, 1)


@pytest.mark.parametrize("size", [4, (2, 8)])
def test_a_fixed_or_bounded_size_chooses_the_branch(size):
    check(hexir.compile(PLAIN, dims={"m": size}, cpu="native"), PLAIN, 2, 4)


KEEP = "y = Transpose<perm = [2, 0, 1]>(s)"


@pytest.mark.parametrize(
    ("nodes", "output", "runs", "fails"),
    [
        (f"{squeeze('x', 's')} y = Neg(s)", "float[n, 3] y", (2, 1), (2, 4)),
        (f"{squeeze('x', 's')} y = Neg(s)", "float[n, m, 3] y", (2, 4), (2, 1)),
        (f"{squeeze('x', 's')} {KEEP}", "float[] y", (2, 4), (2, 1)),
        (
            f"{squeeze('x', 's')} {squeeze('x', 'u')} v = Add(s, u) y = Neg(v)",
            "float[n, m, 3] y",
            (2, 4),
            (2, 1),
        ),
        (f"{squeeze('x', 's')} {squeeze('s', 'y', 'zero')}", "float[] y", (1, 1), (2, 1)),
        (f"{squeeze('x', 's', test='LessOrEqual')} y = Neg(s)", "float[] y", (2, 1), (2, 4)),
        (f"{squeeze('x', 's', test='LessOrEqual')} {KEEP}", "float[] y", (2, 4), (2, 1)),
    ],
    ids=["declared", "declared whole", "user", "one size twice", "two sizes", "less", "more"],
)
def test_the_rest_of_the_graph_chooses_the_branch(nodes, output, runs, fails):
    model = graph(nodes, output)
    module = hexir.compile(model, cpu="native")
    check(module, model, *runs)
    with pytest.raises(HexirError, match=r"-dim=[nm]=N"):
        module.run({"x": random_array((*fails, 3))})


def test_a_condition_that_a_kernel_computes_from_sizes_is_checked_too():
    nodes = squeeze("x", "s").replace("Equal(s_size, one)", "Equal(power, one)")
    model = graph(f"{nodes} power = Pow(s_size, s_size) {KEEP}")
    module = hexir.compile(model, cpu="native")
    check(module, model, 2, 4)
    with pytest.raises(HexirError, match="-dim=m=N"):
        module.run({"x": random_array((2, 1, 3))})


def test_a_rank_that_hangs_on_data_is_refused():
    model = parse(
        """(float[1] x, bool flag) => (y) { y = If(flag) <
            then_branch = t() => (r) { r = Squeeze(x) }, else_branch = e() => (r) { r = Neg(x) }
        > }"""
    )
    with pytest.raises(HexirError, match="ranks 0 and 1, and its condition depends on data"):
        hexir.compile(model)


def test_a_squeeze_without_axes_names_the_flag_that_mends_it():
    model = graph("y = Squeeze(x)")
    with pytest.raises(HexirError, match="-dim=m=N"):
        hexir.compile(model, cpu="native").run({"x": np.ones((2, 1, 3), np.float32)})
    check(hexir.compile(model, dims={"m": 1}, cpu="native"), model, 2, 1)
