"""Bytecode before it is encoded, and as text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from hexir.hxb.dtypes import DType
from hexir.hxb.opcodes import Opcode


@dataclass(frozen=True)
class Register:
    """The module's dimensions come first. Where a register is read, a plain int will do too."""

    number: int

    def __str__(self) -> str:
        return f"r{self.number}"


@dataclass(frozen=True)
class Label:
    """A place in the code, and an operand that jumps to it."""

    name: str

    def __str__(self) -> str:
        return self.name


Item: TypeAlias = int | str | Register | Label | DType
"""Kernels and devices go by name; buffers, arenas, weights, inputs and results by number."""
Operand: TypeAlias = Item | tuple[Item, ...]


@dataclass(frozen=True)
class Instruction:
    opcode: Opcode
    operands: tuple[Operand, ...] = ()

    def __str__(self) -> str:
        pairs = zip(self.opcode.operands, self.operands, strict=True)
        return f"{self.opcode.name} {', '.join(_format(*pair) for pair in pairs)}".rstrip()


Line: TypeAlias = Instruction | Label


def disassemble(code: Sequence[Line]) -> str:
    return "".join(f"{line}:\n" if isinstance(line, Label) else f"  {line}\n" for line in code)


def _format(kind: str, operand: Operand) -> str:
    if isinstance(operand, tuple):
        return f"[{', '.join(_format(kind.lower(), item) for item in operand)}]"
    if kind in "bacio":
        return f"{kind}{operand}"
    return repr(operand) if kind == "s" else str(operand)
