"""The steps that read and keep a session's state."""

from __future__ import annotations

from collections.abc import Iterable
from copy import copy as shallow_copy

from hexir.dialect import dims, ops
from hexir.dialect.dims import Dim
from hexir.dialect.graph import HOST, Node
from hexir.hxb import Opcode
from hexir.plan.steps import Buffer, Step, copy


class States:
    """A run that fails must leave the state as it was.

    So a state that grows is only written past its length, and any other is replaced by a second
    buffer. The runtime takes the new lengths and buffers when the run has succeeded.
    """

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.start: list[Step] = []
        """These come before all other steps."""
        self._ops: dict[str, ops.State] = {}
        self._buffers: dict[str, Buffer] = {}
        self._filled: dict[Buffer, tuple[int, Dim]] = {}
        self._kept: dict[str, Dim] = {}
        self._final: set[Buffer] = set()
        """The states that are kept already, so that no more of them may be written."""
        for node in nodes:
            self._declare(node)
        lengths = dict.fromkeys(op.length for op in self._ops.values() if op.length)
        self.start += [Step(Opcode.LENGTH, (name, name)) for name in lengths]

    def _declare(self, node: Node) -> None:
        op, device = node.op, node.device or HOST
        assert isinstance(op, ops.State)
        if op.key in self._ops:
            raise node.error(f"the state '{op.key}' is declared twice")
        buffer = Buffer(device, node.result.type.nbytes, names=(op.key,))
        self._ops[op.key], self._buffers[op.key] = op, buffer
        self.start.append(Step(Opcode.STATE, (buffer, op.key, device)))
        if op.length:
            self._filled[buffer] = op.axis, dims.symbol(op.length)

    def __getitem__(self, key: str) -> Buffer:
        return self._buffers[key]

    def fork(self) -> States:
        """For one body of a branch, which does not see what the other did."""
        fork = shallow_copy(self)
        fork._filled, fork._kept, fork._final = {**self._filled}, {**self._kept}, {*self._final}
        return fork

    def join(self, forks: Iterable[States]) -> States:
        self._final.update(*(fork._final for fork in forks))
        return self

    def claim(self, buffer: Buffer, op: ops.Dispatch) -> bool:
        """Whether a kernel writes only unfilled places of a state, which then count as filled."""
        if buffer not in self._filled or buffer in self._final:
            return False
        axis, filled = self._filled[buffer]
        written, start, count = op.writes
        if (written, start) != (axis, filled):
            return False
        self._filled[buffer] = axis, start + count
        return True

    def keep(self, node: Node, op: ops.Keep, buffer: Buffer) -> list[Step]:
        state, own = self._ops[op.key], self._buffers[op.key]
        if not state.length:
            following = Buffer(own.device, own.nbytes)
            replace = Step(Opcode.NEXT_STATE, (following, op.key, own.device))
            return [] if buffer is own else [replace, copy(following, buffer)]
        if buffer is not own or not dims.at_most(op.length, self._filled[own][1]):
            raise node.error(
                f"the state '{op.key}' can only grow by updates that start at its length"
            )
        self._final.add(own)
        if state.length not in self._kept:
            self._kept[state.length] = op.length
            return [Step(Opcode.SET_LENGTH, (state.length, op.length))]
        if self._kept[state.length] != op.length:
            lengths = f"{self._kept[state.length]} and {op.length}"
            raise node.error(f"the states that share the length '{state.length}' grow to {lengths}")
        return []
