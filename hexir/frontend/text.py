"""MLIR text as a program."""

from __future__ import annotations

import codecs
from collections.abc import Mapping

from mlir import ir

from hexir.dialect import attributes, dims, ops, types
from hexir.dialect.graph import Node, Program
from hexir.dialect.op import require
from hexir.dialect.syntax import parse_module
from hexir.dialect.traversal import operations
from hexir.dialect.verifier import verify
from hexir.errors import HexirError
from hexir.frontend.sizes import settle_sizes
from hexir.options import Extent


def decode(data: bytes) -> str:
    """UTF-8, or UTF-16 with a byte order mark. A stray byte is harmless in a comment."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8", errors="replace")


def read_functions(text: str, name: str, extents: Mapping[str, Extent]) -> dict[str, Program]:
    """Each function of the text as a program of its own."""
    module = _parse(text, name)
    return {key: _program(body, extents) for key, body in _functions(module, name).items()}


def read_program(text: str, name: str, extents: Mapping[str, Extent]) -> Program:
    """The function `main`, or the only one."""
    module = _parse(text, name)
    functions = _functions(module, name)
    require("main" in functions or len(functions) == 1, f"{name}: there is no function @main")
    return _program(functions.get("main") or next(iter(functions.values())), extents)


def _parse(text: str, name: str) -> ir.Module:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return parse_module(text.encode(errors="replace").decode(), name)


def _functions(module: ir.Module, name: str) -> dict[str, ir.Operation]:
    functions: dict[str, ir.Operation] = {}
    pending = list(module.body.operations)[::-1]
    while pending:
        operation = pending.pop().operation
        if operation.name == "builtin.module":
            pending += list(operation.regions[0].blocks[0].operations)[::-1]
        elif operation.name != "func.func":
            raise Node(operation).error("must be inside a function")
        elif functions.setdefault(operation.attributes["sym_name"].value, operation) != operation:
            raise Node(operation).error("has the name of another function")
    require(functions, f"{name}: there is no function")
    return functions


def _program(function: ir.Operation, extents: Mapping[str, Extent]) -> Program:
    program = Program(ir.Module.create())
    for key in function.parent.attributes:
        program.module.operation.attributes[key] = function.parent.attributes[key]
    program.module.body.append(function)
    function.attributes["sym_name"] = ir.StringAttr.get("main")
    _check_structure(program)
    settle_sizes(program, extents)
    verify(program)
    if any(isinstance(node.op, ops.Weight) for node in program.main.walk()):
        from hexir.frontend.onnx import resolve_weights  # Importing onnx takes a while.

        resolve_weights(program)
    return program


def _check_structure(program: Program) -> None:
    """MLIR allows more than a graph does; the views rely on what this checks."""
    for operation in operations(program.function.operation):
        try:
            complaint = _complaint(operation, program)
        except HexirError as error:
            complaint = str(error)
        if complaint:
            raise Node(operation).error(complaint)
    found = program.module.operation.attributes
    try:
        is_valid = all(0 <= low <= high for low, high in program.bounds.values())
        is_valid &= "hexir.symbols" not in found or found["hexir.symbols"].value >= 0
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
    old, new = (types.type_from_mlir(values[0].type) for values in (cast.operands, cast.results))
    changed = {
        after for before, after in zip(old.shape, new.shape, strict=False) if before != after
    }
    owners = (Node(user.parent if user.name == "scf.yield" else user).op for user in users)
    return (old.rank, old.dtype) == (new.rank, new.dtype) and all(
        isinstance(op, ops.If | ops.While) and changed <= set(map(dims.symbol, op.defines))
        for op in owners
    )
