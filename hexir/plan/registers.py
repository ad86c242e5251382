"""Computes sizes in the bytecode's integer registers."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeAlias

from hexir.dialect import dims
from hexir.dialect.dims import Atom, Dim, Symbol
from hexir.hxb import Instruction, Opcode, Register
from hexir.hxb.bytecode import Line

Integer: TypeAlias = int | Register

_FUNCTIONS = {"floordiv": Opcode.FLOOR_DIV, "min": Opcode.MIN, "max": Opcode.MAX}
_FOLDS: dict[Opcode, Callable[[int, int], int]] = {Opcode.ADD: operator.add, Opcode.MAX: max}
_IDENTITIES = {Opcode.ADD: 0, Opcode.MUL: 1}


class Registers:
    """Appends to `code`, and computes nothing twice on a straight path."""

    def __init__(self, code: list[Line], dimensions: Sequence[str]) -> None:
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
        """For where paths join, since what one of them computed another may not have."""
        self._sizes.clear()
        self._computed.clear()

    def size(self, size: Dim) -> Integer:
        if not isinstance(size, dims.Expr):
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
