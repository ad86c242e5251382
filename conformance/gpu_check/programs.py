"""The workloads as Hexir's programs. All of it needs `ir_context`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from hexir.dialect import dims, ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Program
from hexir.dialect.types import F32, I64, Array, TensorType
from hexir.frontend.language.checkpoint import Checkpoint, Config, StoredTensor
from hexir.frontend.language.ggml import ggml_matrix
from hexir.frontend.language.llama import build_program
from hexir.frontend.tensorlib.attention import attention
from hexir.frontend.tensorlib.tensor import Tensor, total
from hexir.frontend.tensorlib.weights import stored

from conformance.gpu_check.bundle import data
from conformance.gpu_check.bundle.workloads import (
    MOST_PLACES,
    POSITIONS,
    VOCABULARY,
    Decoder,
    Filter,
    Kernel,
    Model,
)


class HexirLayers:
    def __init__(self, g: Builder, kind: str, copy: int = 0) -> None:
        self._g, self._kind, self._copy, self._dtype = g, kind, copy, data.PORTS[kind]
        self._weights: dict[str, Tensor] = {}

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        return a.apply(ops.Linear(), b)

    def project(self, x: Tensor, name: str, width: int) -> Tensor:
        terms = _last(x)
        if self._kind in data.QUANTISED and name not in self._weights:
            load = partial(data.ggml_rows, name, self._kind, width, terms, self._copy)
            kind = f"{self._kind.upper()}_0"
            self._weights[name] = ggml_matrix(self._g, name, kind, width, terms, load)
        weights = self._stored(name, (terms, width), lambda: self._matrix(name, width, terms).T)
        return self.matmul(x, weights)

    def dense(self, x: Tensor, name: str, width: int, gelu: bool = False) -> Tensor:
        y = self.project(x, name, width) + self._vector(data.bias, name, width)
        return y.apply(ops.Gelu()) if gelu else y

    def heads(self, x: Tensor, name: str, count: int) -> list[Tensor]:
        parts = (self.dense(x, name + part, _last(x)) for part in "qkv")
        return [part.unflatten(2, (count, _last(x) // count)).moveaxis(2, 1) for part in parts]

    def attention(self, q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
        if causal or q.shape[1] != k.shape[1]:
            return attention(q, k, v, causal=causal)
        return ((q @ k.T) * (1 / math.sqrt(_last(q)))).apply(
            ops.Softmax()
        ) @ v  # As exporters spell it.

    def join_heads(self, x: Tensor) -> Tensor:
        return x.moveaxis(1, 2).flatten(2)

    def conv(self, x: Tensor, name: str, form: Filter, residual: Tensor | None = None) -> Tensor:
        shape = form.window, form.window, _last(x), form.outputs
        matrix = partial(self._matrix, name, form.outputs, form.window**2 * _last(x))
        filters = self._stored(name, shape, lambda: matrix().T.reshape(shape))
        y = x.apply(ops.Conv(**_window(form.window, form.stride)), filters)
        y += self._vector(data.bias, name, form.outputs)
        y = y if residual is None else y + residual
        return y.apply(ops.Relu()) if form.relu else y

    def max_pool(self, x: Tensor) -> Tensor:
        return x.apply(ops.Pool("max", (3, 3), **_window(3, 2)))

    def mean_pool(self, x: Tensor) -> Tensor:
        return x.mean(1, 2)

    def embed(self, ids: Tensor, width: int) -> Tensor:
        words, places = (
            self._stored(name, (rows, width), partial(self._matrix, name, rows, width))
            for name, rows in (("words", VOCABULARY), ("places", POSITIONS))
        )
        return words.take(ids) + places.slice(0, 0, ids.shape[1])

    def norm(self, x: Tensor, name: str) -> Tensor:
        both = (self._vector(draw, name, _last(x)) for draw in (data.gain, data.bias))
        return x.apply(ops.LayerNorm(), *both)

    def softmax(self, x: Tensor) -> Tensor:
        return x.apply(ops.Softmax())

    def _matrix(self, name: str, results: int, terms: int) -> Any:
        pattern = data.narrowed(data.tile(name, self._kind, terms, self._copy), self._dtype)
        return data.repeated(pattern, results, terms)

    def _vector(self, draw: Callable[[str, int], Array], name: str, size: int) -> Tensor:
        values = data.narrowed(draw(name, size), self._dtype)
        return self._stored(f"{name}.{draw.__name__}", (size,), lambda: values)

    def _stored(self, name: str, shape: tuple[int, ...], load: Callable[[], Array]) -> Tensor:
        if name not in self._weights:
            self._weights[name] = stored(self._g, name, shape, self._dtype, load)
        return self._weights[name]


def _last(x: Tensor) -> int:
    size = x.shape[-1]
    assert isinstance(size, int)
    return size


def _window(size: int, stride: int) -> dict[str, Any]:
    pads = dict.fromkeys(("low", "high"), (size // 2,) * 2)
    return {"strides": (stride,) * 2, "dilations": (1, 1), "channels_last": True, **pads}


def kernel_program(kernel: Kernel) -> Program:
    """As bundle/kernels.py describes it. Each copy has inputs of its own, so that none is merged."""
    types = [TensorType(shape, data.PORTS[kernel.kind]) for shape in kernel.inputs]
    ports = {f"x{i}": kind for i, kind in enumerate(types * kernel.copies)}
    ports["places"] = TensorType((dims.symbol("places"),), I64)
    program = Program.create(ports, imported=True)
    program.bounds = {"places": (1, MOST_PLACES)}
    g = Builder(program)
    *inputs, places = (Tensor(g, value) for value in program.main.inputs)
    sets = [HexirLayers(g, kernel.kind, copy) for copy in range(kernel.sets)]
    results = [
        kernel.apply(sets[copy % len(sets)], *inputs[copy * len(types) :][: len(types)])
        for copy in range(kernel.copies)
    ]
    program.set_outputs({"y": total(x.flatten().take(places).cast(F32) for x in results).value})
    return program


def model_program(model: Model) -> Program:
    """In f32 between ports of the model's type: `-precision` does the rest, as for a user's model."""
    dtype = data.PORTS[model.kind]
    tokens = TensorType((dims.symbol("batch"), dims.symbol("length")), I64)
    port = tokens if model.most_tokens else TensorType(model.shapes[0], dtype)
    program = Program.create({"x": port}, imported=True)
    if model.most_tokens:
        batch, length = model.most_tokens
        program.bounds = {"batch": (1, batch), "length": (1, length)}
    g = Builder(program)
    x = Tensor(g, program.main.inputs[0])
    y = model.apply(HexirLayers(g, "f32"), x if model.most_tokens else x.cast(F32))
    program.set_outputs({"y": y.cast(dtype).value})
    return program


def decoder_program(model: Decoder) -> Program:
    """By the front end of language models, as from a GGUF file."""
    matrices, norms = {"model.embed_tokens": (model.vocabulary, model.width)}, ["model.norm"]
    for layer in (f"model.layers.{number}." for number in range(model.layers)):
        matrices |= {layer + name: shape for name, shape in model.matrices.items()}
        norms += [f"{layer}input_layernorm", f"{layer}post_attention_layernorm"]
    tensors = {
        name: StoredTensor("Q4_0", shape, partial(data.ggml_rows, name, "q4", *shape))
        for name, shape in matrices.items()
    }
    for name in norms:
        tensors[name] = StoredTensor("F32", (model.width,), partial(data.gain, name, model.width))
    sizes = {key: size for key, size in vars(model).items() if key != "context"}
    config = Config(**sizes, head_size=model.head_size, context_limit=model.context)
    named = {f"{name}.weight": tensor for name, tensor in tensors.items()}
    no_text: Any = None
    return build_program(Checkpoint(config, named, no_text), model.context)
