"""An op's fields as MLIR attributes, and back, going by their annotations."""

from __future__ import annotations

import dataclasses
import typing
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from mlir import ir

from hexir.dialect import mlir_types, types
from hexir.dialect.dims import Dim
from hexir.dialect.op import Op
from hexir.errors import HexirError

# Any op may carry these: where it runs and why, where it runs for smaller sizes, how its result and
# its weights are stored, and the source op that it helps to compute (the bias of a convolution is
# part of "hexir.conv").
ANNOTATIONS = frozenset({"device", "reason", "by_size", "storage", "weights", "part_of"})


class _Coder(NamedTuple):
    encode: Callable[[Any], ir.Attribute]
    decode: Callable[[ir.Attribute], Any]


_CODERS: dict[type[Op], dict[str, tuple[_Coder, Any]]] = {}


def required(definition: type[Op]) -> list[str]:
    return [f.name for f in dataclasses.fields(definition) if f.default is dataclasses.MISSING]


def encode(op: Op) -> dict[str, ir.Attribute]:
    """Leaves out what has its default, to keep the IR short."""
    return {
        key: coder.encode(getattr(op, key))
        for key, (coder, default) in _coders(type(op)).items()
        if default is dataclasses.MISSING or getattr(op, key) != default
    }


def decode(definition: type[Op], attributes: dict[str, ir.Attribute]) -> Op:
    known = _coders(definition)
    for key in sorted(attributes.keys() - known.keys() - ANNOTATIONS):
        raise HexirError(f"has no attribute '{key}'")
    values = {key: known[key][0].decode(attributes[key]) for key in known if key in attributes}
    return definition(**values)


def _coders(definition: type[Op]) -> dict[str, tuple[_Coder, Any]]:
    """Each attribute's coder and default."""
    if definition not in _CODERS:
        hints, fields = typing.get_type_hints(definition), dataclasses.fields(definition)
        _CODERS[definition] = {f.name: (_coder(hints[f.name]), f.default) for f in fields}
    return _CODERS[definition]


def _coder(hint: Any) -> _Coder:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is types.Dense:
        return _Coder(mlir_types.dense_to_mlir, mlir_types.dense_from_mlir)
    if hint == Dim:
        return _Coder(mlir_types.dim_to_mlir, mlir_types.dim_from_mlir)
    if origin is tuple:
        item = _coder(arguments[0])
        return _Coder(
            lambda values: ir.ArrayAttr.get(list(map(item.encode, values))),
            lambda array: tuple(map(item.decode, _expect(array, ir.ArrayAttr, "a list"))),
        )
    if origin is Literal:
        return _Coder(ir.StringAttr.get, partial(_one_of, arguments))
    if hint == types.DType:
        return _Coder(
            lambda dtype: ir.TypeAttr.get(mlir_types.dtype_to_mlir(np.dtype(dtype))),
            lambda found: mlir_types.dtype_from_mlir(_expect(found, ir.TypeAttr, "a type").value),
        )
    make, kind, what = {
        bool: (ir.BoolAttr.get, ir.BoolAttr, "true or false"),
        int: (mlir_types.dim_to_mlir, ir.IntegerAttr, "an integer"),
        float: (ir.FloatAttr.get_f64, ir.FloatAttr, "a float"),
        str: (ir.StringAttr.get, ir.StringAttr, "a string"),
    }[hint]
    return _Coder(lambda value: make(hint(value)), lambda found: _expect(found, kind, what).value)


def _expect(attribute: ir.Attribute, kind: type, what: str) -> ir.Attribute:
    if not isinstance(attribute, kind):
        raise HexirError(f"the attribute {attribute} is not {what}")
    return attribute


def _one_of(choices: tuple[str, ...], attribute: ir.Attribute) -> str:
    if isinstance(attribute, ir.StringAttr) and attribute.value in choices:
        return str(attribute.value)
    raise HexirError(f"{attribute} is not one of {', '.join(choices)}")
