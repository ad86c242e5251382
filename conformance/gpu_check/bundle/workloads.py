"""What is timed. Each is written once, in `Layers`, of which Hexir, NumPy and PyTorch have a form."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

from conformance.gpu_check.bundle import data

Shape = tuple[int, ...]
VOCABULARY, POSITIONS = 30522, 512
MOST_PLACES = 1 << 16
"""How many of a single op's results are checked."""

# About an H100's operations and bytes in a microsecond. They only decide how long a run is.
_FLOPS = {"f32": 5e7, "f64": 3e7, "tf32": 3e8, "int8": 1e9}
_HALF_FLOPS, _BYTES = 6e8, 3e6
_RUN_MICROSECONDS = 400
_BEYOND_CACHE = 128 << 20


class Layers(Protocol):
    """Weights are drawn from their names. Images are [batch, height, width, channels]."""

    def matmul(self, a: Any, b: Any) -> Any: ...
    def project(self, x: Any, name: str, width: int) -> Any: ...
    def dense(self, x: Any, name: str, width: int, gelu: bool = False) -> Any:
        """With a bias."""

    def heads(self, x: Any, name: str, count: int) -> list[Any]:
        """The queries, keys and values [batch, count, length, size]: three dense layers."""

    def attention(self, q: Any, k: Any, v: Any, causal: bool = False) -> Any: ...
    def join_heads(self, x: Any) -> Any: ...
    def conv(self, x: Any, name: str, form: Filter, residual: Any = None) -> Any: ...
    def max_pool(self, x: Any) -> Any:
        """3 by 3, with a stride of 2."""

    def mean_pool(self, x: Any) -> Any: ...
    def embed(self, ids: Any, width: int) -> Any: ...
    def norm(self, x: Any, name: str) -> Any: ...
    def softmax(self, x: Any) -> Any: ...


@dataclass(frozen=True)
class Filter:
    """It has a bias, and is padded by half its window."""

    outputs: int
    window: int = 1
    stride: int = 1
    relu: bool = True


@dataclass(frozen=True)
class Kernel:
    """One op. Its module has many copies of it, so that a run is long beside the cost of starting it."""

    kind: str
    inputs: list[Shape]
    apply: Callable[..., Any]
    flops: int
    bytes: int
    is_streamed: bool = False
    """Whether a model reads its bytes once for each token, and so never from the cache."""
    most_copies: int = 32

    @property
    def copies(self) -> int:
        time = max(self.flops / _FLOPS.get(self.kind, _HALF_FLOPS), self.bytes / _BYTES)
        return min(math.ceil(_RUN_MICROSECONDS / time), self.most_copies)

    @property
    def sets(self) -> int:
        """How many sets of weights and inputs the copies take in turn."""
        return min(math.ceil(_BEYOND_CACHE / self.bytes), self.copies) if self.is_streamed else 1


@dataclass(frozen=True)
class Model:
    kind: str
    apply: Callable[[Layers, Any], Any]
    shapes: list[Shape]
    """Of the inputs that it is run with."""
    most_tokens: tuple[int, int] | None = None
    """If it takes tokens, the greatest batch and length that it is compiled for."""

    def input(self, shape: Shape) -> data.Array:
        if self.most_tokens:
            return data.integers("tokens", VOCABULARY, *shape)
        # Each image has a colour, and is bright enough that the biases do not hide it.
        image = data.random("image", *shape) + data.random("colour", shape[0], 1, 1, shape[-1])
        return data.narrowed(64 * image, data.PORTS[self.kind])


@dataclass(frozen=True)
class Decoder:
    """A Llama in Q4_0, whose head is its embedding."""

    vocabulary: int
    width: int
    mlp_width: int
    layers: int
    heads: int
    kv_heads: int
    context: int = 4096
    rope_base: float = 1e5
    epsilon: float = 1e-5

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    @property
    def matrices(self) -> dict[str, tuple[int, int]]:
        """Each layer's, as [results, terms]."""
        width, kv_width = self.width, self.kv_heads * self.head_size
        return {
            **{f"self_attn.{x}_proj": (width if x in "qo" else kv_width, width) for x in "qkvo"},
            **{f"mlp.{x}_proj": (self.mlp_width, width) for x in ("gate", "up")},
            "mlp.down_proj": (width, self.mlp_width),
        }

    def token_bytes(self, past: int) -> int:
        """The weights, and the keys and values in f16."""
        weights = self.layers * sum(map(math.prod, self.matrices.values()))
        cached = self.layers * 2 * self.kv_heads * self.head_size * past
        return _weight_bytes("q4", weights + self.vocabulary * self.width) + 2 * cached


