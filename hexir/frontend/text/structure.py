"""MLIR allows more than a graph does. The views of a program rely on what this checks."""

from __future__ import annotations

from collections.abc import Iterable

from mlir import ir

from hexir.dialect import attributes, dims, mlir_types, ops
from hexir.dialect.graph import Node, Program
from hexir.dialect.op import require
from hexir.dialect.traversal import operations
from hexir.errors import HexirError

_MODULE_KEYS = ("hexir.bounds", "hexir.imported", "hexir.symbols", "sym_name")
_FUNCTION_KEYS = ("arg_attrs", "function_type", "res_attrs", "sym_name", "sym_visibility")
_BARE = (
    "builtin.unrealized_conversion_cast",
    "func.return",
    "scf.condition",
    "scf.yield",
    "tensor.extract",
)


def check_structure(program: Program) -> None:
    if complaint := _stray_attribute(program.module.operation, _MODULE_KEYS):
        raise HexirError(f"the module {complaint}")
    for operation in operations(program.function.operation):
        with Node(operation).blamed():
            if complaint := _complaint(operation, program):
                raise HexirError(complaint)
    found = program.module.operation.attributes
    try:
        count = found["hexir.symbols"].value if "hexir.symbols" in found else 0
        ranges = [*program.bounds.values(), (count, count)]
        is_valid = all(type(a) is type(b) is int and 0 <= a <= b < 1 << 63 for a, b in ranges)
        names = [program.input_names, program.output_names]
    except (AttributeError, IndexError, TypeError):
        is_valid = False
    if not is_valid or not all(isinstance(name, str) for group in names for name in group):
        raise HexirError("a hexir.bounds, hexir.symbols or hexir.name attribute is malformed")
    require(all(len(set(group)) == len(group) for group in names), "two values have one name")


def _complaint(operation: ir.Operation, program: Program) -> str | None:
    if any(len(region.blocks) > 1 for region in operation.regions):
        return "has a body of several blocks"
    for key in sorted(attributes.ANNOTATIONS.intersection(operation.attributes.keys())):
        if not isinstance(operation.attributes[key], ir.StringAttr):
            return f"its {key} must be a string"
    users = [use.owner.operation for result in operation.results for use in result.uses]
    match operation.name:
        case "func.func" | "builtin.module" if operation != program.function.operation:
            return "cannot be inside a function"
        case "func.func" if complaint := _stray_attribute(operation, _FUNCTION_KEYS):
            return complaint
        case name if name in _BARE and (complaint := _stray_attribute(operation, ())):
            return complaint
        case "func.func" | "scf.if" if not all(len(body.blocks) for body in operation.regions):
            return "lacks a body"
        case "scf.if" if not _is_flag(operation.operands[0]):
            return "needs a condition that tensor.extract takes from a tensor<i1>"
        case "scf.while" if not _has_plain_head(operation):
            return "must only pass on its carried values while the first, a tensor<i1>, is true"
        case "tensor.extract" if any(u.name not in ("scf.if", "scf.condition") for u in users):
            return "can only give the condition of scf.if or scf.while"
        case "builtin.unrealized_conversion_cast" if not _only_renames(operation, users):
            return (
                "can only give a value that enters or leaves a body the sizes that the body defines"
            )
    return None


def _stray_attribute(operation: ir.Operation, known: Iterable[str]) -> str | None:
    for key in sorted(set(operation.attributes.keys()).difference(known)):
        return f"has no attribute '{key}'"
    return None


def _is_flag(value: ir.Value) -> bool:
    owner = value.owner
    return not isinstance(owner, ir.Block) and owner.name == "tensor.extract"


def _has_plain_head(loop: ir.Operation) -> bool:
    head = loop.regions[0].blocks[0]
    names = [view.operation.name for view in head.operations]
    if names != ["tensor.extract", "scf.condition"] or not len(head.arguments):
        return False
    flag, condition = head.operations
    carried = list(head.arguments)
    return list(flag.operands) == carried[:1] and list(condition.operands) == [
        flag.result,
        *carried,
    ]


def _only_renames(cast: ir.Operation, users: list[ir.Operation]) -> bool:
    """Whether each size that it changes gets a name that the body's owner defines."""
    if len(cast.operands) != 1 or len(cast.results) != 1:
        return False
    old, new = (
        mlir_types.type_from_mlir(values[0].type) for values in (cast.operands, cast.results)
    )
    changed = {
        after for before, after in zip(old.shape, new.shape, strict=False) if before != after
    }
    owners = (Node(user.parent if user.name == "scf.yield" else user).op for user in users)
    return (old.rank, old.dtype) == (new.rank, new.dtype) and all(
        isinstance(op, ops.If | ops.While) and changed <= set(map(dims.symbol, op.defines))
        for op in owners
    )
