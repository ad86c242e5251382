"""The tensors that a model stores. Large ones enter the program by reference, and stay unread."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from hexir.dialect import folding, ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Program
from hexir.dialect.limits import MAX_ABRIDGED_BYTES, check_total, excess, least_bytes
from hexir.dialect.op import require
from hexir.dialect.types import ALL_DTYPES, F32, I8, U8, Array, DType, TensorType
from hexir.errors import HexirError
from hexir.frontend.onnx.external_data import ExternalData
from hexir.frontend.tensorlib.tensor import Tensor

Stored = TensorProto | SparseTensorProto

_DTYPES: dict[int, DType] = {helper.np_dtype_to_tensor_dtype(dtype): dtype for dtype in ALL_DTYPES}

# Types that Hexir has only as stored weights: their bits, and the type that holds them exactly.
_NARROW: dict[int, tuple[int, DType]] = {
    TensorProto.INT2: (2, I8),
    TensorProto.UINT2: (2, U8),
    TensorProto.INT4: (4, I8),
    TensorProto.UINT4: (4, U8),
    TensorProto.FLOAT4E2M1: (4, F32),
    TensorProto.FLOAT8E4M3FN: (8, F32),
    TensorProto.FLOAT8E4M3FNUZ: (8, F32),
    TensorProto.FLOAT8E5M2: (8, F32),
    TensorProto.FLOAT8E5M2FNUZ: (8, F32),
}


def dtype_from_onnx(code: int) -> DType:
    if code not in _DTYPES:
        name = TensorProto.DataType.Name(code) if code in TensorProto.DataType.values() else code
        raise HexirError(f"the element type {str(name).lower()} is not supported")
    return _DTYPES[code]


def type_code(tensor: Stored) -> int:
    return _elements(tensor).data_type


def is_narrow(tensor: Stored) -> bool:
    return type_code(tensor) in _NARROW


def is_loadable(tensor: Stored) -> bool:
    return type_code(tensor) in _DTYPES or is_narrow(tensor)


class StoredTensors:
    """Gives each tensor a name that is unique in its file, subgraphs and functions included."""

    def __init__(self, model: onnx.ModelProto, path: Path | None) -> None:
        # MLIR's strings are UTF-8, which a path need not be.
        self._file = str(path.absolute()).encode(errors="replace").decode() if path else ""
        self._external = ExternalData(path)
        self._by_name: dict[str, Stored] = {}
        nodes = (node for function in model.functions for node in function.node)
        for name, tensor in (*_in_graph(model.graph), *_in_nodes(nodes)):
            unique = f"{name}#{len(self._by_name)}" if name in self._by_name else name
            self._by_name[unique] = tensor
        self._names = {id(tensor): name for name, tensor in self._by_name.items()}
        self._sparse_bytes: dict[int, int] = {}

    def build(self, g: Builder, tensor: Stored) -> Tensor:
        self._check(tensor)
        name = self._names.get(id(tensor))
        if name is None or math.prod(tensor.dims) <= folding.SMALL:
            return Tensor(g, g.constant(self.load(tensor)))
        weight = self._reference(name)
        g.program.weights[weight] = partial(self.load, tensor)
        return Tensor(g, g(weight))

    def supply(self, program: Program, weight: ops.Weight) -> None:
        found = weight.tensor in self._by_name and self._reference(weight.tensor)
        require(
            found and (found.shape, found.dtype) == (weight.shape, weight.dtype),
            f"{weight.file} has no tensor '{weight.tensor}' of type {weight.infer()}",
        )
        tensor = self._by_name[weight.tensor]
        self._check(tensor)
        program.weights[weight] = partial(self.load, tensor)

    def load(self, tensor: Stored) -> Array:
        try:
            array = (
                self._sparse(tensor)
                if isinstance(tensor, SparseTensorProto)
                else self._dense(tensor)
            )
        except (ValueError, IndexError, TypeError):
            raise _misfit(tensor) from None
        return array.astype(_held_as(tensor), copy=False)

    def _check(self, tensor: Stored) -> None:
        """What is wrong with a tensor is reported now, and by name, not when it is first read."""
        name, kind = _elements(tensor).name, TensorType(tuple(tensor.dims), _held_as(tensor))
        require(min(tensor.dims, default=0) >= 0, f"the tensor '{name}' has a negative size")
        if complaint := excess(kind, {}):
            raise HexirError(f"the tensor '{name}': {complaint}")
        if isinstance(tensor, SparseTensorProto):
            self._check(tensor.values)
            self._check(tensor.indices)
            self._sparse_bytes[id(tensor)] = least_bytes(kind, {})
            check_total("the sparse tensors", sum(self._sparse_bytes.values()), MAX_ABRIDGED_BYTES)
        elif tensor.data_location == TensorProto.EXTERNAL:
            self._external.bytes_of(tensor, _byte_count(tensor))
        elif not tensor.HasField("raw_data"):
            self.load(tensor)
        elif len(tensor.raw_data) < _byte_count(tensor):
            raise _misfit(tensor)

    def _reference(self, name: str) -> ops.Weight:
        tensor = self._by_name[name]
        return ops.Weight(name, tuple(tensor.dims), _held_as(tensor), self._file)

    def _dense(self, tensor: TensorProto) -> Array:
        if tensor.data_location != TensorProto.EXTERNAL:
            return numpy_helper.to_array(tensor)
        raw = self._external.bytes_of(tensor, _byte_count(tensor))
        if is_narrow(tensor):
            packed = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=bytes(raw))
            return numpy_helper.to_array(packed)
        return raw.view(_held_as(tensor)).reshape(tensor.dims)

    def _sparse(self, tensor: SparseTensorProto) -> Array:
        values, indices = self.load(tensor.values), self.load(tensor.indices)
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        flat = indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)
        dense.flat[flat] = values
        return dense


def initializers(graph: onnx.GraphProto) -> dict[str, Stored]:
    return {_elements(t).name: t for t in (*graph.initializer, *graph.sparse_initializer)}


def _elements(tensor: Stored) -> TensorProto:
    return tensor.values if isinstance(tensor, SparseTensorProto) else tensor


def _held_as(tensor: Stored) -> DType:
    code = type_code(tensor)
    return _NARROW[code][1] if code in _NARROW else dtype_from_onnx(code)


def _byte_count(tensor: TensorProto) -> int:
    bits = _NARROW[tensor.data_type][0] if is_narrow(tensor) else _held_as(tensor).itemsize * 8
    return (math.prod(tensor.dims) * bits + 7) // 8


def _misfit(tensor: Stored) -> HexirError:
    name = _elements(tensor).name
    return HexirError(f"the data of the tensor '{name}' does not fit its shape {list(tensor.dims)}")


def _in_graph(graph: onnx.GraphProto) -> Iterator[tuple[str, Stored]]:
    yield from initializers(graph).items()
    yield from _in_nodes(graph.node)


def _in_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[tuple[str, Stored]]:
    for node in nodes:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _in_graph(attribute.g)
            elif attribute.HasField("t") or attribute.HasField("sparse_tensor"):
                tensor = attribute.t if attribute.HasField("t") else attribute.sparse_tensor
                yield "".join(node.output[:1]), tensor