def encoder(layers: Layers, ids: Any, width: int, heads: int, depth: int) -> Any:
    """BERT."""
    x = layers.norm(layers.embed(ids, width), "embeddings")
    for n in range(depth):
        mixed = layers.join_heads(layers.attention(*layers.heads(x, f"{n}.", heads)))
        x = layers.norm(layers.dense(mixed, f"{n}.out", width) + x, f"{n}.first")
        hidden = layers.dense(x, f"{n}.up", 4 * width, gelu=True)
        x = layers.norm(layers.dense(hidden, f"{n}.down", width) + x, f"{n}.second")
    return x


def resnet(layers: Layers, x: Any, width: int, stages: Shape, classes: int) -> Any:
    """With batch norm folded into the filters."""
    x = layers.max_pool(layers.conv(x, "stem", Filter(width, 7, 2)))
    for stage, blocks in enumerate(stages):
        inner = width << stage
        for block in range(blocks):
            name, stride = f"{stage}.{block}", 2 if stage and not block else 1
            y = layers.conv(x, f"{name}.reduce", Filter(inner))
            y = layers.conv(y, f"{name}.mix", Filter(inner, 3, stride))
            if not block:
                x = layers.conv(x, f"{name}.shortcut", Filter(4 * inner, 1, stride, relu=False))
            x = layers.conv(y, f"{name}.expand", Filter(4 * inner), residual=x)
    return layers.dense(layers.mean_pool(x), "classes", classes)


def _weight_bytes(kind: str, count: int) -> int:
    if kind in data.QUANTISED:
        return count // data.BLOCK * (4 * data.QUANTISED[kind] + 2)
    return count * data.PORTS[kind].itemsize


def _square(kind: str, size: int) -> dict[str, Kernel]:
    """Both operands are inputs."""
    work = 2 * size**3, 3 * _weight_bytes(kind, size**2)
    kernel = Kernel(kind, [(size, size)] * 2, lambda layers, a, b: layers.matmul(a, b), *work)
    return {f"product-{kind}-{size}": kernel}


def _product(kind: str, m: int, k: int, n: int) -> dict[str, Kernel]:
    size = _weight_bytes(kind, k * n) + m * (k + n) * data.PORTS[kind].itemsize
    name = f"matvec-{kind}-{k}x{n}" if m == 1 else f"product-{kind}-{m}x{k}x{n}"
    work = 2 * m * k * n, size, m == 1
    return {name: Kernel(kind, [(m, k)], lambda layers, x: layers.project(x, "w", n), *work)}


