"""Finds the weights that the entries of a module have in common."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence

from hexir.dialect import ops
from hexir.dialect.graph import Program
from hexir.dialect.op import Op


def weight_keys(programs: Sequence[Program]) -> list[dict[Op, Hashable]]:
    """For each program, a key for each weight. Entries have the same key for the same bytes."""
    sizes = [
        {node.op: node.result.type.nbytes for node in program.main.find(ops.Weight)}
        for program in programs
    ]
    entries_with = Counter(size for own in sizes for size in set(own.values()))

    def key(program: Program, op: Op, may_be_shared: bool) -> Hashable:
        assert isinstance(op, ops.Weight)
        return program.weights.digest(op) if may_be_shared else (program.entry, op)

    return [
        {op: key(program, op, entries_with[size] > 1) for op, size in own.items()}
        for program, own in zip(programs, sizes, strict=True)
    ]


def mark_shared(programs: Sequence[Program]) -> None:
    keys = weight_keys(programs)
    entries_with = Counter(key for own in keys for key in set(own.values()))
    for program, own in zip(programs, keys, strict=True):
        program.shared = frozenset(op for op, key in own.items() if entries_with[key] > 1)
