"""The planner's form of a program: instructions on sizes and buffers that have no place yet."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from hexir.dialect.complaints import Complaint
from hexir.dialect.dims import Dim, symbols
from hexir.dialect.graph import HOST
from hexir.dialect.types import DType
from hexir.hxb import Label, Opcode


@dataclass(eq=False)
class Scope:
    """A stretch of the program in which no size changes. It has an arena on each device.

    The program has one, and so has each body; a size that depends on data opens another.
    """

    number: int = 0
    """They are counted in the order in which they open."""
    first_scopes: Mapping[str, int] = field(default_factory=dict)
    """For each named size in reach, the scope from which it has a value. All scopes share this."""

    def knows(self, sizes: Iterable[Dim]) -> bool:
        firsts = (self.first_scopes.get(name, math.inf) for name in names_in(sizes))
        return all(first <= self.number for first in firsts)


@dataclass(eq=False)
class Cell:
    """An arena for one value that enters or leaves a body, and may change its size there."""

    sizes: list[Dim] = field(default_factory=list)
    device: str = HOST

    def nbytes(self, size: Callable[[Dim], int]) -> int:
        return max(map(size, self.sizes))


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
    """Set if the planner finds it a place; not for an input, a result, a weight or a cell's."""
    names: tuple[str, ...] = ()
    texture: Texture | None = None


Item: TypeAlias = Buffer | Cell | Dim | str | Complaint | Label | DType
"""A `Dim` is a register's value. A register that is written is a symbol's name."""


@dataclass(eq=False)
class Step:
    opcode: Opcode
    operands: tuple[Item | tuple[Item, ...], ...] = ()
    reads: tuple[Buffer, ...] = ()
    writes: Buffer | None = None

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


Line: TypeAlias = Step | Label | Scope
"""A scope in the program's list is where its arenas are reserved."""


def names_in(sizes: Iterable[Dim]) -> set[str]:
    return {symbol.name for size in sizes for symbol in symbols(size)}


def copy(target: Buffer, source: Buffer) -> Step:
    return Step(Opcode.COPY, (target, source), reads=(source,), writes=target)
