"""Seeded random graphs against ONNX Runtime, with what single operators' tests leave out.

Their sizes are dynamic and may be 0 or 1, their dynamic axes are sliced and broadcast, and half
of them compute in f16 on values in the hundreds. `HEXIR_GRAPHS=1000` tries more of them.
"""

import copy
import itertools
import os
import random

import numpy as np
import pytest
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

import hexir

from support.onnx_models import assert_close, onnx_runtime

NAMES = "nm"
SIZES = [dict(zip(NAMES, pair, strict=True)) for pair in itertools.product([5, 2, 1, 0], repeat=2)]
END = 2**63 - 1


class Graph:
    """Grows node by node, keeping those with which ONNX Runtime still runs the largest inputs."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.dtype = np.dtype([np.float32, np.float16][seed % 2])
        self.nodes, self.constants = [], []
        axes = [*NAMES, *NAMES, 1, 5]
        self.inputs = {f"x{i}": self.random.choices(axes, k=3) for i in range(3)}
        self.sample = self.feed(SIZES[0])
        self.shapes = {name: x.shape for name, x in self.sample.items()}
        self.outputs = []
        while len(self.outputs) < 8:
            self.grow(self.random.choice(STEPS))

    def feed(self, sizes):
        shapes = {x: [sizes.get(n, n) for n in shape] for x, shape in self.inputs.items()}
        return {name: self.hundreds(*shape) for name, shape in shapes.items()}

    def hundreds(self, *shape):
        return self.numbers.uniform(100, 600, shape).astype(self.dtype)

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(np.array(array), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, operator, *inputs, **attributes):
        self.nodes.append(helper.make_node(operator, inputs, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def value(self):
        return self.random.choice(list(self.shapes)[-5:])

    def axis(self):
        return self.random.randrange(3)

    def grow(self, step):
        before = len(self.nodes)
        name = step(self, self.value())
        results = reference(self.model([name]), self.sample)
        if results is None:
            del self.nodes[before:]
        else:
            self.shapes[name] = results[name].shape
            self.outputs.append(name)

    def model(self, outputs):
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        inputs = [helper.make_tensor_value_info(x, kind, shape) for x, shape in self.inputs.items()]
        results = [helper.make_tensor_value_info(name, kind, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "random", inputs, results, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def reference(model, inputs):
    """None if ONNX Runtime refuses the inputs."""
    try:
        return onnx_runtime(model, inputs)
    except Exception:  # Its errors share no class.
        return None


def is_valid(model, inputs):
    """ONNX Runtime passes over an empty input of Concat, even one whose shape ONNX forbids."""
    joins = [node for node in model.graph.node if node.op_type == "Concat"]
    probed = copy.deepcopy(model)
    probed.graph.output.extend(ValueInfoProto(name=x) for node in joins for x in node.input)
    found = onnx_runtime(probed, inputs)
    rests = ({tuple(np.delete(found[x].shape, n.attribute[0].i)) for x in n.input} for n in joins)
    return all(len(shapes) == 1 for shapes in rests)


# Each step takes positive values in the hundreds and gives such values, so that no sum cancels.
def combine(g, x):
    return g.node(g.random.choice(["Max", "Min", "Mean"]), x, g.value())


def geometric_mean(g, x):
    return g.node("Sqrt", g.node("Mul", x, g.value()))


def choose(g, x):
    first = g.random.choice(list(g.inputs))
    return g.node("Where", g.node("Less", first, g.constant(g.dtype.type(350))), x, g.value())


def cut(g, x):
    start, stop = (g.random.choice([0, 1, 2, -1, -2, END, -END]) for _ in range(2))
    step = g.random.choice([1, 1, 2, -1])
    if not range(5)[start:stop:step]:
        start, stop, step = g.random.choice([(-1, END, 1), (0, 1, 1), (1, END, 1)])
    return g.node("Slice", x, *(g.constant([number]) for number in (start, stop, g.axis(), step)))


def expand(g, x):
    return g.node("Expand", x, g.node("Shape", g.value()))


def join(g, x):
    return g.node("Concat", x, g.value(), axis=g.axis())


def transpose(g, x):
    return g.node("Transpose", x, perm=g.random.sample(range(3), 3))


def length(g, x):
    squares = g.node("ReduceSum", g.node("Mul", x, x), g.constant([g.axis()]))
    return g.node("Sqrt", squares)


def normalise(g, x):
    mean = g.node("ReduceMean", g.node("Mul", x, x), g.constant([g.axis()]))
    return g.node("Mul", g.node("Div", x, g.node("Sqrt", mean)), g.constant(g.hundreds()))


def product(g, x):
    return g.node("Sqrt", g.node("MatMul", x, g.value()))


def soften(g, x):
    logits = g.node("Div", g.node("Mul", x, g.value()), g.constant(g.dtype.type(60000)))
    return g.node("MatMul", g.node("Softmax", logits), g.value())


def widen(g, x):
    wide = g.node("Cast", g.node("Mul", x, x), to=TensorProto.FLOAT)
    return g.node("CastLike", g.node("Sqrt", wide), x)


STEPS = [combine, geometric_mean, choose, cut, cut, expand, join, transpose]
STEPS += [length, normalise, product, soften, widen]


@pytest.mark.parametrize("seed", range(int(os.environ.get("HEXIR_GRAPHS", "6"))))
def test_a_random_graph_agrees_with_onnx_runtime(seed, device):
    g = Graph(seed)
    used = {name for node in g.nodes for name in node.input}
    model = g.model([name for name in g.outputs if name not in used])
    module = hexir.compile(model, placement=f"*={device}", cpu="native")
    for sizes in SIZES:
        inputs = g.feed(sizes)
        if (expected := reference(model, inputs)) is not None and is_valid(model, inputs):
            assert_close(module.run(inputs), expected, 4e-3 if g.dtype == np.float16 else 1e-5)
