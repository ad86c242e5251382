"""The back end of `torch.compile(model, backend="hexir")`, for inference on CPU tensors."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import torch

from hexir import api
from hexir.errors import HexirError


def backend(
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Sequence[Any]]:
    """`options` are those of `hexir.compile`. Each set of shapes is compiled when first seen.

    Weights arrive as inputs on every call, so a change to them takes effect.
    """
    compiled: dict[Hashable, _Specialised] = {}

    def run(*arguments: Any) -> Sequence[Any]:
        key = tuple((x.shape, x.dtype) if torch.is_tensor(x) else x for x in arguments)
        if key not in compiled:
            compiled[key] = _Specialised(graph, arguments, {"cpu": "native", **(options or {})})
        return compiled[key].run(arguments)

    return run


class _Specialised:
    """A graph with its sizes fixed, which leaves only tensors going in and out."""

    def __init__(
        self, graph: torch.fx.GraphModule, arguments: Sequence[Any], options: Mapping[str, Any]
    ) -> None:
        def forward(*tensors: torch.Tensor) -> list[torch.Tensor]:
            results = graph(*_with_tensors(_without_tensors(arguments), tensors))
            self.results = _without_tensors(results)
            return _tensors(results)

        # Aliases of one tensor would be exported as one input.
        tensors = tuple(x.detach() for x in _tensors(arguments))
        for tensor in tensors:
            if tensor.device.type != "cpu":
                raise HexirError(f"a tensor is on {tensor.device}; use CPU tensors and placement")
        wrapper = torch.nn.Module()
        wrapper.graph, wrapper.forward = graph, forward
        with torch.no_grad():
            self.module = api.compile(torch.export.export(wrapper, tensors), **options)

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        names = (port.name for port in self.module.inputs)
        arrays = self.module.run(dict(zip(names, map(_to_numpy, _tensors(arguments)), strict=True)))
        return _with_tensors(self.results, [_to_torch(array) for array in arrays.values()])


def _tensors(values: Sequence[Any]) -> list[torch.Tensor]:
    return [value for value in values if torch.is_tensor(value)]


def _without_tensors(values: Sequence[Any]) -> list[Any]:
    return [... if torch.is_tensor(value) else value for value in values]


def _with_tensors(values: Sequence[Any], tensors: Sequence[torch.Tensor]) -> list[Any]:
    remaining = iter(tensors)
    return [next(remaining) if value is ... else value for value in values]


def _to_numpy(tensor: torch.Tensor) -> Any:
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.numpy(force=True)


def _to_torch(array: np.ndarray[Any, Any]) -> torch.Tensor:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
