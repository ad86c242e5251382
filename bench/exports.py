"""Writes models with `torch.onnx.export`, and their other forms with ONNX Runtime's tools."""

import itertools
import tempfile
from pathlib import Path
from typing import Any

import architectures
import numpy as np
import onnx
import torch
import transformers
from models import fetch
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16


class _Fields(torch.nn.Module):
    """A model of one input that gives some fields of its result."""

    def __init__(self, model: torch.nn.Module, fields: list[str]) -> None:
        super().__init__()
        self.model = model
        self.fields = fields

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        result = self.model(x)
        return [getattr(result, field) for field in self.fields]


class _Tensors(torch.nn.Module):
    """A model that gives a list of tensors, or else the logits and boxes among its fields."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> Any:
        result = self.model(x)
        if isinstance(result, list):
            return result
        return [result[field] for field in ("logits", "pred_boxes") if field in result]


class _Images(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self) -> None:
        images = np.random.default_rng(0).standard_normal((2, 1, 3, 224, 224), np.float32)
        self.feeds = ({"pixel_values": image} for image in images)

    def get_next(self) -> Any:
        return next(self.feeds, None)


class _Step(torch.nn.Module):
    """New tokens and the past keys and values in; the next token's logits and a longer past out."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor, past: list[torch.Tensor]) -> list[torch.Tensor]:
        cache = _cache(past)
        logits = self.model(tokens, past_key_values=cache, use_cache=True, logits_to_keep=1).logits
        return [logits, *_tensors(cache)]


class _Listen(torch.nn.Module):
    """Whisper's encoder, and then the keys and values that each layer of its decoder attends to."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, features: torch.Tensor) -> list[torch.Tensor]:
        heard = self.model.encoder(features).last_hidden_state
        attentions = [layer.encoder_attn for layer in self.model.decoder.layers]
        return [
            project(heard).unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)
            for attention in attentions
            for project in (attention.k_proj, attention.v_proj)
        ]


class _Transcribe(torch.nn.Module):
    """A `_Step` of Whisper's decoder, which also takes what `_Listen` gives."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, tokens: torch.Tensor, heard: list[torch.Tensor], past: list[torch.Tensor]
    ) -> list[torch.Tensor]:
        own = _cache(past)
        cache = transformers.EncoderDecoderCache(own, _cache(heard))
        # The encoder's result must be there, but with its keys and values cached it is not read.
        hidden = self.model.model.decoder(tokens, None, heard[0], cache, use_cache=True)
        return [self.model.proj_out(hidden.last_hidden_state[:, -1]), *_tensors(own)]


def image_classifier(repository: str, path: Path) -> None:
    model = _load(transformers.AutoModelForImageClassification, repository)
    _export(model, "pixel_values", torch.randn(1, 3, 224, 224), ["logits"], path)


def object_detector(repository: str, path: Path) -> None:
    """DETR, with transformers' own ResNet. Its weights are named for timm's, which needs torchvision."""
    names = {r"model\.conv1": "model.embedder.embedder.convolution"}
    names[r"model\.bn1"] = "model.embedder.embedder.normalization"
    parts = {"downsample.0": "shortcut.convolution", "downsample.1": "shortcut.normalization"}
    for i in range(3):
        parts[f"conv{i + 1}"] = f"layer.{i}.convolution"
        parts[f"bn{i + 1}"] = f"layer.{i}.normalization"
    for stage, (theirs, ours) in itertools.product(range(4), parts.items()):
        names[rf"layer{stage + 1}\.(\d+)\.{theirs}"] = rf"encoder.stages.{stage}.layers.\1.{ours}"
    model = _load(
        transformers.AutoModelForObjectDetection,
        repository,
        backbone_config=transformers.ResNetConfig(out_features=["stage4"]),
        key_mapping=names,
    )
    _export(model, "pixel_values", torch.randn(1, 3, 480, 640), ["logits", "pred_boxes"], path)


def speech_encoder(repository: str, path: Path) -> None:
    model = _load(transformers.AutoModel, repository).encoder
    features = torch.randn(1, model.config.num_mel_bins, 3000)
    _export(model, "input_features", features, ["last_hidden_state"], path)


def whisper_encode(repository: str, path: Path) -> None:
    model = _load(transformers.AutoModel, repository)
    torch.onnx.export(
        _Listen(model).eval(),
        (torch.randn(1, model.config.num_mel_bins, 3000),),
        path,
        input_names=["input_features"],
        output_names=_names("heard", model.config.decoder_layers),
        verbose=False,
    )


