"""Walking MLIR itself, where the views would hide glue and terminators."""

from mlir import ir


def operations(root: ir.Operation) -> list[ir.Operation]:
    """`root` and all inside it, in the order in which they are printed."""
    found = []

    def visit(operation: ir.Operation) -> ir.WalkResult:
        found.append(operation)
        return ir.WalkResult.ADVANCE

    root.walk(visit, ir.WalkOrder.PRE_ORDER)
    return found
