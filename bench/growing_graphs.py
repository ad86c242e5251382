"""ONNX models of any number of nodes. Each shape strains another part of the compiler."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH = 16
SQUARE = (WIDTH, WIDTH)


class Graph:
    """`g("Add", a, b)` adds a node and gives its result's name. The input is "x"."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self._random = np.random.default_rng(0)

    def __call__(self, op: str, *inputs: str, **attributes: object) -> str:
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], f"{op}_{name}", **attributes))
        return name

    def weight(self, *shape: int) -> str:
        return self.constant(self._random.standard_normal(shape, np.float32) / 4)

    def constant(self, array: np.ndarray) -> str:
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name


def layers(g: Graph, size: int) -> list[str]:
    y = "x"
    for _ in range(size // 3):
        y = g("Relu", g("Add", g("MatMul", y, g.weight(*SQUARE)), g.weight(WIDTH)))
    return [y]


def convolutions(g: Graph, size: int) -> list[str]:
    y = "x"
    for _ in range(size // 3):
        y = g("Relu", g("Add", y, g("Conv", y, g.weight(WIDTH, WIDTH, 1, 1))))
    return [y]


def all_live(g: Graph, size: int) -> list[str]:
    """As in training, each value of the way out is kept for the way back."""
    kept = ["x"]
    for _ in range(size // 3):
        kept.append(g("Softmax", kept[-1]))
    y = kept.pop()
    for value in reversed(kept):
        y = g("Add", g("Softmax", y), value)
    return [y]


def staggered(g: Graph, size: int) -> list[str]:
    """Values of several sizes, each of which lives for a quarter of the program."""
    waiting, y = [], "x"
    weights = [(g.weight(WIDTH, n), g.weight(n, WIDTH)) for n in (16, 80, 32, 48, 160)]
    for step, (out, back) in zip(range(size * 2 // 5), itertools.cycle(weights)):
        waiting.append((g("MatMul", y, out), back))
        if step >= size // 10:
            y = g("Add", y, g("MatMul", *waiting.pop(0)))
    return [y, *(value for value, _ in waiting)]


def many_users(g: Graph, size: int) -> list[str]:
    """A product, a constant, and a view that is written again for each use."""
    product, scalar, y = g("MatMul", "x", "x"), g.weight(), "x"
    for _ in range(size // 5):
        y = g("Mul", g("MatMul", g("Add", g("Softmax", y), product), g("Transpose", "x")), scalar)
    return [y]


def views(g: Graph, size: int) -> list[str]:
    """A chain in which none cancels."""
    y, shape = "x", g.constant(np.array([WIDTH // 2, 2 * WIDTH]))
    for _ in range(size // 2):
        y = g("Transpose", g("Reshape", y, shape))
    return [g("MatMul", y, g.weight(WIDTH // 2, WIDTH))]


def many_results(g: Graph, size: int) -> list[str]:
    return [g("MatMul", "x", g.weight(*SQUARE)) for _ in range(size)]


def elementwise(g: Graph, size: int) -> list[str]:
    y = "x"
    for _ in range(size // 3):
        y = g("Relu", g("Mul", g("Add", y, "x"), "x"))
    return [y]


def folded(g: Graph, size: int) -> list[str]:
    """Constants and views, which all fold into one node each."""
    y, w = "x", g.weight(*SQUARE)
    for _ in range(size // 2):
        y, w = g("Transpose", y), g("Sin", w)
    return [g("MatMul", y, w)]


def branches(g: Graph, size: int) -> list[str]:
    y, zero = "x", g.constant(np.float32(0))
    for _ in range(size // 5):
        flag = g("Greater", g("ReduceSum", y, keepdims=0), zero)
        arms = {}
        for arm, op in [("then_branch", "Relu"), ("else_branch", "Neg")]:
            node = helper.make_node(op, [y], [f"{y}_{op}"])
            arms[arm] = helper.make_graph([node], arm, [], [onnx.ValueInfoProto(name=f"{y}_{op}")])
        y = g("If", flag, **arms)
    return [y]


def sizes_from_data(g: Graph, size: int) -> list[str]:
    y, zero, one = "x", g.constant(np.float32(0)), g.constant(np.float32(1))
    for _ in range(size // 4):
        steps = g("Range", zero, g("ReduceMax", y, keepdims=0), one)
        y = g("Add", y, g("ReduceSum", steps, keepdims=0))
    return [y]


def different_kernels(g: Graph, size: int) -> list[str]:
    y = "x"
    for step in range(size):
        y = g("LayerNormalization", y, g.weight(WIDTH), epsilon=1e-3 + step * 1e-6)
    return [y]


@dataclass(frozen=True)
class Shape:
    build: Callable[[Graph, int], list[str]]
    flags: Sequence[str] = ()
    input: Sequence[int | str] = SQUARE
    """The sizes of "x"."""

    def model(self, size: int) -> onnx.ModelProto:
        """With about `size` nodes."""
        g = Graph()
        results = [onnx.ValueInfoProto(name=name) for name in self.build(g, size)]
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, self.input)
        graph = helper.make_graph(g.nodes, self.build.__name__, [x], results, g.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


SHAPES = {
    "layers": Shape(layers),
    "convolutions": Shape(convolutions, input=(1, WIDTH, 8, 8)),
    "all-live": Shape(all_live),
    "staggered": Shape(staggered),
    "many-users": Shape(many_users),
    "many-results": Shape(many_results),
    "elementwise": Shape(elementwise),
    "views": Shape(views),
    "folded": Shape(folded),
    "branches": Shape(branches),
    "symbolic": Shape(staggered, input=("batch", WIDTH)),
    "sizes-from-data": Shape(sizes_from_data),
    "alternating-devices": Shape(layers, ["-placement=hexir.linear=cuda"]),
    "textures": Shape(staggered, ["-placement=*=vulkan", "-storage=*=texture2d"]),
    "auto": Shape(layers, ["-placement=auto"], (4096, WIDTH)),
    "different-kernels": Shape(different_kernels),
}
