"""PyTorch at its best, and through it cuBLAS, cuDNN and its own attention kernels."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from conformance.gpu_check.bundle import data
from conformance.gpu_check.bundle.data import Array
from conformance.gpu_check.bundle.workloads import POSITIONS, VOCABULARY, Filter

torch: Any = None
with suppress(ImportError):
    torch = importlib.import_module("torch")
    functional = torch.nn.functional
    importlib.import_module("torch.nn.attention")

_TYPES = {"f64": "float64", "f16": "float16", "bf16": "bfloat16", "int8": "int8"}


def has_gpu() -> bool:
    return bool(torch and torch.cuda.is_available())


class TorchLayers:
    """In true f32 and with plain ops, as a reference. It keeps no weights."""

    _attention_kernels: tuple[str, ...] = ("FLASH_ATTENTION", "EFFICIENT_ATTENTION", "MATH")
    """The first that takes the inputs is used."""

    def __init__(self, kind: str, copy: int = 0) -> None:
        self.xp, self.dtype = torch, torch.float32
        self._kind, self._copy = kind, copy
        self._device = "cuda" if has_gpu() else "cpu"
        self._layout = torch.contiguous_format
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = False

    def take(self, array: Array) -> Any:
        if array.dtype == np.int64:
            return torch.from_numpy(array).to(self._device)
        return torch.from_numpy(data.widened(array, np.float32)).to(self._device).to(self.dtype)

    def give(self, x: Any) -> Any:
        return x.float().cpu().numpy()

    def matrix(self, name: str, results: int, terms: int) -> Any:
        pattern = self.take(data.tile(name, self._kind, terms, self._copy))
        return data.repeated(pattern, results, terms).contiguous()

    def matmul(self, a: Any, b: Any) -> Any:
        return a @ b

    def project(self, x: Any, name: str, width: int) -> Any:
        weights = self._kept(name, lambda: self.matrix(name, width, x.shape[-1]))
        if x.dtype == torch.int8:
            return torch._int_mm(x, weights.T)
        return functional.linear(x, weights)

    def dense(self, x: Any, name: str, width: int, gelu: bool = False) -> Any:
        y = functional.linear(x, *self._dense([name], width, x.shape[-1]))
        return functional.gelu(y) if gelu else y

    def heads(self, x: Any, name: str, count: int) -> list[Any]:
        batch, length, width = x.shape
        y = functional.linear(x, *self._dense([name + part for part in "qkv"], width, width))
        return list(y.view(batch, length, 3, count, -1).permute(2, 0, 3, 1, 4))

    def attention(self, q: Any, k: Any, v: Any, causal: bool = False) -> Any:
        shared = {"enable_gqa": True} if k.shape[1] != q.shape[1] else {}
        choice = torch.nn.attention
        order = [getattr(choice.SDPBackend, name) for name in self._attention_kernels]
        with choice.sdpa_kernel(order, set_priority=True):
            return functional.scaled_dot_product_attention(q, k, v, is_causal=causal, **shared)

    def join_heads(self, x: Any) -> Any:
        return x.transpose(1, 2).flatten(2)

    def conv(self, x: Any, name: str, form: Filter, residual: Any = None) -> Any:
        def draw() -> tuple[Any, Any]:
            weights, bias = self._dense([name], form.outputs, form.window**2 * x.shape[-1])
            return self._image(weights.view(form.outputs, form.window, form.window, -1)), bias

        residual = None if residual is None else self._image(residual)
        weights, bias = self._kept(f"{name} filter", draw)
        return self._convolve(self._image(x), weights, bias, form, residual).permute(0, 2, 3, 1)

    def max_pool(self, x: Any) -> Any:
        return functional.max_pool2d(self._image(x), 3, 2, 1).permute(0, 2, 3, 1)

    def mean_pool(self, x: Any) -> Any:
        return x.mean((1, 2))

    def embed(self, ids: Any, width: int) -> Any:
        words = self._kept("words", lambda: self.matrix("words", VOCABULARY, width))
        places = self._kept("places", lambda: self.matrix("places", POSITIONS, width))
        return functional.embedding(ids, words) + places[: ids.shape[1]]

    def norm(self, x: Any, name: str) -> Any:
        size = x.shape[-1]
        both = self._kept(name, lambda: [self.take(f(name, size)) for f in (data.gain, data.bias)])
        return functional.layer_norm(x, (size,), *both)

    def softmax(self, x: Any) -> Any:
        return x.softmax(-1)

    def _kept(self, name: str, draw: Callable[[], Any]) -> Any:
        return draw()

    def _dense(self, names: list[str], width: int, terms: int) -> Any:
        """The weights and the bias of these layers as one."""

        def draw() -> tuple[Any, Any]:
            weights = torch.cat([self.matrix(name, width, terms) for name in names])
            return weights, torch.cat([self.take(data.bias(name, width)) for name in names])

        return self._kept(names[0], draw)

    def _image(self, x: Any) -> Any:
        return x.permute(0, 3, 1, 2).contiguous(memory_format=self._layout)

    def _convolve(self, x: Any, weights: Any, bias: Any, form: Filter, residual: Any) -> Any:
        y = functional.conv2d(x, weights, bias, form.stride, form.window // 2)
        y = y if residual is None else y.add_(residual)
        return y.relu_() if form.relu else y


class PlainPeer(TorchLayers):
    """In the workload's own type. cuDNN's kernels for true f32 prefer channels first."""

    def __init__(self, kind: str, copy: int = 0) -> None:
        super().__init__(kind, copy)
        self.dtype = getattr(torch, _TYPES.get(kind, "float32"))
        self._layout = torch.contiguous_format if kind == "f32" else torch.channels_last
        self._weights: dict[str, Any] = {}
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = kind == "tf32"
        torch.backends.cudnn.benchmark = True
        if has_gpu():
            torch.backends.cudnn.benchmark_limit = 5  # Its best guesses, since each takes time.

    def _kept(self, name: str, draw: Callable[[], Any]) -> Any:
        if name not in self._weights:
            self._weights[name] = draw()
        return self._weights[name]


class FusedPeer(PlainPeer):
    """With the bias and the activation inside cuBLASLt's and cuDNN's kernels, and cuDNN's attention."""

    _attention_kernels = ("CUDNN_ATTENTION", *PlainPeer._attention_kernels)

    def __init__(self, kind: str, copy: int = 0) -> None:
        super().__init__(kind, copy)
        self._layout = torch.channels_last

    def dense(self, x: Any, name: str, width: int, gelu: bool = False) -> Any:
        if not gelu:
            return super().dense(x, name, width)
        weights, bias = self._dense([name], width, x.shape[-1])
        y = torch._addmm_activation(bias, x.flatten(0, -2), weights.T, use_gelu=True)
        return y.view(*x.shape[:-1], width)

    def _convolve(self, x: Any, weights: Any, bias: Any, form: Filter, residual: Any) -> Any:
        if not (form.relu and x.is_cuda):
            return super()._convolve(x, weights, bias, form, residual)
        steps = [form.stride] * 2, [form.window // 2] * 2, [1, 1], 1
        if residual is None:
            return torch.cudnn_convolution_relu(x, weights, bias, *steps)
        return torch.cudnn_convolution_add_relu(x, weights, residual, 1.0, bias, *steps)


def captured(run: Callable[[], Any]) -> tuple[Any, Any]:
    """A CUDA graph of `run`, or None with no GPU, and the result, which each replay writes."""
    with torch.inference_mode():
        result = run()  # It draws the weights, and lets cuDNN choose.
        if not has_gpu():
            return None, result
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        torch.cuda.synchronize()
        try:
            with torch.cuda.stream(stream):
                run()
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="relaxed"):
                result = run()
        finally:
            # A failed capture may leave its stream current, where the events would miss the work.
            torch.cuda.set_stream(torch.cuda.default_stream())
        graph.replay()
        return graph, result
