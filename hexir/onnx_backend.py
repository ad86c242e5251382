"""Hexir as an ONNX back end: `prepare`, `run_model`, `run_node` and `supports_device`.

The device is "CPU" or "CUDA[:N]", and other keywords are those of `hexir.compile`. If an input
decides a rank or an axis, the model is compiled once for each value that the input is given.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend import base

from hexir import api, host
from hexir.dialect.types import Array
from hexir.errors import HexirError
from hexir.frontend.onnx.refusals import UnsupportedModelError
from hexir.frontend.onnx.signature import declared_inputs

__all__ = ["prepare", "run_model", "run_node", "supports_device"]


class _PreparedModel(base.BackendRep):
    def __init__(self, model: onnx.ModelProto, options: Mapping[str, Any]) -> None:
        self._model = model
        self._options = options
        self._input_names = [value.name for value in declared_inputs(model.graph)]
        self._deciding: list[str] = []
        self._modules: dict[object, host.Module] = {}
        self._compile({})

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """`inputs` is a mapping, a sequence in the graph's order, or the only array."""
        named = self._by_name(inputs)
        module = None
        while module is None:
            if missing := set(self._deciding) - set(named):
                raise HexirError(f"the input '{min(missing)}' is missing")
            module = self._compile({name: np.asarray(named[name]) for name in self._deciding})
        results = module.run({k: v for k, v in named.items() if k not in self._deciding})
        names = [value.name for value in self._model.graph.output]
        return base.namedtupledict("Outputs", names)(*(results[name] for name in names))

    def _by_name(self, inputs: Any) -> Mapping[str, Any]:
        if isinstance(inputs, Mapping):
            return inputs
        ordered = inputs if isinstance(inputs, Sequence) else [inputs]
        if len(ordered) != len(self._input_names):
            raise HexirError(f"the model takes {self._input_names}, not {len(ordered)} input(s)")
        return dict(zip(self._input_names, ordered, strict=True))

    def _compile(self, fixed: Mapping[str, Array]) -> host.Module | None:
        """None if more inputs must be fixed; they have then been added to the deciding ones."""
        key = tuple((name, x.dtype, x.shape, x.tobytes()) for name, x in fixed.items())
        if key not in self._modules:
            try:
                self._modules[key] = api.compile(
                    _with_constants(self._model, fixed), **self._options
                )
            except UnsupportedModelError as error:
                if not all(refusal.needed_inputs for refusal in error.refusals):
                    raise
                self._deciding += sorted({n for r in error.refusals for n in r.needed_inputs})
        return self._modules.get(key)


def _with_constants(model: onnx.ModelProto, fixed: Mapping[str, Array]) -> onnx.ModelProto:
    if not fixed:
        return model
    twin = onnx.ModelProto()
    twin.CopyFrom(model)
    twin.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in fixed.items())
    return twin


def supports_device(device: str) -> bool:
    kind, _, number = device.lower().partition(":")
    usable = {found.name for found in host.devices() if found.available}
    return kind == "cpu" or (kind == "cuda" and f"cuda:{number or 0}" in usable)


def prepare(model: onnx.ModelProto, device: str = "CPU", **options: Any) -> base.BackendRep:
    if not isinstance(model, onnx.ModelProto):
        raise HexirError(f"prepare takes an onnx.ModelProto, not {type(model).__name__}")
    # ONNX's test runner passes its tolerances along.
    options = {key: value for key, value in options.items() if key not in ("rtol", "atol")}
    target = device.lower().removesuffix(":0")
    return _PreparedModel(model, {"cpu": "native", "placement": f"*={target}", **options})


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str = "CPU", **options: Any
) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Sequence[Any],
    device: str = "CPU",
    outputs_info: object = None,
    opset_version: int | None = None,
    **options: Any,
) -> tuple[Any, ...]:
    """Runs one node, on an array for each of its inputs. Hexir needs no `outputs_info`."""
    arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in arrays.items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    opset = helper.make_opsetid("", opset_version or onnx.defs.onnx_opset_version())
    graph = helper.make_graph([node], node.op_type, declared, outputs)
    return run_model(helper.make_model(graph, opset_imports=[opset]), arrays, device, **options)
