"""Small programs with state, and what NumPy makes of them."""

import numpy as np

from hexir import pipeline
from hexir.dialect import dims, ops
from hexir.dialect.builder import Builder
from hexir.dialect.context import ir_context
from hexir.dialect.graph import Program
from hexir.dialect.types import F16, F32, I64, TensorType
from hexir.frontend.tensorlib.state import FixedState, GrowingState
from hexir.frontend.tensorlib.tensor import Tensor, constant
from hexir.options import Options

HEADS, HEAD, WORDS = 2, 16, 11
TABLE = np.random.default_rng(0).normal(size=(WORDS, HEADS * HEAD)).astype(F32)


def decoder(capacity=12, layers=2, longest=None):
    """Layers of attention over an f16 cache, plus the sum of the last embeddings of earlier runs."""
    n = dims.symbol("n")
    program = Program.create({"ids": TensorType((n,), I64)}, imported=True)
    program.bounds = {"n": (1, longest or capacity)}
    g = Builder(program)
    embedded = constant(g, TABLE, F32).take(Tensor(g, program.main.inputs[0]))
    x = embedded.reshape((n, HEADS, HEAD)).transpose(1, 0, 2)
    for layer in range(layers):
        cache = GrowingState(
            g, f"keys.{layer}", TensorType((HEADS, capacity, HEAD), F16), 1, "past"
        )
        keys = cache.append(x * 0.5).cast(F32)
        x = (x @ keys.T).apply(ops.Softmax()) @ keys
    total = FixedState(g, "total", TensorType((HEADS * HEAD,), F32))
    total.replace(total.value + embedded.at(0, n - 1))
    program.set_outputs({"y": x.value, "total": (total.value * 1).value})
    program.metadata = {"words": b"one\0two", "empty": b""}
    return program


class Reference:
    """A session of `decoder`."""

    def __init__(self, layers=2):
        self.keys = [np.zeros((HEADS, 0, HEAD), F32)] * layers
        self.total = np.zeros(HEADS * HEAD, F32)

    def run(self, ids):
        x = TABLE[ids].reshape(-1, HEADS, HEAD).transpose(1, 0, 2)
        for layer, old in enumerate(self.keys):
            keys = self.keys[layer] = np.concatenate([old, (x * 0.5).astype(F16).astype(F32)], 1)
            weights = np.exp(x @ keys.transpose(0, 2, 1))
            x = weights / weights.sum(-1, keepdims=True) @ keys
        total, self.total = self.total, self.total + TABLE[ids[-1]]
        return {"y": x, "total": total}

    def rewind(self, length):
        self.keys = [keys[:, :length] for keys in self.keys]


def compiled(make=decoder, **options):
    with ir_context():
        return pipeline.compile_program(make(), Options.parse(**{"cpu": "native", **options}))


def check(session, reference, ids):
    ids = np.array(ids, I64)
    got = session.run({"ids": ids})
    for name, expected in reference.run(ids).items():
        np.testing.assert_allclose(got[name], expected, atol=2e-3, err_msg=name)
