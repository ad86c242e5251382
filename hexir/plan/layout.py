"""A program's steps in their final order, with a place for every buffer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from hexir.dialect.graph import Program
from hexir.plan import overlap
from hexir.plan.arenas import Arena, pack_arenas
from hexir.plan.bounds import Bounds
from hexir.plan.flatten import Constant, GridOf, flatten
from hexir.plan.lifetimes import Lifetime, find_lifetimes
from hexir.plan.results import add_results
from hexir.plan.steps import Buffer, Cell, Line, Step
from hexir.plan.textures import Sheet, pack_textures

Store: TypeAlias = Arena | Sheet | Cell
"""One allocation, which the bytecode calls an arena."""


@dataclass(frozen=True)
class Layout:
    lines: list[Line]
    weights: dict[tuple[Constant, str], Buffer]
    lifetimes: dict[Buffer, Lifetime]
    stores: list[Store]
    bounds: Bounds

    def peak_bytes(self, store: Store) -> int | None:
        """None if a size in it has no bound."""
        if any(self.bounds.most(size) is None for size in set(store.sizes)):
            return None
        return store.nbytes(self.bounds.typical)


def lay_out(program: Program, grid_of: GridOf) -> Layout:
    flat = flatten(program, grid_of)
    lines = overlap.add_waits(add_results(overlap.reorder(flat.lines), flat.outputs))
    lifetimes = find_lifetimes(lines)
    operands = (operand for line in lines if isinstance(line, Step) for operand in line.operands)
    stores: list[Store] = [
        *pack_arenas(lifetimes, flat.bounds),
        *pack_textures(lifetimes, flat.bounds),
        *dict.fromkeys(operand for operand in operands if isinstance(operand, Cell)),
    ]
    return Layout(lines, flat.weights, lifetimes, stores, flat.bounds)
