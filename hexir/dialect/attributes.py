"""An op's fields as MLIR attributes, and back, going by their annotations."""

from __future__ import annotations

import dataclasses
import typing
from functools import cache
from typing import Any, Literal

import numpy as np
from mlir import ir

from hexir.dialect import types
from hexir.dialect.dims import Dim
from hexir.dialect.op import Op
from hexir.errors import HexirError

# Any op may carry these: where it runs and why, how its result is stored, and the source op
# that it helps to compute (the bias of a convolution is part of "hexir.conv").
ANNOTATIONS = frozenset({"device", "reason", "storage", "part_of"})


def fields(definition: type[Op]) -> dict[str, tuple[Any, Any]]:
    """Each attribute's annotation and default."""
    return _fields(definition)  # type: ignore[arg-type]  # To mypy, a dataclass is no Hashable.


@cache
def _fields(definition: type[Op]) -> dict[str, tuple[Any, Any]]:
    hints = typing.get_type_hints(definition)
    return {f.name: (hints[f.name], f.default) for f in dataclasses.fields(definition)}


def required(definition: type[Op]) -> list[str]:
    return [
        key for key, (_, default) in fields(definition).items() if default is dataclasses.MISSING
    ]


def encode(op: Op) -> dict[str, ir.Attribute]:
    """Leaves out what has its default, to keep the IR short."""
    return {
        key: _encode(getattr(op, key), hint)
        for key, (hint, default) in fields(type(op)).items()
        if default is dataclasses.MISSING or getattr(op, key) != default
    }


def decode(definition: type[Op], attributes: dict[str, ir.Attribute]) -> Op:
    known = fields(definition)
    for key in attributes.keys() - known.keys() - ANNOTATIONS:
        raise HexirError(f"has no attribute '{key}'")
    values = {key: _decode(attributes[key], known[key][0]) for key in known if key in attributes}
    return definition(**values)


def _encode(value: Any, hint: Any) -> ir.Attribute:
    if isinstance(value, ir.Attribute):
        return value
    if typing.get_origin(hint) is tuple:
        return ir.ArrayAttr.get([_encode(item, typing.get_args(hint)[0]) for item in value])
    if hint is bool:
        return ir.BoolAttr.get(bool(value))
    if hint is float:
        return ir.FloatAttr.get_f64(float(value))
    if hint in (int, Dim):
        return types.dim_to_mlir(value)
    if hint == types.DType:
        return ir.TypeAttr.get(types.dtype_to_mlir(np.dtype(value)))
    return ir.StringAttr.get(value)


def _decode(attribute: ir.Attribute, hint: Any) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is ir.Attribute:
        return attribute
    if hint == Dim:
        return types.dim_from_mlir(attribute)
    if origin is tuple and isinstance(attribute, ir.ArrayAttr):
        return tuple(_decode(item, arguments[0]) for item in attribute)
    if hint == types.DType and isinstance(attribute, ir.TypeAttr):
        return types.dtype_from_mlir(attribute.value)
    if origin is Literal:
        if isinstance(attribute, ir.StringAttr) and attribute.value in arguments:
            return attribute.value
        raise HexirError(f"{attribute} is not one of {', '.join(arguments)}")
    plain = {bool: ir.BoolAttr, int: ir.IntegerAttr, float: ir.FloatAttr, str: ir.StringAttr}
    if isinstance(attribute, plain.get(hint, ())):
        return attribute.value
    raise HexirError(f"the attribute {attribute} is not of type {getattr(hint, '__name__', hint)}")
