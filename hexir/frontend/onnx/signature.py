"""A model's inputs as tensor types."""

import re
from collections.abc import Collection, Mapping

import onnx

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Program
from hexir.dialect.op import require
from hexir.dialect.types import TensorType
from hexir.errors import HexirError
from hexir.frontend.onnx.stored import dtype_from_onnx, initializers
from hexir.hxb.dtypes import MAX_RANK
from hexir.options import Extent

# What exporters write for a size without a name, and the names that the compiler gives out.
_NO_NAME = re.compile(rf"|\?|None|-1|_size\d+|{dims.RESERVED_NAME.pattern}")


def declared_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """An initializer that is also listed as an input is a constant."""
    stored = initializers(graph)
    return [value for value in graph.input if value.name not in stored]


def rank_key(input_name: str) -> str:
    """How `-dim` addresses the rank of an input."""
    return f"{input_name}:rank"


def input_type(value: onnx.ValueInfoProto, given: Mapping[str, Extent]) -> TensorType:
    """A size that has no name in the model is named INPUT:AXIS."""
    kind = (value.type.WhichOneof("value") or "unknown_type").removesuffix("_type")
    require(kind == "tensor", f"its type is {kind.replace('_', ' ')}; only tensors are supported")
    dtype = dtype_from_onnx(value.type.tensor_type.elem_type)
    declared, key = list(value.type.tensor_type.shape.dim), rank_key(value.name)
    if value.type.tensor_type.HasField("shape"):
        rank = len(declared)
        require(given.get(key, rank) == rank, f"the model declares its rank as {rank}")
    else:
        require(key in given, f"the model does not declare its rank; give it with -dim={key}=N")
        if not isinstance(wanted := given[key], int) or wanted > MAX_RANK:
            raise HexirError(f"its rank must be one number, of at most {MAX_RANK}")
        declared = [onnx.TensorShapeProto.Dimension()] * wanted

    def size(axis: int, declared: onnx.TensorShapeProto.Dimension) -> Dim:
        if declared.HasField("dim_value") and declared.dim_value >= 0:
            return declared.dim_value
        unnamed = _NO_NAME.fullmatch(declared.dim_param)
        return dims.symbol(f"{value.name}:{axis}" if unnamed else declared.dim_param)

    return TensorType(tuple(size(axis, each) for axis, each in enumerate(declared)), dtype)


def how_to_fix(program: Program, sizes: Collection[dims.Symbol]) -> str:
    """Advice for an error that sizes known when compiling would remove."""
    of_inputs = {s for x in program.main.inputs for size in x.shape for s in dims.symbols(size)}
    if not of_inputs.issuperset(sizes):
        return "a size depends on data, so the model itself must change"
    return "compile it with " + " ".join(sorted(f"-dim={size.name}=N" for size in sizes))
