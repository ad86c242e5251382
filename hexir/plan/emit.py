"""Turns an allocated program into bytecode, which computes its sizes and offsets in registers."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import TypeAlias

from hexir.dialect import dims
from hexir.dialect.complaints import Complaint
from hexir.dialect.dims import Atom, Dim, Expr, Symbol
from hexir.dialect.op import Op
from hexir.hxb import Instruction, Label, Opcode, Register, bytecode
from hexir.plan.allocation import AllocatedProgram, Arena, BufferArena, TextureArena
from hexir.plan.steps import Argument, Buffer, Scope, Step, ValueArena
from hexir.plan.variants import AllocatedEntry

Integer: TypeAlias = int | Register

_FUNCTIONS = {"floordiv": Opcode.FLOOR_DIV, "min": Opcode.MIN, "max": Opcode.MAX}
_FOLDS: dict[Opcode, Callable[[int, int], int]] = {Opcode.ADD: operator.add, Opcode.MAX: max}
_IDENTITIES = {Opcode.ADD: 0, Opcode.MUL: 1}


def emit(
    entry: AllocatedEntry,
    dimensions: Sequence[str],
    weights: Mapping[Op, int],
    kernels: Mapping[str, str],
    lengths: Mapping[str, str],
) -> list[bytecode.Line]:
    """The last three give the numbers and the names that the module has for them."""
    code: list[bytecode.Line] = []
    registers = _Registers(code, dimensions)
    starts = [Label(f"<up to {each.most}>") for each in entry.size_classes]
    for each, start in zip(entry.size_classes, starts, strict=True):
        excess = registers.larger(registers.add(registers.size(each.size), -each.most), 0)
        code.append(Instruction(Opcode.JUMP_IF_ZERO, (excess, start)))

    def add_variant(variant: AllocatedProgram) -> None:
        names = {"k": kernels, "l": lengths}
        emitter = _Emitter(variant, entry.arena_numbers, dimensions, weights, names)
        for (constant, device), buffer in variant.weights.items():
            emitter.add(Step(Opcode.WEIGHT, (buffer, constant, device)))
        for statement in variant.statements:
            if isinstance(statement, Label):
                emitter.add_label(statement)
            elif isinstance(statement, Scope):
                emitter.reserve(statement)
            else:
                emitter.add(statement)
        code.extend(emitter.code)

    add_variant(entry.largest)
    for start, variant in zip(starts, entry.variants, strict=False):
        code.append(start)
        add_variant(variant)
    return code


class _Emitter:
    def __init__(
        self,
        allocated: AllocatedProgram,
        arena_numbers: Mapping[Arena, int],
        dimensions: Sequence[str],
        weights: Mapping[Op, int],
        names: Mapping[str, Mapping[str, str]],
    ) -> None:
        self.code: list[bytecode.Line] = []
        self._registers = _Registers(self.code, dimensions)
        self._weights = weights
        self._names = names  # By the kind of operand.
        self._capacities = allocated.capacities
        self._arena_numbers = arena_numbers
        self._buffers: dict[Buffer, int] = {}
        self._slices: dict[Buffer, tuple[int, Integer]] = {}
        self._buffer_arenas: dict[Scope, list[BufferArena]] = {}
        self._texture_arenas: dict[Buffer, TextureArena] = {}
        for arena in allocated.arenas:
            if isinstance(arena, BufferArena):
                self._buffer_arenas.setdefault(arena.scope, []).append(arena)
            elif isinstance(arena, TextureArena):
                self._texture_arenas.update(dict.fromkeys(arena.textures, arena))

    def add_label(self, label: Label) -> None:
        self.code.append(label)
        self._registers.forget()

    def reserve(self, scope: Scope) -> None:
        registers = self._registers
        for arena in self._buffer_arenas.get(scope, []):
            offsets, total = arena.stack(self._room, registers.add, registers.larger)
            number = self._arena_numbers[arena]
            self._slices.update({buffer: (number, offset) for buffer, offset in offsets.items()})
            self.code.append(Instruction(Opcode.RESERVE, (number, total)))

    def _room(self, size: Dim) -> Integer:
        """Enough for a full context too, so that no arena grows as the state does."""
        at_capacity = dims.substitute(size, self._capacities)
        return self._registers.size(
            size if at_capacity == size else dims.maximum(size, at_capacity)
        )

    def add(self, step: Step) -> None:
        if step.writes and step.writes.scope:
            self._place(step.writes)
        operands = tuple(
            tuple(self._resolve(kind.lower(), item) for item in operand)
            if isinstance(operand, tuple)
            else self._resolve(kind, operand)
            for kind, operand in zip(step.opcode.operands, step.operands, strict=True)
        )
        self.code.append(Instruction(step.opcode, operands))

    def _place(self, buffer: Buffer) -> None:
        number, size = self._resolve("b", buffer), self._registers.size
        if texture := buffer.texture:
            sides = size(texture.width), size(texture.height)
            arena = self._arena_numbers[self._texture_arenas[buffer]]
            self.code.append(Instruction(Opcode.TEXTURE, (number, arena, texture.dtype, *sides)))
        else:
            nbytes = size(buffer.nbytes)
            self.code.append(Instruction(Opcode.SLICE, (number, *self._slices[buffer], nbytes)))

    def _resolve(self, kind: str, item: Argument) -> bytecode.Item:
        match item:
            case Buffer():
                return self._buffers.setdefault(item, len(self._buffers))
            case ValueArena():
                return self._arena_numbers[item]
            case Op():
                return self._weights[item]
            case Expr():
                return self._registers.size(item)
            case Complaint():
                size = self._registers.size
                return bytecode.Message(
                    tuple(x if isinstance(x, str) else size(x) for x in item.parts())
                )
            case str() if kind == "w":
                return self._registers.named(item)
            case str() if kind in self._names:
                return self._names[kind][item]
        return item


class _Registers:
    """Computes sizes by appending to `code`, with value numbering within a basic block."""

    def __init__(self, code: list[bytecode.Line], dimensions: Sequence[str]) -> None:
        self._code = code
        self._numbers = itertools.count()
        self._named = {name: Register(next(self._numbers)) for name in dimensions}
        self._sizes: dict[Dim, Integer] = {}
        self._computed: dict[tuple[Opcode, Integer, Integer], Register] = {}

    def named(self, name: str) -> Register:
        if name not in self._named:
            self._named[name] = Register(next(self._numbers))
        return self._named[name]

    def forget(self) -> None:
        """Called at a label: a value computed on one path to it may be missing on another."""
        self._sizes.clear()
        self._computed.clear()

    def size(self, size: Dim) -> Integer:
        if not isinstance(size, Expr):
            return int(size)
        if size not in self._sizes:
            terms = [
                reduce(self._multiply, [*map(self._atom, monomial), factor])
                for monomial, factor in size.terms
            ]
            self._sizes[size] = reduce(self.add, terms)
        return self._sizes[size]

    def add(self, a: Integer, b: Integer) -> Integer:
        return self._apply(Opcode.ADD, a, b)

    def larger(self, a: Integer, b: Integer) -> Integer:
        return a if a == b else self._apply(Opcode.MAX, a, b)

    def _multiply(self, a: Integer, b: Integer) -> Integer:
        return self._apply(Opcode.MUL, a, b)

    def _atom(self, atom: Atom) -> Integer:
        if isinstance(atom, Symbol):
            return self._named[atom.name]
        if atom.function == "broadcast":
            return self.size(atom.expanded)
        return self._apply(_FUNCTIONS[atom.function], self.size(atom.lhs), self.size(atom.rhs))

    def _apply(self, opcode: Opcode, a: Integer, b: Integer) -> Integer:
        if isinstance(a, int) and isinstance(b, int) and opcode in _FOLDS:
            return _FOLDS[opcode](a, b)
        if _IDENTITIES.get(opcode) in (a, b):
            return b if a == _IDENTITIES[opcode] else a
        key = opcode, a, b
        if key not in self._computed:
            self._computed[key] = Register(next(self._numbers))
            self._code.append(Instruction(opcode, (self._computed[key], a, b)))
        return self._computed[key]
