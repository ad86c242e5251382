"""Random graphs under random placements, compiled, against the ops' NumPy meaning."""

import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

import hexir

from support.onnx_models import assert_close, numpy_meaning, random_array

SIZES = st.sampled_from([1, 2, 3, 5, 8, 17, 33])
MOST_ELEMENTS = 20_000
UNARY = ["Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Erf", "Softplus", "Gelu", "HardSwish"]
BINARY = ["Add", "Sub", "Mul", "Max", "Min"]


class Graph:
    """Grows a model node by node. A size is a number, or the name "n" of a dynamic one."""

    def __init__(self, draw):
        self.draw = draw
        self.n = draw(SIZES)
        self.nodes, self.constants, self.inputs, self.shapes = [], [], {}, {}

    def concrete(self, shape):
        return [self.n if size == "n" else size for size in shape]

    def input(self, shape):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = random_array(self.concrete(shape), seed=len(self.inputs))
        self.shapes[name] = list(shape)
        return name

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(np.array(array), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def operand(self, shape):
        """An earlier value of that shape, a new input or a weight."""
        choices = [name for name, other in self.shapes.items() if other == list(shape)]
        choice = self.draw(st.sampled_from([*choices, "input", "weight"]))
        if choice == "weight" and "n" not in shape:
            return self.constant(random_array(shape, seed=100 + len(self.constants)))
        return choice if choice in choices else self.input(shape)

    def node(self, operator, inputs, shape, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        self.shapes[name] = list(shape)

    def axis(self, shape):
        return self.draw(st.integers(0, len(shape) - 1))

    def model(self, outputs):
        declared = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, self.shapes[name])
            for name in self.inputs
        ]
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "random", declared, results, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def replaced(shape, axis, *sizes):
    return [*shape[:axis], *sizes, *shape[axis + 1 :]]


def unary(g, x, shape):
    g.node(g.draw(st.sampled_from(UNARY)), [x], shape)


def binary(g, x, shape):
    other = [g.draw(st.sampled_from([size, 1])) for size in shape][g.axis(shape) :]
    g.node(g.draw(st.sampled_from(BINARY)), [x, g.operand(other)], shape)


def transpose(g, x, shape):
    perm = g.draw(st.permutations(range(len(shape))))
    g.node("Transpose", [x], [shape[axis] for axis in perm], perm=perm)


def reshape(g, x, shape):
    moved = g.draw(st.permutations([*shape, 1][:4]))
    if shape.count("n") <= 1:
        g.node("Reshape", [x, g.constant([-1 if size == "n" else size for size in moved])], moved)


def reduce(g, x, shape):
    axis = g.axis(shape)
    operator = g.draw(st.sampled_from(["ReduceMean", "ReduceMax", "ReduceSum"]))
    g.node(operator, [x, g.constant([axis])], replaced(shape, axis, 1))


def softmax(g, x, shape):
    g.node("Softmax", [x], shape, axis=g.axis(shape))


def layer_norm(g, x, shape):
    # A large epsilon keeps a row of nearly equal numbers from magnifying their rounding.
    affine = [g.operand(shape[-1:]), g.operand(shape[-1:])]
    g.node("LayerNormalization", [x, *affine], shape, epsilon=0.1)


def matmul(g, x, shape):
    columns = g.draw(SIZES)
    batch = shape[:-2] if g.draw(st.booleans()) else []
    g.node("MatMul", [x, g.operand([*batch, shape[-1], columns])], [*shape[:-1], columns])


def rearrange(g, x, shape):
    axis = g.axis(shape)
    size = shape[axis]
    kind = g.draw(st.sampled_from(["Slice", "Concat", "Gather", "Pad"]))
    if size == "n" or kind == "Gather":
        g.node("Gather", [x, g.constant([0, -1, 0])], replaced(shape, axis, 3), axis=axis)
    elif kind == "Slice":
        step = g.draw(st.sampled_from([-2, -1, 2]))
        ends = (0, size) if step > 0 else (-1, -size - 1)
        bounds = [g.constant([number]) for number in (*ends, axis, step)]
        g.node("Slice", [x, *bounds], replaced(shape, axis, len(range(size)[::step])))
    elif kind == "Concat":
        other = g.operand(replaced(shape, axis, 3))
        g.node("Concat", [x, other], replaced(shape, axis, size + 3), axis=axis)
    else:
        inputs = [x, g.constant([1, 2]), "", g.constant([axis])]
        g.node("Pad", inputs, replaced(shape, axis, size + 3))


def window(g, x, shape):
    if len(shape) < 3 or shape[1] == "n":
        return
    space, taps = shape[2:], g.draw(st.sampled_from([1, 3]))
    step = 1 if "n" in space else g.draw(st.sampled_from([1, 2]))
    where = {"strides": [step] * len(space), "pads": [taps // 2] * (2 * len(space))}
    after = [size if step == 1 else (size + 1) // 2 for size in space]
    operator = g.draw(st.sampled_from(["Conv", "MaxPool", "AveragePool"]))
    if operator == "Conv":
        groups = g.draw(st.sampled_from([1, shape[1]]))
        channels = g.draw(SIZES) if groups == 1 else groups
        filter = g.operand([channels, shape[1] // groups, *[taps] * len(space)])
        g.node("Conv", [x, filter], [shape[0], channels, *after], group=groups, **where)
    else:
        g.node(operator, [x], [*shape[:2], *after], kernel_shape=[taps] * len(space), **where)


STEPS = [unary, binary, transpose, reshape, reduce, softmax, layer_norm, matmul, rearrange, window]


@st.composite
def placed_graphs(draw, devices):
    g = Graph(draw)
    g.input(
        draw(
            st.lists(SIZES | st.just("n"), min_size=2, max_size=4).filter(
                lambda shape: np.prod(g.concrete(shape)) <= MOST_ELEMENTS
            )
        )
    )
    unary(g, "x0", g.shapes["x0"])
    for step in draw(st.lists(st.sampled_from(STEPS), min_size=4, max_size=12)):
        small = [x for x, shape in g.shapes.items() if np.prod(g.concrete(shape)) <= MOST_ELEMENTS]
        computed = [x for x in small if x not in g.inputs]
        x = draw(st.sampled_from(computed[:-3:-1]))
        step(g, x, g.shapes[x])
    used = {name for node in g.nodes for name in node.input}
    outputs = [node.name for node in g.nodes if node.name not in used]
    rules = [f"name:{node.name}={draw(st.sampled_from(devices))}" for node in g.nodes]
    return g.model(outputs), g.inputs, ",".join(rules)


@pytest.mark.slow
@pytest.mark.usefixtures("cuda_sim")
@settings(max_examples=30, suppress_health_check=list(HealthCheck))
@given(placed_graphs(["cpu", "cuda"]))
def test_a_compiled_graph_has_its_numpy_meaning(case):
    model, inputs, placement = case
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "values bounce")
        module = hexir.compile(model, placement=placement, cpu="native")
    assert_close(module.run(inputs), numpy_meaning(model, inputs), tolerance=1e-3)
