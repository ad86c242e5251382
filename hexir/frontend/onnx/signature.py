"""A model's inputs as tensor types, with the sizes that the user fixed or bounded."""

import re
from collections.abc import Mapping

import onnx

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.op import require
from hexir.dialect.types import TensorType
from hexir.frontend.onnx.stored import dtype_from_onnx, initializers
from hexir.spelling import suggest

Bounds = tuple[int, int]

# What exporters write for a size without a name, and the names that the compiler gives out.
_NO_NAME = re.compile(rf"|\?|None|-1|_size\d+|{dims.RESERVED_NAME.pattern}")


def declared_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """An initializer that is also listed as an input is a constant."""
    stored = initializers(graph)
    return [value for value in graph.input if value.name not in stored]


def input_type(value: onnx.ValueInfoProto) -> TensorType:
    """A size that has no name in the model is named INPUT:AXIS."""
    kind = (value.type.WhichOneof("value") or "unknown_type").removesuffix("_type")
    require(kind == "tensor", f"its type is {kind.replace('_', ' ')}; only tensors are supported")
    dtype = dtype_from_onnx(value.type.tensor_type.elem_type)
    require(value.type.tensor_type.HasField("shape"), "the model does not declare its rank")

    def size(axis: int, declared: onnx.TensorShapeProto.Dimension) -> Dim:
        if declared.HasField("dim_value") and declared.dim_value >= 0:
            return declared.dim_value
        unnamed = _NO_NAME.fullmatch(declared.dim_param)
        return dims.symbol(f"{value.name}:{axis}" if unnamed else declared.dim_param)

    declared = value.type.tensor_type.shape.dim
    return TensorType(tuple(size(axis, each) for axis, each in enumerate(declared)), dtype)


def constrain(
    inputs: Mapping[str, TensorType], given: Mapping[str, int | Bounds]
) -> tuple[dict[str, TensorType], dict[str, Bounds]]:
    """The inputs with fixed sizes filled in, and the bounds of the rest."""
    names = _size_names(inputs)
    bounds: dict[str, Bounds] = {}
    for key, limits in given.items():
        require(key in names, f"no input has a dynamic dimension '{key}'{suggest(key, names)}")
        low, high = (limits, limits) if isinstance(limits, int) else limits
        require(0 <= low <= high, f"no size lies in {low}..{high}, as '{key}' is asked to")
        earlier = bounds.setdefault(names[key], (low, high))
        require(earlier == (low, high), f"the size '{names[key]}' is given twice, differently")
    fixed = {name: low for name, (low, high) in bounds.items() if low == high}
    types = {
        name: kind.with_shape(tuple(dims.substitute(size, fixed) for size in kind.shape))
        for name, kind in inputs.items()
    }
    return types, {name: limits for name, limits in bounds.items() if name not in fixed}


def _size_names(inputs: Mapping[str, TensorType]) -> dict[str, str]:
    """Each way to address a symbolic size, and the name that it stands for."""
    names = {}
    for input_name, kind in inputs.items():
        for axis, size in enumerate(kind.shape):
            for symbol in dims.symbols(size):
                names[symbol.name] = names[f"{input_name}:{axis}"] = symbol.name
    return names
