"""The steps that read and keep a session's state."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import copy as shallow_copy

from hexir import hxb
from hexir.dialect import dims, ops
from hexir.dialect.dims import Dim
from hexir.dialect.graph import HOST, Node, Program
from hexir.dialect.op import require
from hexir.hxb import Opcode
from hexir.plan.steps import Buffer, Step, copy


def module_states(programs: Sequence[Program]) -> tuple[list[hxb.State], list[dict[str, str]]]:
    """The entries' states, each once; and for each entry, what the module calls its lengths."""
    first: dict[str, tuple[str, ops.State, tuple[str, ...]]] = {}
    lengths: dict[tuple[str, ...], str] = {(): ""}  # By the states that grow together.
    names: list[dict[str, str]] = []
    for program in programs:
        states = program.states
        names.append({})
        for op in states:
            group = tuple(sorted(x.key for x in states if op.length and x.length == op.length))
            entry, other, other_group = first.setdefault(op.key, (program.entry, op, group))
            here, there = f"in the entry '{program.entry}'", f"in '{entry}'"
            require(
                _described(op) == _described(other),
                f"the state '{op.key}' is {_described(op)} {here}, but {_described(other)} {there}",
            )
            require(
                group == other_group,
                f"the state '{op.key}' shares its length with other states {here} than {there}",
            )
            is_taken = op.length in lengths.values()
            name = f"{op.length}.{len(lengths)}" if is_taken else op.length
            names[-1][op.length] = lengths.setdefault(group, name)
    ports = ((hxb.Port(op.key, op.dtype, op.shape), op, group) for _, op, group in first.values())
    return [hxb.State(port, lengths[group], op.axis) for port, op, group in ports], names


def _described(op: ops.State) -> str:
    return f"{op.infer()}{f' and grows along axis {op.axis}' if op.length else ''}"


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
