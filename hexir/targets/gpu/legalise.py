"""Replaces the ops that a GPU's conversion does not know, or would convert badly."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from mlir import ir


def legalise(
    root: ir.Operation, rules: Mapping[str, Callable[[ir.Operation], ir.Value | None]]
) -> None:
    """The rule for an op's name builds what takes the place of its result; None leaves the op."""

    def visit(operation: ir.Operation) -> ir.WalkResult:
        if rule := rules.get(operation.name):
            with ir.InsertionPoint(operation):
                value = rule(operation)
            if value is not None:
                operation.result.replace_all_uses_with(value)
                operation.erase()
        return ir.WalkResult.ADVANCE

    root.walk(visit)
