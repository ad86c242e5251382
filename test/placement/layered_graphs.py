"""Seeded random programs in the short syntax, with their meaning in NumPy."""

import random
from dataclasses import dataclass

import numpy as np

UNARY = {"relu": lambda x: np.maximum(x, 0), "tanh": np.tanh}


@dataclass
class Graph:
    text: str
    input: np.ndarray
    expected: np.ndarray


def random_graph(seed, size, rows, widths, *, distinct_weights=False):
    """Products, activations and sums that reach back a few ops. The values are %v0, %v1, ...

    Splat weights keep a large graph's text short, but take no memory.
    """
    choose, numbers = random.Random(seed), np.random.default_rng(seed)
    values = [numbers.standard_normal((rows, widths[0]), np.float32)]
    lines = []

    def kind(array):
        return f"tensor<{array.shape[0]}x{array.shape[1]}xf32>"

    while len(values) <= size:
        index, x = len(values), values[-1]
        op = choose.choice(["linear", "linear", "add", *UNARY])
        if op == "linear":
            weight = np.full((x.shape[1], choose.choice(widths)), 1 / x.shape[1], np.float32)
            literal = f"{weight[0, 0]:.9e}"
            if distinct_weights:
                weight = numbers.standard_normal(weight.shape, np.float32) / x.shape[1] ** 0.5
                literal = f'"0x{weight.tobytes().hex()}"'
            values.append(x @ weight)
            lines.append(f"%w{index} = hexir.constant dense<{literal}> : {kind(weight)}")
            rest = f", %w{index} : ({kind(x)}, {kind(weight)}) -> {kind(values[-1])}"
        elif op == "add":
            near = range(max(index - 6, 0), index)
            other = choose.choice([i for i in near if values[i].shape == x.shape])
            values.append(x + values[other])
            rest = f", %v{other} : {kind(x)}"
        else:
            values.append(UNARY[op](x))
            rest = f" : {kind(x)}"
        lines.append(f"%v{index} = hexir.{op} %v{index - 1}{rest}")
    first, last = kind(values[0]), kind(values[-1])
    body = "\n".join(lines)
    text = f"func.func @main(%v0: {first}) -> {last} {{\n{body}\nreturn %v{size} : {last}\n}}"
    return Graph(text, values[0], values[-1])
