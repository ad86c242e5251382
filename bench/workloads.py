"""What `compare.py` times, and beside which peers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from models import EXPORTED, fetch

MODELS = ("minilm", "resnet50", "vit", "distilgpt2")
PRETRAINED = {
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
            pretrained=PRETRAINED[name],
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


def _prompt(path: Path, length: int) -> dict[str, Any]:
    """Tokens for a decoder, and an empty past."""
    inputs = {
        port.name: np.zeros([n.dim_value for n in port.type.tensor_type.shape.dim], np.float32)
        for port in onnx.load(path, load_external_data=False).graph.input
    }
    return inputs | {"input_ids": rng.integers(1000, 30000, (1, length))}


def generation(folder: Path) -> Iterator[Workload]:
    """Greedy decoding, with past keys and values, after a prompt of 8 tokens."""
    path = fetch("distilgpt2_decoder", folder)
    inputs = _prompt(path, 8)
    yield Workload("distilgpt2, 32 tokens", path, inputs, ("onnxruntime",), generates=True)


def zoo_inputs(folder: Path) -> dict[str, dict[str, Any]]:
    def noise(*shape: int, name: str = "x") -> dict[str, Any]:
        return {name: rng.standard_normal(shape, np.float32)}

    text, _ = _sentences(1, 128)
    phonemes = rng.integers(1, 100, (1, 60))
    return {
        **dict.fromkeys(("minilm", "minilm_int8", "minilm_q4"), text),
        "distilgpt2_decoder": _prompt(fetch("distilgpt2_decoder", folder), 64),
        "whisper_encoder": noise(1, 80, 3000, name="input_features"),
        "wav2vec2": noise(1, 16000),
        **dict.fromkeys(("lstm", "gru"), noise(1, 400, 80)),
        **dict.fromkeys(("mobilenet_v2", "efficientnet_b0"), noise(2, 3, 224, 224)),
        "convnext_tiny": noise(1, 3, 224, 224),
        "resnet50_qdq": noise(1, 3, 224, 224, name="pixel_values"),
        **dict.fromkeys(("segformer_b0", "deeplab_v3", "upernet"), noise(1, 3, 256, 320)),
        "detr_dynamic": noise(1, 3, 256, 320),
        "yolo": noise(1, 3, 384, 640),
        # With no noise, Piper's two engines say the same.
        "piper": {
            "input": phonemes,
            "input_lengths": np.array(phonemes.shape[1:]),
            "scales": np.array([0, 1, 0], np.float32),
        },
        "kokoro_int8": {
            "input_ids": phonemes[:, :8],
            "style": 0.1 * noise(1, 256)["x"],
            "speed": np.ones(1, np.float32),
        },
    }


def zoo(folder: Path) -> Iterator[Workload]:
    """Many architectures, with no size fixed that the file leaves open."""
    for name, inputs in zoo_inputs(folder).items():
        yield Workload(name, fetch(name, folder), inputs, ("onnxruntime",))


SUITES: dict[str, Callable[[Path], Iterator[Workload]]] = {
    suite.__name__: suite for suite in (models, matmuls, dynamic, quantised, generation, zoo)
}
