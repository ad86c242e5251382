"""Bytecode before it is encoded."""

from dataclasses import dataclass
from typing import TypeAlias

from hexir.hxb.dtypes import DType
from hexir.hxb.opcodes import Opcode


@dataclass(frozen=True)
class Register:
    """The first ones hold the module's dimensions. An operand that is read may be an int instead."""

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


@dataclass(frozen=True)
class Instruction:
    opcode: Opcode
    operands: tuple[Item | tuple[Item, ...], ...] = ()


Line: TypeAlias = Instruction | Label
