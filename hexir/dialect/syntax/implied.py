"""Attributes that the short syntax does not spell out in braces."""

from mlir import ir

from hexir.dialect import attributes, mlir_types
from hexir.dialect.op import Op

# Written around the type: `hexir.constant dense<1.0> : TYPE` and `hexir.elu %x : TYPE 0.1`.
VALUE = "value"
ALPHA = "alpha"


def by_result(definition: type[Op], result: ir.Type) -> dict[str, ir.Attribute]:
    """A `shape` or a `dtype` that the op requires is the result's, unless it is given."""
    needed = attributes.required(definition)
    implied = {}
    if "shape" in needed:
        shape = mlir_types.type_from_mlir(result).shape
        implied["shape"] = ir.ArrayAttr.get(list(map(mlir_types.dim_to_mlir, shape)))
    if "dtype" in needed and isinstance(result, ir.RankedTensorType):
        implied["dtype"] = ir.TypeAttr.get(result.element_type)
    return implied
