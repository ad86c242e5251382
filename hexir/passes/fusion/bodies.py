"""What a kernel computes and takes, and which kernels are therefore the same."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

from hexir.dialect import dims, ops
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Node, Value
from hexir.dialect.kernels import in_memory, rematerialised
from hexir.dialect.types import FLOATS
from hexir.passes.rewriting import device_of, identity

# Up to this many kernels may differ only in their scalars, which LLVM can then fold.
_MOST_COPIES = 2


@dataclass
class Body:
    members: list[Node]
    """A group's nodes, in their order."""
    nodes: list[Node]
    """The same, after those that the kernel rematerialises."""
    inputs: list[Value]
    notes: dict[str, str]

    @staticmethod
    def of(members: list[Node]) -> Body:
        last, made = members[-1], {node.result for node in members}
        destination = last.operands[:1] if isinstance(last.op, ops.Write) else []
        read = dict.fromkeys([x for node in members for x in node.operands if x not in made])
        sources = [value for value in read if value not in destination]
        inputs = destination + list(dict.fromkeys(x for value in sources for x in in_memory(value)))
        nodes = [*dict.fromkeys(step for x in sources for step in rematerialised(x)), *members]
        notes = {"device": device_of(last)}
        written = filter(None, (node.annotation("storage") for node in reversed(members)))
        if storage := next(written, None):
            notes["storage"] = storage
        return Body(members, nodes, inputs, notes)

    @property
    def last(self) -> Node:
        return self.members[-1]

    def key(self, ignored: Collection[int] = (), sizes: Mapping[str, Dim] = {}) -> Hashable:
        """Equal for bodies that compute the same, but for the values of the `ignored` nodes, once
        their named sizes are replaced by `sizes`."""

        def kind(value: Value) -> Hashable:
            return value.dtype, *(dims.substitute(size, sizes) for size in value.shape)

        def step(node: Node) -> Hashable:
            op = node.op.with_sizes(sizes) if sizes and node.op.symbols else node.op
            return identity(op), *map(numbers.get, node.operands)

        values = [*self.inputs, *(node.result for node in self.nodes)]
        numbers = {value: n for n, value in enumerate(values)}
        steps = (kind(x.result) if n in ignored else step(x) for n, x in enumerate(self.nodes))
        return *self.notes.items(), *map(kind, self.inputs), tuple(steps)

    def scalars(self) -> tuple[int, ...]:
        """Which nodes are numbers that no schedule needs to know, such as scales and zero points."""
        needed = {x for node in self.nodes if not _takes_any_number(node) for x in node.operands}
        return tuple(
            n
            for n, node in enumerate(self.nodes)
            if isinstance(node.op, ops.Constant)
            and node.result.type.size == 1
            and node.result not in needed
        )


def pass_differing_scalars(bodies: Sequence[Body]) -> None:
    """Where many bodies differ only in some scalars, as quantised layers do, those become inputs."""
    alike: defaultdict[tuple[tuple[int, ...], Hashable], list[Body]] = defaultdict(list)
    for body in bodies:
        if scalars := body.scalars():
            alike[scalars, body.key(scalars)].append(body)
    for (scalars, _), same in alike.items():
        numbers = {tuple(identity(body.nodes[n].op) for n in scalars) for body in same}
        if len(numbers) <= _MOST_COPIES:
            continue
        differing = [n for n, *each in zip(scalars, *numbers, strict=True) if len(set(each)) > 1]
        for body in same:
            body.inputs += [body.nodes[n].result for n in differing]
            body.nodes = [node for n, node in enumerate(body.nodes) if n not in differing]


def _takes_any_number(node: Node) -> bool:
    if isinstance(node.op, ops.Div):
        return node.result.dtype in FLOATS  # Dividing by a known integer is much quicker.
    return isinstance(node.op, ops.Add | ops.Sub | ops.Mul | ops.Max | ops.Min | ops.Pad)
