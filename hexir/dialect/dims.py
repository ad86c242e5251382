"""Sizes and indices that are known only at run time.

A `Dim` is an int or an `Expr`: a polynomial over symbols, quotients, minima, maxima and broadcasts.
Expressions are canonical, so `==` compares them. `x % d` is kept as `x - d * (x // d)`, which makes an index
that was split by a reshape cancel when it is put together again.
"""

from __future__ import annotations

import ast
import keyword
import math
import operator
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any, ClassVar, Literal, TypeAlias
from weakref import WeakValueDictionary

from hexir.errors import HexirError

# A short formula can expand to very many terms, and proofs take long on deep ones.
_MOST_TERMS = 256
_DEEPEST = 32
_LONGEST = 50_000
_EXAMPLE_SIZE = 1 << 12

# What later stages call their own unknowns: a loop's index, and a register of the bytecode.
RESERVED_NAME = re.compile(r"%\d+|<\w+ \d+>")


class _Interned(type):
    """Equal atoms are one object, so that hashing and comparing them never walks a formula."""

    _made: ClassVar[WeakValueDictionary[tuple[object, ...], Any]] = WeakValueDictionary()
    _lock = threading.RLock()

    def __call__(cls, *fields: object) -> Any:
        atom = super().__call__(*fields)
        with cls._lock:
            return cls._made.setdefault((cls, *vars(atom).values()), atom)


@dataclass(frozen=True, eq=False)
class Symbol(metaclass=_Interned):
    """An unknown that is at least 0 and, if it is a loop index, below its `limit`."""

    name: str
    limit: Dim | None = None

    def __reduce__(self) -> tuple[type[Symbol], tuple[object, ...]]:
        return Symbol, (self.name, self.limit)

    def __str__(self) -> str:
        return self.text

    @cached_property
    def text(self) -> str:
        plain = self.name.isascii() and self.name.isidentifier()
        return self.name if plain and not keyword.iskeyword(self.name) else repr(self.name)

    @cached_property
    def depth(self) -> int:
        return 0 if self.limit is None else 1 + _depth(self.limit)


@dataclass(frozen=True, eq=False)
class Apply(metaclass=_Interned):
    """What a polynomial cannot say. `floordiv` expects a positive divisor."""

    function: Literal["floordiv", "min", "max", "broadcast"]
    lhs: Dim
    rhs: Dim

    def __reduce__(self) -> tuple[type[Apply], tuple[object, ...]]:
        return Apply, (self.function, self.lhs, self.rhs)

    @cached_property
    def text(self) -> str:
        if self.function == "floordiv":
            return f"({_grouped(self.lhs)} // {_grouped(self.rhs)})"
        return f"{self.function}({self.lhs}, {self.rhs})"

    @cached_property
    def depth(self) -> int:
        return 1 + max(_depth(self.lhs), _depth(self.rhs))

    @property
    def expanded(self) -> Dim:
        """A broadcast in the functions that machines have: the larger side, unless one is 0."""
        assert self.function == "broadcast"
        return maximum(self.lhs, self.rhs) * minimum(minimum(self.lhs, self.rhs), 1)


Atom: TypeAlias = Symbol | Apply
Monomial: TypeAlias = tuple[Atom, ...]
Term: TypeAlias = tuple[Monomial, int]

_text = operator.attrgetter("text")