def _conv(kind: str, batch: int, side: int, channels: int, form: Filter) -> dict[str, Kernel]:
    shape, pixels = (batch, side, side, channels), batch * (side // form.stride) ** 2
    weights = form.window**2 * channels * form.outputs
    size = _weight_bytes(kind, math.prod(shape) + weights + pixels * form.outputs)
    work = 2 * pixels * weights, size
    name = f"conv-{kind}-{batch}x{side}x{channels}-{form.window}x{form.window}x{form.outputs}"
    return {name: Kernel(kind, [shape], lambda layers, x: layers.conv(x, "w", form), *work)}


def _attention(kind: str, use: str, q: Shape, kv: Shape) -> dict[str, Kernel]:
    causal = use == "prompt"
    flops = (2 if causal else 4) * math.prod(q) * kv[2]
    work = flops, 2 * _weight_bytes(kind, math.prod(q) + math.prod(kv)), use == "token"
    kernel = Kernel(kind, [q, kv, kv], lambda layers, *x: layers.attention(*x, causal), *work)
    return {f"attention-{kind}-{use}-{q[0]}x{q[1]}x{kv[2]}x{q[3]}": kernel}


def _rows(op: str, kind: str, rows: int, length: int) -> dict[str, Kernel]:
    def apply(layers: Layers, x: Any) -> Any:
        return layers.softmax(x) if op == "softmax" else layers.norm(x, "w")

    kernel = Kernel(kind, [(rows, length)], apply, 0, 2 * _weight_bytes(kind, rows * length))
    return {f"{op}-{kind}-{rows}x{length}": kernel}


def _joined(*tables: dict[str, Any]) -> dict[str, Any]:
    return {name: workload for table in tables for name, workload in table.items()}


def _encoders(name: str, **sizes: Any) -> dict[str, Model]:
    apply = partial(encoder, **sizes)
    shapes: list[Shape] = [(1, 128), (32, 128)]
    return {f"{name}-{kind}": Model(kind, apply, shapes, (32, 512)) for kind in ("f32", "f16")}


def _resnets(name: str, shape: Shape, **sizes: Any) -> dict[str, Model]:
    apply = partial(resnet, **sizes)
    return {f"{name}-{kind}-{shape[0]}": Model(kind, apply, [shape]) for kind in ("f32", "f16")}


# The sizes of BERT-base and MiniLM, of ResNet-50, and of Llama-3-8B and SmolLM2-135M.
FULL: dict[str, Kernel | Model | Decoder] = _joined(
    _encoders("minilm", width=384, heads=12, depth=6),
    _encoders("bert", width=768, heads=12, depth=12),
    *(
        _resnets("resnet50", (batch, 224, 224, 3), width=64, stages=(3, 4, 6, 3), classes=1000)
        for batch in (1, 32)
    ),
    {"smollm-q4": Decoder(49152, 576, 1536, 30, 9, 3)},
    {"llama-q4": Decoder(32768, 4096, 14336, 8, 32, 8)},  # A quarter of its layers and its head.
    *(_square(kind, 4096) for kind in ("f32", "tf32", "f16", "bf16")),
    *(_square(kind, 1024) for kind in ("f32", "f16", "f64")),
    _product("int8", 4096, 4096, 4096),
    *(_product(kind, 4096, 768, 3072) for kind in ("f32", "f16", "int8")),
    *(_product(kind, 128, 384, 1536) for kind in ("f32", "f16", "int8")),
    *(_product(kind, 128, 3072, 768) for kind in ("f32", "f16")),
    _product("q4", 512, 4096, 4096),
    *(_conv(kind, 32, 28, 128, Filter(128, 3)) for kind in ("f32", "f16")),
    _conv("f16", 32, 56, 64, Filter(256)),
    _conv("f16", 1, 14, 256, Filter(256, 3)),
    *(_product(kind, 1, 4096, 14336) for kind in ("q4", "q8", "f16")),
    *(_product("q4", 1, k, n) for k, n in ((14336, 4096), (4096, 4096), (576, 3072), (1536, 576))),
    *(_attention(kind, "encoder", *[(32, 12, 128, 64)] * 2) for kind in ("f32", "f16")),
    _attention("f16", "prompt", (1, 32, 2048, 128), (1, 8, 2048, 128)),
    _attention("f16", "token", (1, 32, 1, 128), (1, 8, 2048, 128)),
    _attention("f16", "token", (1, 9, 1, 64), (1, 3, 2048, 64)),
    *(_rows("norm", kind, 4096, 768) for kind in ("f32", "f16")),
    _rows("norm", "f32", 1, 32),
    _rows("softmax", "f32", 4096, 1024),
)
_SMALL_KERNELS = _joined(
    _square("f32", 32),
    _product("bf16", 32, 32, 16),
    _product("int8", 32, 32, 16),
    _product("q8", 1, 64, 16),
    _conv("f16", 1, 4, 8, Filter(16, 3)),
    _attention("f16", "prompt", (1, 2, 8, 16), (1, 1, 8, 16)),
    _rows("softmax", "f32", 1, 32),
)
SMALL: dict[str, Kernel | Model | Decoder] = _joined(
    {
        "bert-f16": Model(
            "f16", partial(encoder, width=16, heads=2, depth=1), [(1, 3), (2, 8)], (2, 8)
        )
    },
    {"resnet-f32": Model("f32", partial(resnet, width=4, stages=(1,), classes=8), [(1, 8, 8, 3)])},
    {"llama-q4": Decoder(64, 64, 64, 1, 4, 2, context=32)},
    {name: replace(kernel, most_copies=2) for name, kernel in _SMALL_KERNELS.items()},
)
