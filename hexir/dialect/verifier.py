"""Checks a program that did not come from the builder."""

from __future__ import annotations

from mlir import ir

from hexir.dialect import dims, locations, ops
from hexir.dialect.graph import Block, Node, Program
from hexir.dialect.op import Op, infer, require
from hexir.dialect.types import TensorType
from hexir.errors import HexirError


def verify(program: Program) -> None:
    try:
        program.module.operation.verify()
    except ir.MLIRError as error:
        raise from_diagnostics(error) from None
    table = ir.SymbolTable(program.module.operation)
    has_main = "main" in table and table["main"].operation.name == "func.func"
    require(has_main and len(program.function.body.blocks) == 1, "there is no function @main")
    given = (dims.as_atom(size) for value in program.main.inputs for size in value.shape)
    named = {atom.name for atom in given if isinstance(atom, dims.Symbol)}
    named |= _verify_states(program, named)
    for name in sorted(named):
        _require_free(name)
    _verify_block(program.main, named)


def from_diagnostics(error: ir.MLIRError) -> HexirError:
    """MLIR's first complaint, with its place."""
    for diagnostic in error.error_diagnostics:
        place = locations.describe(diagnostic.location)
        return HexirError(f"{place}: {diagnostic.message}" if place else diagnostic.message)
    return HexirError(error.message)


def _verify_states(program: Program, named: set[str]) -> set[str]:
    """Gives the names of their lengths."""
    types: dict[str, TensorType] = {}
    capacities: dict[str, int] = {}
    kept: dict[str, list[Node]] = {}
    for node in program.main.find(ops.State, ops.Keep):
        with node.blamed():
            owner = node.mlir.parent
            if isinstance(node.op, ops.Keep) and owner.name == ops.If.name:
                owner = owner.parent
            require(
                owner.name in ("func.func", ops.Region.name), "cannot be in this branch or loop"
            )
            match op := node.op:
                case ops.State(key, shape, _, length, axis):
                    require(key not in types, f"the state '{key}' is declared twice")
                    require(length not in named, f"the size '{length}' is already defined")
                    types[key] = op.infer()
                    agrees = not length or capacities.setdefault(length, shape[axis]) == shape[axis]
                    require(agrees, f"the states with the length '{length}' differ in capacity")
                case ops.Keep(key):
                    require(key in types, f"there is no state '{key}' before it")
                    once = all(_are_alternatives(node, other) for other in kept.get(key, ()))
                    require(once, f"the state '{key}' is kept twice")
                    given = node.operands[0].type
                    require(given == types[key], f"the state '{key}' is {types[key]}, not {given}")
                    kept.setdefault(key, []).append(node)
    return set(capacities)


def _are_alternatives(a: Node, b: Node) -> bool:
    """Whether they are in the two bodies of one branch."""
    return bool(a.mlir.parent == b.mlir.parent and a.block != b.block)


def _verify_block(block: Block, named: set[str]) -> None:
    """The names that the block defines are in `named` only while it is checked."""
    own = []
    for value in block.inputs:
        _require_named(set().union(*map(dims.symbols, value.shape)), named)
    for node in block.nodes:
        with node.blamed():
            op = node.op
            _require_named(op.symbols, named)
            if op.name in ops.OPS:
                expected = infer(op, [operand.type for operand in node.operands])
                for result in node.results:
                    require(result.type == expected, f"gives {expected}, not {result.type}")
            for name in _names_defined(op):
                require(name not in named, f"the size '{name}' is already defined")
                _require_free(name)
                named.add(name)
                own.append(name)
            for result in node.results if node.bodies else ():
                _require_named(set().union(*map(dims.symbols, result.shape)), named)
        for body in node.bodies:
            _verify_block(body, named)
    named.difference_update(own)


def _names_defined(op: Op) -> tuple[str, ...]:
    if isinstance(op, ops.Bind):
        return (op.symbol,)
    return op.defines if isinstance(op, ops.Control) else ()


def _require_free(name: str) -> None:
    require(not dims.RESERVED_NAME.fullmatch(name), f"a size cannot be called '{name}'")


def _require_named(used: set[dims.Symbol], named: set[str]) -> None:
    for name in sorted({symbol.name for symbol in used} - named):
        raise HexirError(f"no input has a size '{name}'")