class Expr:
    """A sum of terms, never a plain number. Start from `symbol` and use the operators."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: tuple[Term, ...]) -> None:
        self.terms = terms
        self._hash = hash(terms)

    def __repr__(self) -> str:
        return " + ".join(map(_format_term, self.terms)).replace(" + -", " - ")

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        # Not by its name: weak references compare formulas while Python exits and clears globals.
        if not isinstance(other, type(self)):
            return False
        return self._hash == other._hash and self.terms == other.terms

    def __reduce__(self) -> tuple[type[Expr], tuple[tuple[Term, ...]]]:
        return Expr, (self.terms,)  # Hashes differ between processes.

    def __add__(self, other: Dim) -> Dim:
        return _sum(self, other) if other else self

    def __mul__(self, other: Dim) -> Dim:
        return _product(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _floordiv(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _floordiv(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - other * (self // other)

    def __rmod__(self, other: Dim) -> Dim:
        return other - self * (other // self)


Dim: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Dim, ...]


def symbol(name: str, limit: Dim | None = None) -> Expr:
    return from_atom(Symbol(name, limit))


@lru_cache(maxsize=1 << 14)
def from_atom(atom: Atom) -> Expr:
    return Expr((((atom,), 1),))


def as_atom(dim: Dim) -> Atom | None:
    """The atom that `dim` is, if it is nothing more."""
    match terms(dim):
        case (((atom,), 1),):
            return atom
    return None


def terms(dim: Dim) -> tuple[Term, ...]:
    if isinstance(dim, Expr):
        return dim.terms
    return (((), operator.index(dim)),) if dim else ()


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result *= dim
    return result


def ceildiv(dividend: Dim, divisor: Dim) -> Dim:
    return (dividend + divisor - 1) // divisor


def minimum(a: Dim, b: Dim) -> Dim:
    if at_most(a, b):
        return a
    return b if at_most(b, a) else from_atom(Apply("min", *sorted((a, b), key=str)))


def maximum(a: Dim, b: Dim) -> Dim:
    if at_most(a, b):
        return b
    return a if at_most(b, a) else from_atom(Apply("max", *sorted((a, b), key=str)))


def broadcast(a: Dim, b: Dim) -> Dim:
    """The size that NumPy broadcasts two sizes to, given that they are equal or one is 1."""
    sides = {side for size in (a, b) for side in _broadcast_sides(size)} - {1}
    if numbers := [side for side in sides if isinstance(side, int)]:
        return max(numbers) if min(numbers) > 0 else 0
    first, *rest = sorted(sides, key=str) or [1]
    return reduce(lambda left, right: from_atom(Apply("broadcast", left, right)), rest, first)


FUNCTIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "floordiv": operator.floordiv,
    "min": minimum,
    "max": maximum,
    "broadcast": broadcast,
}


@lru_cache(maxsize=1 << 14)
def symbols(dim: Dim) -> frozenset[Symbol]:
    return frozenset().union(*map(_symbols_of, _atoms(dim)))


@lru_cache(maxsize=1 << 14)
def _symbols_of(atom: Atom) -> frozenset[Symbol]:
    return frozenset([atom]) if isinstance(atom, Symbol) else symbols(atom.lhs) | symbols(atom.rhs)


def substitute(dim: Dim, values: Mapping[str, Dim]) -> Dim:
    """Replaces the symbols that `values` names, and simplifies."""
    if not any(unknown.name in values for unknown in symbols(dim)):
        return dim

    def is_named(atom: Atom) -> bool:
        return any(unknown.name in values for unknown in _symbols_of(atom))

    def replace(atom: Atom) -> Dim:
        if isinstance(atom, Symbol):
            return values[atom.name]
        return FUNCTIONS[atom.function](substitute(atom.lhs, values), substitute(atom.rhs, values))

    return map_atoms(dim, lambda atom: replace(atom) if is_named(atom) else from_atom(atom))


def evaluate(dim: Dim, value_of: Callable[[str], int]) -> int:
    """With a number for every name. Only the size of an empty tensor divides by 0, so that is 0."""
    try:
        number = substitute(dim, {unknown.name: value_of(unknown.name) for unknown in symbols(dim)})
    except ZeroDivisionError:
        return 0
    assert isinstance(number, int)
    return number


def map_atoms(dim: Dim, replace: Callable[[Atom], Dim]) -> Dim:
    parts = (factor * product(map(replace, monomial)) for monomial, factor in terms(dim))
    return from_terms(term for part in parts for term in terms(part))


def stride(dim: Dim, variable: Expr) -> Dim | None:
    """How much `dim` grows when the symbol `variable` grows by one, if that is always the same."""
    atom = as_atom(variable)
    assert isinstance(atom, Symbol)
    slope, rest = _split(dim, atom)
    return None if atom in symbols(slope) | symbols(rest) else slope


def at_most(a: Dim, b: Dim) -> bool:
    """Whether a <= b can be proved. False does not mean that a > b."""
    return _never_negative(b - a)


@lru_cache(maxsize=1 << 14)
def fits_i64(dim: Dim) -> bool:
    """Whether every number in the formula does."""
    inner = (side for a in _atoms(dim) if isinstance(a, Apply) for side in (a.lhs, a.rhs))
    return all(-(1 << 63) <= n < 1 << 63 for _, n in terms(dim)) and all(map(fits_i64, inner))


def parse(text: str) -> Dim:
    """Reads what `str` writes."""
    operators: dict[type, Callable[[Dim, Dim], Dim]] = {
        ast.Add: operator.add,
        ast.Sub: operator.sub,
        ast.Mult: operator.mul,
        ast.FloorDiv: operator.floordiv,
        ast.Mod: operator.mod,
    }

    too_complex = HexirError(f"the size '{text[:40]}...' is too complex; fix a dimension with -dim")

    def read(node: ast.expr) -> Dim:
        dim = build(node)
        if len(terms(dim)) > _MOST_TERMS or _depth(dim) > _DEEPEST or len(str(dim)) > _LONGEST:
            raise too_complex
        return dim

    def build(node: ast.expr) -> Dim:
        match node:
            case ast.Constant(value=int(number)):
                return int(number)
            case ast.Name(id=name) | ast.Constant(value=str(name)):
                return symbol(name)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -read(operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in operators:
                return operators[type(op)](read(left), read(right))
            case ast.Call(
                func=ast.Name(id="min" | "max" | "broadcast" as name), args=[a, b], keywords=[]
            ):
                return FUNCTIONS[name](read(a), read(b))
        raise SyntaxError

    try:
        return read(ast.parse(text.strip(), mode="eval").body)
    except (RecursionError, MemoryError):
        raise too_complex from None
    except (SyntaxError, ValueError, ZeroDivisionError):
        raise HexirError(
            f"'{text[:80]}' is not a size: use names, + - * // %, min and max"
        ) from None


def from_terms(summands: Iterable[Term]) -> Dim:
    factors: dict[Monomial, int] = {}
    for monomial, factor in summands:
        factors[monomial] = factors.get(monomial, 0) + factor
    kept = sorted([monomial for monomial, factor in factors.items() if factor], key=_order)
    if not any(kept):
        return factors.get((), 0)
    return Expr(tuple([(monomial, factors[monomial]) for monomial in kept]))


@lru_cache(maxsize=1 << 14)
def _order(monomial: Monomial) -> tuple[int, tuple[str, ...]]:
    return -len(monomial), tuple(map(_text, monomial))


@lru_cache(maxsize=1 << 14, typed=True)
def _sum(a: Expr, b: Dim) -> Dim:
    return from_terms(a.terms + terms(b))


@lru_cache(maxsize=1 << 14, typed=True)
def _product(a: Expr, b: Dim) -> Dim:
    if isinstance(b, int) and b:
        return Expr(tuple([(monomial, factor * b) for monomial, factor in a.terms]))
    return from_terms(
        (tuple(sorted(left + right, key=_text)), m * n)
        for left, m in a.terms
        for right, n in terms(b)
    )


def _atoms(dim: Dim) -> list[Atom]:
    return [atom for monomial, _ in terms(dim) for atom in monomial]


def _broadcast_sides(dim: Dim) -> list[Dim]:
    if isinstance(atom := as_atom(dim), Apply) and atom.function == "broadcast":
        return [*_broadcast_sides(atom.lhs), *_broadcast_sides(atom.rhs)]
    return [dim]


def _depth(dim: Dim) -> int:
    return max((atom.depth for atom in _atoms(dim)), default=0)


def _format_term(term: Term) -> str:
    monomial, factor = term
    names = " * ".join(map(_text, monomial))
    if not monomial:
        return str(factor)
    return {1: names, -1: f"-{names}"}.get(factor, f"{factor} * {names}")


def _grouped(dim: Dim) -> str:
    return str(dim) if isinstance(dim, int) or as_atom(dim) else f"({dim})"


def _split(dim: Dim, atom: Atom) -> tuple[Dim, Dim]:
    """(a, b) such that dim is a * atom + b."""
    rest = from_terms(term for term in terms(dim) if atom not in term[0])
    return _exact_quotient(dim, ((atom,), 1)), rest


def _exact_quotient(dim: Dim, divisor: Term) -> Dim:
    """The quotient of just those terms that `divisor` divides."""
    atoms, size = divisor
    found = [(monomial, factor // size) for monomial, factor in terms(dim) if factor % size == 0]
    for atom in atoms:
        found = [(_without(monomial, atom), n) for monomial, n in found if atom in monomial]
    return from_terms(found)


def _without(monomial: Monomial, atom: Atom) -> Monomial:
    place = monomial.index(atom)
    return monomial[:place] + monomial[place + 1 :]


def _is_below(dim: Dim, limit: Dim) -> bool:
    return at_most(0, dim) and at_most(dim, limit - 1)


@lru_cache(maxsize=1 << 14)
def _floordiv(dividend: Dim, divisor: Dim) -> Dim:
    if divisor == 0:
        raise ZeroDivisionError
    if isinstance(divisor, int) and divisor < 0:
        return -dividend // -divisor
    if _is_below(dividend, divisor):
        return 0
    whole = _exact_quotient(dividend, terms(divisor)[0])
    rest = dividend - whole * divisor
    if rest == 0 or _is_below(rest, divisor):
        return whole
    if not isinstance(divisor, int):
        if len(divisor.terms) > 1:
            whole, rest = 0, dividend
        return whole + from_atom(Apply("floordiv", rest, divisor))
    carry = dict(terms(rest)).get((), 0) // divisor
    whole, rest = whole + carry, rest - carry * divisor
    if isinstance(rest, int):
        return whole
    # (g * a + b) // (g * d) is a // d when b is below g.
    for common in sorted({math.gcd(factor, divisor) for _, factor in rest.terms} - {1})[::-1]:
        coarse = _exact_quotient(rest, ((), common))
        if _is_below(rest - coarse * common, common):
            return whole + coarse // (divisor // common)
    return whole + from_atom(Apply("floordiv", rest, divisor))


def _example(dim: Dim, at_end: bool) -> int | None:
    """With large sizes, and each loop index at its start or its end. None if that cannot be."""
    total = 0
    for monomial, term in terms(dim):
        for atom in monomial:
            if (value := _atom_example(atom, at_end)) is None:
                return None
            term *= value
        total += term
    return total


@lru_cache(maxsize=1 << 14)
def _atom_example(atom: Atom, at_end: bool) -> int | None:
    if isinstance(atom, Symbol):
        if atom.limit is None:
            return _EXAMPLE_SIZE
        limit = _example(atom.limit, at_end)
        return None if limit is None or limit < 1 else (limit - 1) * at_end
    lhs, rhs = _example(atom.lhs, at_end), _example(atom.rhs, at_end)
    if lhs is None or rhs is None:
        return None
    if atom.function == "floordiv":
        return lhs // rhs if rhs > 0 else None
    if atom.function == "broadcast":
        return lhs if lhs == rhs else None
    return min(lhs, rhs) if atom.function == "min" else max(lhs, rhs)


@lru_cache(maxsize=1 << 16)
def _never_negative(dim: Dim) -> bool:
    """Replaces the most deeply nested atom by its worst case, until only sizes are left."""
    if _depth(dim) == 0:
        return all(factor > 0 for _, factor in terms(dim))
    # Most claims are false, and one example shows that far sooner than a search for a proof ends.
    if any((value := _example(dim, at_end)) is not None and value < 0 for at_end in (False, True)):
        return False
    atom = max(_atoms(dim), key=lambda atom: atom.depth)
    slope, rest = _split(dim, atom)
    rising = _never_negative(slope)
    if not rising and not _never_negative(-slope):
        return False
    if isinstance(atom, Symbol):
        assert atom.limit is not None
        return _never_negative(rest if rising else slope * (atom.limit - 1) + rest)
    if atom.function != "floordiv":
        # Each of these is one of its sides: the better for the proof, or else either.
        quantifier = any if atom.function == ("max" if rising else "min") else all
        return quantifier(_never_negative(slope * side + rest) for side in (atom.lhs, atom.rhs))
    if rising and _never_negative(atom.lhs) and _never_negative(rest):
        return True
    # Multiplied through by the divisor; the sum is an integer, so above -1 is enough.
    worst = atom.lhs - atom.rhs + 1 if rising else atom.lhs
    return _never_negative(slope * worst + rest * atom.rhs + atom.rhs - 1)
