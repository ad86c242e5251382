"""Drops the results of a branch that nothing reads, each of which would be copied to the host."""

from mlir import ir
from mlir.dialects import scf

from hexir.dialect import dims, ops
from hexir.dialect.graph import Node, Program, Value


def drop_unused_results(program: Program) -> None:
    branches = program.main.find(ops.If)
    if all(result.users for node in branches for result in node.results):
        return
    used = {symbol.name for node in program.main.walk() for symbol in node.op.symbols}
    for node in reversed(branches):
        op = node.op
        assert isinstance(op, ops.If)
        needed = used.intersection(op.defines)
        kept = [i for i, x in enumerate(node.results) if x.users or _size_names(x) & needed]
        if len(kept) < len(node.results):
            _narrow(node, op, kept)
    program.remove_dead_code()


def _size_names(value: Value) -> set[str]:
    return {symbol.name for size in value.shape for symbol in dims.symbols(size)}


def _narrow(node: Node, op: ops.If, kept: list[int]) -> None:
    results = [node.results[i] for i in kept]
    with ir.InsertionPoint(node.mlir), node.mlir.location:
        narrow = scf.IfOp(node.mlir.operands[0], [x.mlir.type for x in results], has_else=True)
        for body, region in zip(node.bodies, narrow.regions, strict=True):
            *others, end = body.mlir.operations
            for other in others:
                region.blocks[0].append(other)
            scf.YieldOp([end.operands[i] for i in kept], ip=ir.InsertionPoint(region.blocks[0]))
    named = set().union(*map(_size_names, results))
    Node(narrow.operation).set_op(ops.If(tuple(name for name in op.defines if name in named)))
    for old, new in zip(results, narrow.results, strict=True):
        old.mlir.replace_all_uses_with(new)
    node.mlir.erase()
