"""Who writes and who reads each stored tensor of a fused program. A reshape is only an alias."""

from __future__ import annotations

from collections.abc import Iterator

from mlir import ir
from mlir.dialects import func

from hexir.dialect import ops
from hexir.dialect.custom import supplied_code
from hexir.dialect.graph import Block, Node, Program, Value
from hexir.dialect.storage import CHANNELS

_POINTWISE = (ops.Elementwise, ops.Movement, ops.Gather, ops.Constant, ops.Sizes, ops.Iota)
_IN_RUNS = (ops.Linear, ops.Windowed, ops.Reduce, ops.Softmax, ops.LayerNorm)


class Flow:
    def __init__(self, program: Program) -> None:
        self._functions = ir.SymbolTable(program.module.operation)

    def function(self, node: Node) -> func.FuncOp | None:
        """The kernel that a node calls, unless its code is a user's."""
        op = node.op
        function = self._functions[op.kernel] if isinstance(op, ops.Dispatch) else None
        return None if function is None or supplied_code(function) else function

    def members(self, node: Node) -> list[Node]:
        """The ops that a node stands for."""
        function = self.function(node)
        return [node] if function is None else Block(function.entry_block).nodes

    def reads_textures(self, node: Node) -> bool:
        return self.function(node) is not None

    def is_pointwise(self, node: Node) -> bool:
        return all(isinstance(member.op, _POINTWISE) for member in self.members(node))

    def writes_texels(self, node: Node) -> bool:
        """Whether each thread has four neighbours to store at once, as a texture demands."""
        roots = [member for member in self.members(node) if not isinstance(member.op, _POINTWISE)]
        return not roots or (
            isinstance(roots[-1].op, _IN_RUNS)
            and _ends_in_texels(roots[-1].result)
            and _ends_in_texels(node.result)
        )


def writer(value: Value) -> Node | None:
    while (producer := value.producer) and isinstance(producer.op, ops.Reshape):
        value = producer.operands[0]
    return producer


def readers(value: Value) -> Iterator[tuple[Node, int]]:
    """Each with the position of its operand."""
    for use in list(value.mlir.uses):
        user = Node(use.owner.operation)
        if isinstance(user.op, ops.Reshape):
            yield from readers(user.result)
        else:
            yield user, use.operand_number


def _ends_in_texels(value: Value) -> bool:
    return value.rank > 0 and value.shape[-1] % CHANNELS == 0
