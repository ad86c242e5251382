"""The planner's IR: bytecode instructions on symbolic sizes and on buffers with no address yet."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from hexir.dialect.complaints import Complaint
from hexir.dialect.dims import Dim, symbols
from hexir.dialect.graph import HOST
from hexir.dialect.op import Op
from hexir.dialect.types import DType
from hexir.hxb import Label, Opcode

JUMPS = (Opcode.JUMP, Opcode.JUMP_IF_ZERO)


@dataclass(eq=False)
class Scope:
    """A stretch of the program in which no size changes. It has an arena on each device.

    `main` and each body of an `if` or a loop open one, as does a size that depends on data.
    """

    number: int = 0
    """They are counted in the order in which they open."""
    first_scopes: Mapping[str, int] = field(default_factory=dict)
    """For each named size in reach, the scope from which it has a value. All scopes share this."""

    def knows(self, sizes: Iterable[Dim]) -> bool:
        firsts = (self.first_scopes.get(name, math.inf) for name in names_in(sizes))
        return all(first <= self.number for first in firsts)


@dataclass(eq=False)
class ValueArena:
    """An arena for one value that an `if` yields or a loop carries, whose size may change."""

    sizes: list[Dim] = field(default_factory=list)
    device: str = HOST

    def nbytes(self, size: Callable[[Dim], int]) -> int:
        return max(map(size, self.sizes))


class Ring(ValueArena):
    """The arena on a GPU through which streamed weights pass."""


@dataclass(frozen=True)
class Texture:
    width: Dim
    height: Dim
    dtype: DType


@dataclass(eq=False)
class Buffer:
    device: str
    nbytes: Dim
    scope: Scope | None = None
    """Set if the planner finds it a place; not for an input, a result, a weight or a carried value."""
    names: tuple[str, ...] = ()
    texture: Texture | None = None


Argument: TypeAlias = Buffer | ValueArena | Op | Dim | str | Complaint | Label | DType
"""An operand of a step. A register is a `Dim` where it is read, and a name where it is written."""


@dataclass(eq=False)
class Step:
    opcode: Opcode
    operands: tuple[Argument | tuple[Argument, ...], ...] = ()
    reads: tuple[Buffer, ...] = ()
    writes: Buffer | None = None
    streams: bool = False
    """Whether it is a GPU's kernel that has no need for its weights to be resident."""

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return (*self.reads, self.writes) if self.writes else self.reads

    @property
    def gpu(self) -> str | None:
        """The GPU on whose queue the step goes."""
        devices = (buffer.device for buffer in reversed(self.buffers))
        return next((device for device in devices if device != HOST), None)

    @property
    def is_download(self) -> bool:
        return self.gpu is not None and self.writes is not None and self.writes.device == HOST


Statement: TypeAlias = Step | Label | Scope
"""A scope in the program's list is where its arenas are reserved."""


def names_in(sizes: Iterable[Dim]) -> set[str]:
    return {symbol.name for size in sizes for symbol in symbols(size)}


def copy(target: Buffer, source: Buffer) -> Step:
    return Step(Opcode.COPY, (target, source), reads=(source,), writes=target)


class Lifetime(NamedTuple):
    """The first and the last statement that touch a buffer."""

    first: int
    last: int

    def meets(self, other: Lifetime) -> bool:
        return self.first <= other.last and other.first <= self.last


def find_lifetimes(statements: Sequence[Statement]) -> dict[Buffer, Lifetime]:
    """Of the buffers that need a place, in the order of definition."""
    lifetimes: dict[Buffer, Lifetime] = {}
    for position, statement in enumerate(statements):
        for buffer in statement.buffers if isinstance(statement, Step) else ():
            if buffer.scope:
                first = lifetimes[buffer].first if buffer in lifetimes else position
                lifetimes[buffer] = Lifetime(first, position)
    return lifetimes
