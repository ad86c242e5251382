"""Turns a layout into bytecode."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from hexir.dialect.complaints import Complaint
from hexir.dialect.dims import Expr
from hexir.hxb import Instruction, Label, Opcode, bytecode
from hexir.plan.arenas import Arena
from hexir.plan.flatten import Constant
from hexir.plan.layout import Layout
from hexir.plan.registers import Integer, Registers
from hexir.plan.steps import Buffer, Cell, Item, Scope, Step
from hexir.plan.textures import Sheet


def emit(
    layout: Layout,
    dimensions: Sequence[str],
    weights: Mapping[Constant, int],
    kernels: Mapping[str, str],
) -> list[bytecode.Line]:
    """`weights` and `kernels` give the numbers and the names that the module has for them."""
    emitter = _Emitter(layout, dimensions, kernels)
    for (constant, device), buffer in layout.weights.items():
        emitter.add(Step(Opcode.WEIGHT, (buffer, weights[constant], device)))
    for line in layout.lines:
        if isinstance(line, Label):
            emitter.add_label(line)
        elif isinstance(line, Scope):
            emitter.reserve(line)
        else:
            emitter.add(line)
    return emitter.code


class _Emitter:
    def __init__(
        self, layout: Layout, dimensions: Sequence[str], kernels: Mapping[str, str]
    ) -> None:
        self.code: list[bytecode.Line] = []
        self._registers = Registers(self.code, dimensions)
        self._kernels = kernels
        self._stores = {store: number for number, store in enumerate(layout.stores)}
        self._buffers: dict[Buffer, int] = {}
        self._slices: dict[Buffer, tuple[int, Integer]] = {}
        self._arenas: dict[Scope, list[Arena]] = {}
        self._sheets: dict[Buffer, Sheet] = {}
        for store in layout.stores:
            if isinstance(store, Arena):
                self._arenas.setdefault(store.scope, []).append(store)
            elif isinstance(store, Sheet):
                self._sheets.update(dict.fromkeys(store.tenants, store))

    def add_label(self, label: Label) -> None:
        self.code.append(label)
        self._registers.forget()

    def reserve(self, scope: Scope) -> None:
        registers = self._registers
        for arena in self._arenas.get(scope, []):
            offsets, total = arena.stack(registers.size, registers.add, registers.larger)
            number = self._stores[arena]
            self._slices.update({buffer: (number, offset) for buffer, offset in offsets.items()})
            self.code.append(Instruction(Opcode.RESERVE, (number, total)))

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
            operands = number, self._stores[self._sheets[buffer]], texture.dtype, *sides
            self.code.append(Instruction(Opcode.TEXTURE, operands))
        else:
            nbytes = size(buffer.nbytes)
            self.code.append(Instruction(Opcode.SLICE, (number, *self._slices[buffer], nbytes)))

    def _resolve(self, kind: str, item: Item) -> bytecode.Item:
        match item:
            case Buffer():
                return self._buffers.setdefault(item, len(self._buffers))
            case Cell():
                return self._stores[item]
            case Expr():
                return self._registers.size(item)
            case Complaint():
                size = self._registers.size
                return bytecode.Message(
                    tuple(x if isinstance(x, str) else size(x) for x in item.parts())
                )
            case str() if kind == "w":
                return self._registers.named(item)
            case str() if kind == "k":
                return self._kernels[item]
        return item
