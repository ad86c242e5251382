"""Seeded random models with state and a varying number of rows, and their meaning in NumPy."""

import random

import numpy as np

from hexir.dialect import dims, ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Program
from hexir.dialect.types import F32, TensorType
from hexir.frontend.tensorlib.state import FixedState, GrowingState
from hexir.frontend.tensorlib.tensor import Tensor, constant

WIDTH = 48


class RandomDecoder:
    """Layers with a sum around each: two products, attention over a cache, or a running total."""

    def __init__(self, seed, layers, longest, kinds=("products", "products", "cache", "total")):
        choose, numbers = random.Random(seed), np.random.default_rng(seed)
        self.longest, self.layers, self.kept = longest, [], {}
        for _ in range(layers):
            inner = choose.choice([32, 64, 160])
            shapes = (WIDTH, inner), (inner, WIDTH)
            up, down = (numbers.standard_normal(x, F32) / F32.type(x[0] ** 0.5) for x in shapes)
            self.layers.append((choose.choice(kinds), up, down))

    def program(self):
        n = dims.symbol("n")
        program = Program.create({"x": TensorType((n, WIDTH), F32)}, imported=True)
        program.bounds = {"n": (1, self.longest)}
        g = Builder(program)
        x = Tensor(g, program.main.inputs[0])
        for number, (kind, up, down) in enumerate(self.layers):
            with g.source(name := f"layer.{number}"):
                with g.source(f"{name}.up"):
                    h = (x @ constant(g, up, F32)).apply(ops.Tanh())
                if kind == "cache":
                    room = TensorType((2 * self.longest, len(down)), F32)
                    keys = GrowingState(g, name, room, 0, "past").append(h)
                    h = (h @ keys.T).apply(ops.Softmax()) @ keys
                elif kind == "total":
                    total = FixedState(g, name, TensorType((len(down),), F32))
                    h += total.value
                    total.replace(h.at(0, n - 1))
                with g.source(f"{name}.down"):
                    x += h @ constant(g, down, F32)
        program.set_outputs({"y": x.value})
        return program

    def run(self, x):
        """As one session does."""
        for number, (kind, up, down) in enumerate(self.layers):
            h = np.tanh(x @ up)
            if kind == "cache":
                keys = self.kept[number] = np.concatenate([self.kept.get(number, h[:0]), h])
                scores = np.exp((h @ keys.T).astype(float))
                h = scores / scores.sum(-1, keepdims=True) @ keys
            elif kind == "total":
                h = h + self.kept.get(number, 0)
                self.kept[number] = h[-1]
            x = x + h @ down
        return x.astype(F32)
