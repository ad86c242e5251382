"""Bytecode before it is encoded."""

from dataclasses import dataclass
from typing import TypeAlias

from hexir.hxb.dtypes import DType
from hexir.hxb.opcodes import Opcode


@dataclass(frozen=True)
class Register:
    """The module's dimensions come first. Where a register is read, a plain int will do too."""

    number: int


@dataclass(frozen=True)
class Label:
    """A place in the code, and an operand that jumps to it."""

    name: str


@dataclass(frozen=True)
class Message:
    """The string of a REQUIRE, which shows the values of the registers among its parts."""

    parts: tuple[str | int | Register, ...]


Item: TypeAlias = int | str | Message | Register | Label | DType
"""Kernels and devices go by name; buffers, arenas, weights, inputs and results by number."""
Operand: TypeAlias = Item | tuple[Item, ...]


@dataclass(frozen=True)
class Instruction:
    opcode: Opcode
    operands: tuple[Operand, ...] = ()


Line: TypeAlias = Instruction | Label
