"""MLIR text as a program."""

from __future__ import annotations

import codecs
from collections.abc import Mapping

from mlir import ir

from hexir.dialect import ops
from hexir.dialect.graph import Node, Program
from hexir.dialect.op import require
from hexir.dialect.syntax import parse_module
from hexir.dialect.verifier import verify
from hexir.frontend.text.sizes import settle_sizes
from hexir.frontend.text.structure import check_structure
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


def read_lowered(text: str, name: str) -> Program:
    """What a stage after fusion prints. It is for `hexir-opt`, and cannot be compiled further."""
    return Program(_parse(text, name, any_dialect=True))


def _parse(text: str, name: str, *, any_dialect: bool = False) -> ir.Module:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return parse_module(_as_utf8(text), _as_utf8(name), any_dialect=any_dialect)


def _as_utf8(text: str) -> str:
    """MLIR takes nothing else, but a string from Python, or a file's name, may hold stray bytes."""
    return text.encode(errors="replace").decode()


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
    check_structure(program)
    settle_sizes(program, extents)
    verify(program)
    if any(isinstance(node.op, ops.Weight) for node in program.main.walk()):
        from hexir.frontend.onnx import resolve_weights  # Importing onnx takes a while.

        resolve_weights(program)
    return program
