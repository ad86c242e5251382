"""What `compare.py` times, and beside which peers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from models import EXPORTED, fetch

MODELS = ("minilm", "resnet50", "vit", "distilgpt2")
_PRETRAINED = {
    "minilm": ("AutoModel", "sentence-transformers/all-MiniLM-L6-v2"),
    "resnet50": ("AutoModelForImageClassification", EXPORTED["resnet50"][0]),
    "vit": ("AutoModelForImageClassification", EXPORTED["vit"][0]),
    "distilgpt2": ("AutoModelForCausalLM", EXPORTED["distilgpt2"][0]),
}
_MATMULS = (
    (256, 256, 256, "float32"),
    (1024, 1024, 1024, "float32"),
    (2048, 2048, 2048, "float32"),
    (128, 384, 1536, "float32"),
    (1, 768, 3072, "float32"),
    (33, 100000, 33, "float32"),
    (1024, 1024, 1024, "float64"),
)
rng = np.random.default_rng(0)


@dataclass(frozen=True)
class Workload:
    name: str
    model: Path
    inputs: dict[str, Any]
    peers: tuple[str, ...]
    """Results are compared with the first one's."""
    dims: dict[str, int] = field(default_factory=dict)
    static_dims: dict[str, int] = field(default_factory=dict)
    """If given, Hexir with these sizes fixed is one more peer."""
    pretrained: tuple[str, str] | None = None
    generates: bool = False


def _sentences(batch: int, length: int) -> tuple[dict[str, Any], dict[str, int]]:
    ids = rng.integers(1000, 30000, (batch, length))
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    return inputs, {"batch_size": batch, "sequence_length": length}


def models(folder: Path) -> Iterator[Workload]:
    text, sizes = _sentences(1, 128)
    image = {"pixel_values": rng.standard_normal((1, 3, 224, 224), np.float32)}
    inputs = {"minilm": text, "distilgpt2": {"input_ids": text["input_ids"]}}
    for name in MODELS:
        yield Workload(
            name,
            fetch(name, folder),
            inputs.get(name, image),
            ("onnxruntime", "openvino", "pytorch"),
            sizes if name == "minilm" else {},
            pretrained=_PRETRAINED[name],
        )


def matmuls(folder: Path) -> Iterator[Workload]:
    """Both operands are inputs, so nothing is packed ahead."""
    for m, k, n, dtype in _MATMULS:
        kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        shapes = {"a": (m, k), "b": (k, n), "c": (m, n)}
        a, b, c = (
            onnx.helper.make_tensor_value_info(x, kind, shape) for x, shape in shapes.items()
        )
        graph = onnx.helper.make_graph(
            [onnx.helper.make_node("MatMul", "ab", "c")], "mm", [a, b], [c]
        )
        name = f"{m}x{k}x{n} {dtype}"
        onnx.save(onnx.helper.make_model(graph), path := folder / f"matmul {name}.onnx")
        inputs = {x: rng.standard_normal(shapes[x]).astype(dtype) for x in "ab"}
        yield Workload(name, path, inputs, ("numpy", "pytorch"))


def dynamic(folder: Path) -> Iterator[Workload]:
    """MiniLM with no size fixed."""
    for batch, length in ((1, 7), (1, 77), (1, 128), (8, 200)):
        inputs, sizes = _sentences(batch, length)
        static = sizes if length == 128 else {}
        yield Workload(
            f"minilm {batch}x{length}",
            fetch("minilm", folder),
            inputs,
            ("onnxruntime",),
            {},
            static,
        )


def quantised(folder: Path) -> Iterator[Workload]:
    inputs, sizes = _sentences(1, 128)
    yield Workload("minilm int8", fetch("minilm_int8", folder), inputs, ("onnxruntime",), sizes)


def generation(folder: Path) -> Iterator[Workload]:
    """Greedy decoding, with past keys and values, after a prompt of 8 tokens."""
    path = fetch("distilgpt2_decoder", folder)
    inputs = {
        port.name: np.zeros([n.dim_value for n in port.type.tensor_type.shape.dim], np.float32)
        for port in onnx.load(path, load_external_data=False).graph.input
    }
    inputs["input_ids"] = rng.integers(1000, 30000, (1, 8))
    yield Workload("distilgpt2, 32 tokens", path, inputs, ("onnxruntime",), generates=True)


SUITES: dict[str, Callable[[Path], Iterator[Workload]]] = {
    suite.__name__: suite for suite in (models, matmuls, dynamic, quantised, generation)
}
