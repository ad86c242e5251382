"""Prints the short syntax, by rewriting the lines that MLIR prints for hexir ops."""

from __future__ import annotations

import math
import re

from mlir import ir

from hexir.dialect import locations, mlir_types, ops
from hexir.dialect.graph import Node, Program
from hexir.dialect.syntax import implied
from hexir.dialect.traversal import operations
from hexir.dialect.types import Dense

_GENERIC_LINE = re.compile(r'^( *(?:%\S+ = )?)"hexir\.\w+"\(([^)]*)\).*$', re.MULTILINE)


def format_program(program: Program, *, self_contained: bool = False) -> str:
    """With `self_contained`, weights that are in no file are written out, so that it reads back."""
    copy = program.module.operation.clone(ip=False)
    endings = []
    for node in map(Node, operations(copy)):
        location = node.mlir.location
        is_hexir = node.mlir.name in ops.OPS
        if is_hexir:
            op = node.op
            if self_contained and isinstance(op, ops.Weight) and not op.file:
                value = mlir_types.dense_to_mlir(Dense.of(program.weights[op]))
                endings.append((ops.Constant.name, f" {value}"))
            else:
                endings.append((op.name, _after_operands(node) + _source_names(location)))
        if not (is_hexir and _is_value_name(location)) or node.mlir.name == ops.Transfer.name:
            node.mlir.location = ir.Location.unknown()
    remaining = iter(endings)

    def shorten(line: re.Match[str]) -> str:
        name, ending = next(remaining)
        return f"{line[1]}{name}{' ' if line[2] else ''}{line[2]}{ending}"

    text = _GENERIC_LINE.sub(shorten, copy.get_asm(use_name_loc_as_prefix=True))
    copy.erase()
    return text


def _after_operands(node: Node) -> str:
    op, found = node.op, node.mlir.attributes
    inputs, results = (
        [str(value.type) for value in values] for values in (node.mlir.operands, node.mlir.results)
    )
    shown = {found[i].name: found[i].attr for i in range(len(found))}
    if results:
        for key, attribute in implied.by_result(type(op), node.result.mlir.type).items():
            if shown[key] == attribute:
                del shown[key]
    if isinstance(op, ops.Constant):
        types = f" {shown.pop(implied.VALUE)}"
    elif len({*inputs, *results}) > 1:
        types = f" : ({', '.join(inputs)}) -> {results[0] if results else '()'}"
    else:
        types = "".join(f" : {kind}" for kind in {*inputs, *results})
    if isinstance(op, ops.Elu | ops.LeakyRelu) and math.isfinite(op.alpha):
        del shown[implied.ALPHA]
        types += f" {op.alpha!r}"
    return f" {ir.DictAttr.get(shown)}{types}" if shown else types


def _is_from_text(location: ir.Location) -> bool:
    return bool(location.is_a_file() or (location.is_a_name() and location.child_loc.is_a_file()))


def _is_value_name(location: ir.Location) -> bool:
    """Whether the op was read as `%name = ...`, and so is printed with that name again."""
    return _is_from_text(location) and location.is_a_name() and location.name_str[:1] != "%"


def _source_names(location: ir.Location) -> str:
    names = [] if _is_from_text(location) else locations.names(location)
    quoted = ", ".join(str(ir.StringAttr.get(name)) for name in names)
    return f" loc(fused[{quoted}])" if len(names) > 1 else f" loc({quoted})" * len(names)