def whisper_decode(repository: str, path: Path) -> None:
    model = _load(transformers.AutoModelForSpeechSeq2Seq, repository)
    config = model.config
    layers, heads = config.decoder_layers, config.decoder_attention_heads
    heard, past = (
        [torch.randn(1, heads, length, config.d_model // heads) for _ in range(2 * layers)]
        for length in (config.max_source_positions, 5)
    )
    torch.onnx.export(
        _Transcribe(model).eval(),
        (torch.randint(1000, (1, 3)), heard, past),
        path,
        input_names=["input_ids", *_names("heard", layers), *_names("past", layers)],
        output_names=["logits", *_names("present", layers)],
        dynamic_shapes=({1: "new"}, [None] * len(heard), [{2: "past"}] * len(past)),
        verbose=False,
    )


def language_model(repository: str, path: Path) -> None:
    model = _load(transformers.AutoModelForCausalLM, repository, use_cache=False)
    _export(model, "input_ids", torch.randint(1000, (1, 128)), ["logits"], path)


def decoder(repository: str, path: Path) -> None:
    step = _Step(_load(transformers.AutoModelForCausalLM, repository)).eval()
    tokens = torch.randint(1000, (1, 3))
    with torch.no_grad():
        _, *past = step(torch.randint(1000, (1, 5)), [])
    layers = len(past) // 2
    torch.onnx.export(
        step,
        (tokens, past),
        path,
        input_names=["input_ids", *_names("past_key_values", layers)],
        output_names=["logits", *_names("present", layers)],
        dynamic_shapes=({1: "sequence_length"}, [{2: "past_length"}] * len(past)),
        verbose=False,
    )


def f16_decoder(repository: str, path: Path) -> None:
    """The past and the logits are f16 too, and the weights are in the one file."""
    with tempfile.TemporaryDirectory() as folder:
        decoder(repository, wide := Path(folder) / path.name)
        onnx.save(convert_float_to_float16(onnx.load(wide)), path)


def untrained(architecture: str, path: Path) -> None:
    """With every size dynamic, by the older exporter, which wrote most of the hub's files."""
    model, example, axes = architectures.build(architecture)
    torch.onnx.export(
        _Tensors(model).eval(),
        (example,),
        path,
        input_names=["x"],
        dynamic_axes={"x": axes},
        opset_version=17,
        dynamo=False,
    )


def suppressing_detector(architecture: str, path: Path) -> None:
    """A network that gives scores and boxes, and then NonMaxSuppression.

    About 4% of the scores are over the threshold, which is more than in a trained detector.
    """
    untrained(architecture, path)
    model = onnx.load(path)
    graph, settings = (
        model.graph,
        {"most": 100, "overlap": np.float32(0.5), "least": np.float32(0.9)},
    )
    graph.initializer.extend(
        onnx.numpy_helper.from_array(np.array([value]), name) for name, value in settings.items()
    )
    scores, boxes = (output.name for output in graph.output)
    graph.node.append(
        onnx.helper.make_node("NonMaxSuppression", [boxes, scores, *settings], ["kept"])
    )
    graph.output.append(
        onnx.helper.make_tensor_value_info("kept", onnx.TensorProto.INT64, ["count", 3])
    )
    onnx.save(model, path)


def four_bits(source: str, path: Path) -> None:
    quantiser = MatMulNBitsQuantizer(
        onnx.load(fetch(source, path.parent)), block_size=32, is_symmetric=True
    )
    quantiser.process()
    onnx.save(quantiser.model.model, path)


def static_int8(source: str, path: Path) -> None:
    """An image classifier in the QDQ form, with a scale for each channel of a filter."""
    model = onnx.load(fetch(source, path.parent))
    quantization.quantize_static(
        model, path, _Images(), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )


def _cache(tensors: list[torch.Tensor]) -> transformers.DynamicCache:
    cache = transformers.DynamicCache()
    for layer, (keys, values) in enumerate(zip(tensors[::2], tensors[1::2], strict=True)):
        cache.update(keys, values, layer)
    return cache


def _tensors(cache: transformers.DynamicCache) -> list[torch.Tensor]:
    return [x for layer in cache.layers for x in (layer.keys, layer.values)]


def _names(prefix: str, layers: int) -> list[str]:
    return [f"{prefix}.{layer}.{part}" for layer in range(layers) for part in ("key", "value")]


def _load(kind: Any, repository: str, **settings: Any) -> Any:
    return kind.from_pretrained(repository, dtype=torch.float32, **settings)


def _export(
    model: torch.nn.Module, name: str, example: torch.Tensor, fields: list[str], path: Path
) -> None:
    wrapped = _Fields(model, fields).eval()
    torch.onnx.export(
        wrapped, (example,), path, input_names=[name], output_names=fields, verbose=False
    )
