"""A plan's bytecode, and its encoding as 32-bit words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from hexir.errors import HexirError
from hexir.hxb.dtypes import DTYPE_CODES, DType
from hexir.hxb.opcodes import Opcode

# Brackets a register's number in a message. The runtime shows the register's value there.
_MARK = "\x1f"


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
"""Buffers, arenas, weights, inputs and results go by number, and all else by name."""


@dataclass(frozen=True)
class Instruction:
    opcode: Opcode
    operands: tuple[Item | tuple[Item, ...], ...] = ()

    @property
    def version(self) -> int:
        """The first format that allows it. In version 1, no kernel writes over one of its inputs."""
        if self.opcode is Opcode.DISPATCH and isinstance(buffers := self.operands[-2], tuple):
            return 2 if buffers[-1] in buffers[:-1] else 1
        return self.opcode.version


Line: TypeAlias = Instruction | Label


class Strings:
    """The module's string table."""

    def __init__(self) -> None:
        self.data = bytearray(b"\0")
        self._offsets = {"": 0}

    def offset(self, text: str) -> int:
        if text not in self._offsets:
            self._offsets[text] = len(self.data)
            self.data += text.replace("\0", "\\0").encode(errors="backslashreplace") + b"\0"
        return self._offsets[text]


@dataclass(frozen=True)
class SymbolTables:
    """The numbers that the module gives to what the bytecode names."""

    strings: Strings
    slots: Mapping[str, int]
    kernels: Mapping[str, int]
    states: Mapping[str, int]
    lengths: Mapping[str, int]
    dimension_count: int


@dataclass(frozen=True)
class Assembly:
    words: list[int]
    constants: list[int]
    register_count: int
    buffer_count: int


def assemble(code: Sequence[Line], symbols: SymbolTables) -> Assembly:
    """Registers are renumbered: the dimensions, then one for each constant, then the others."""
    instructions = [line for line in code if isinstance(line, Instruction)]
    items = [pair for instruction in instructions for pair in _items(instruction)]
    used = dict.fromkeys(item for kind, item in items if kind in "rw")
    constants = [item for item in used if isinstance(item, int)]
    for constant in constants:
        if not -(1 << 63) <= constant < 1 << 63:
            raise HexirError(f"the size {constant} does not fit in 64 bits")
    dimensions = map(Register, range(symbols.dimension_count))
    registers = _numbered([*dimensions, *constants, *used])
    buffers = _numbered([item for kind, item in items if kind == "b"])
    tables: dict[str, Mapping[Item, int]] = {
        "r": registers,
        "w": registers,
        "b": buffers,
        "j": _label_addresses(code),
        "d": dict(symbols.slots.items()),
        "k": dict(symbols.kernels.items()),
        "v": dict(symbols.states.items()),
        "l": dict(symbols.lengths.items()),
        "t": dict(DTYPE_CODES.items()),
    }

    def message_text(part: str | int | Register) -> str:
        if isinstance(part, Register):
            return f"{_MARK}{registers[part]}{_MARK}"
        return str(part).replace(_MARK, "\\x1f")

    def encode(kind: str, item: Item) -> int:
        if isinstance(item, Message):
            return symbols.strings.offset("".join(map(message_text, item.parts)))
        if kind in tables:
            return tables[kind][item]
        return item if isinstance(item, int) else symbols.strings.offset(str(item))

    words: list[int] = []
    for instruction in instructions:
        operands = [encode(kind, item) for kind, item in _items(instruction)]
        words += [instruction.opcode.number | (1 + len(operands)) << 8, *operands]
    return Assembly(words, constants, len(registers), len(buffers))


def _items(instruction: Instruction) -> Iterator[tuple[str, Item]]:
    """Each word after the first, with its kind; `#` is a list's length."""
    for kind, operand in zip(instruction.opcode.operands, instruction.operands, strict=True):
        if isinstance(operand, tuple):
            yield "#", len(operand)
            yield from ((kind.lower(), item) for item in operand)
        else:
            yield kind, operand


def _numbered(items: Sequence[Item]) -> dict[Item, int]:
    return {item: number for number, item in enumerate(dict.fromkeys(items))}


def _label_addresses(code: Sequence[Line]) -> dict[Item, int]:
    addresses: dict[Item, int] = {}
    address = 0
    for line in code:
        if isinstance(line, Label):
            addresses[line] = address
        else:
            address += 1 + len(list(_items(line)))
    return addresses
