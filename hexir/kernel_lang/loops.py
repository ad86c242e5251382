"""Loops and branches whose indices stay symbolic until an op needs their value."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

from mlir import ir
from mlir.dialects import arith, scf, vector

from hexir.dialect import dims
from hexir.dialect.dims import Dim, Expr, Shape
from hexir.dialect.types import BOOL, DType
from hexir.kernel_lang import scalar
from hexir.kernel_lang.scalar import Scalar

Index: TypeAlias = tuple[Dim, ...]
Condition: TypeAlias = Scalar | bool


@dataclass(frozen=True)
class Lanes:
    """Code is being built for `width` consecutive indices at once."""

    width: int
    lane: Expr
    index: Expr
    start: Dim
    mask: Scalar | None


class Loops:
    """Builds `scf` at the current insertion point, and knows the value of every index in reach."""

    def __init__(self) -> None:
        self.known: dict[Hashable, Any] = {}
        """What is already computed in this block or one around it, for anyone to add to."""
        self.lanes: Lanes | None = None
        self._serial = itertools.count()

    def define(self, name: Dim, value: ir.Value) -> None:
        self.known[name] = value

    def unknown(self, limit: Dim | None = None) -> Expr:
        """A new symbol with no value yet."""
        return dims.symbol(f"%{next(self._serial)}", limit)

    def variable(self, value: ir.Value, limit: Dim | None = None) -> Expr:
        """A symbol for an `index` value that is known to be in [0, limit)."""
        name = self.unknown(limit)
        self.define(name, value)
        return name

    def let(self, dim: Dim, limit: Dim | None = None) -> Dim:
        """`dim` computed once, here, and known from now on to be in [0, limit)."""
        if limit == 1:
            return 0
        return dim if isinstance(dim, int) else self.variable(self.value(dim), limit)

    def expand(self, dim: Dim) -> Dim:
        """`dim` with the vector index spelled as its start plus the lane."""
        if self.lanes is None:
            return dim
        (index,) = dims.symbols(self.lanes.index)
        return dims.substitute(dim, {index.name: self.lanes.start + self.lanes.lane})

    def first(self, dim: Dim) -> Dim:
        """`dim` in the first lane."""
        assert self.lanes is not None
        (lane,) = dims.symbols(self.lanes.lane)
        return dims.substitute(self.expand(dim), {lane.name: 0})

    def varies(self, dim: Dim) -> bool:
        """Whether the expanded `dim` differs between lanes."""
        values = (self.known[dims.from_atom(name)] for name in dims.symbols(dim))
        return any(isinstance(value.type, ir.VectorType) for value in values)

    def value(self, dim: Dim) -> ir.Value:
        """`dim` as an `index`, or as a vector of them."""
        dim = self.expand(dim)
        if dim not in self.known:
            self.known[dim] = self._compute(dim)
        return self.known[dim]

    def number(self, dim: Dim, dtype: DType) -> Scalar:
        value = self.value(dim)
        kind = scalar.register_type(dtype, _width(value))
        return Scalar(arith.index_cast(kind, value), dtype)

    def index(self, number: Scalar, limit: Dim | None = None) -> Expr:
        """A symbol for an integer that is not negative."""
        return self.variable(arith.index_cast(_index_type(number.lanes), number.value), limit)

    def less(self, a: Dim, b: Dim) -> Condition:
        if (key := ("<", a, b)) not in self.known:
            self.known[key] = self._compare(a, b)
        answer: Condition = self.known[key]
        return answer

    @contextmanager
    def scope(self, block: ir.Block | None = None) -> Iterator[None]:
        """What becomes known inside is forgotten afterwards."""
        outer, self.known = self.known, self.known.copy()
        try:
            with ir.InsertionPoint(block) if block is not None else ExitStack():
                yield
        finally:
            self.known = outer

    @contextmanager
    def loop(self, stop: Dim, *, start: Dim = 0, limit: Dim | None = None) -> Iterator[Dim]:
        """A loop over [start, stop). `limit` is a simpler bound than `stop` to reason with."""
        if stop - start == 1:
            with self.scope():
                yield start
            return
        loop = scf.ForOp(self.value(start), self.value(stop), self.value(1))
        with self.scope(loop.body):
            yield self.variable(loop.induction_variable, stop if limit is None else limit)
            scf.YieldOp([])

    @contextmanager
    def nest(self, shape: Shape) -> Iterator[Index]:
        with ExitStack() as stack:
            yield tuple(stack.enter_context(self.loop(size)) for size in shape)

    def fold(
        self,
        shape: Shape,
        initial: Sequence[Scalar],
        step: Callable[[Index, list[Scalar]], Sequence[Scalar]],
    ) -> list[Scalar]:
        """Nested loops over `shape` that carry values from each step to the next."""
        carried = [self.spread(value) for value in initial]
        if not shape:
            return list(step((), carried))

        def inner(first: Dim, values: list[Scalar]) -> list[Scalar]:
            return self.fold(shape[1:], values, lambda rest, now: step((first, *rest), now))

        if shape[0] == 1:
            return inner(0, carried)
        bounds = (self.value(bound) for bound in (0, shape[0], 1))
        loop = scf.ForOp(*bounds, [value.value for value in carried])
        with self.scope(loop.body):
            counter = self.variable(loop.induction_variable, shape[0])
            results = inner(counter, _typed(loop.inner_iter_args, carried))
            scf.YieldOp([self.spread(value).value for value in results])
        return _typed(loop.results, carried)

    @contextmanager
    def when(self, condition: Condition) -> Iterator[None]:
        """Runs the code inside only if, or only for the lanes where, the condition holds."""
        if condition is True:
            with self.scope():
                yield
            return
        flag = scalar.constant(0, BOOL) if condition is False else condition
        with self.scope(scf.IfOp(self._anywhere(flag)).then_block), self._only(flag):
            yield
            scf.YieldOp([])

    def choose(
        self,
        condition: Condition,
        dtypes: Sequence[DType],
        then: Callable[[], Sequence[Scalar]],
        otherwise: Callable[[], Sequence[Scalar]],
    ) -> list[Scalar]:
        """The values of one arm; the other touches no memory."""
        if isinstance(condition, bool):
            return list(then() if condition else otherwise())

        def branch(flag: Scalar, *arms: Callable[[], Sequence[Scalar]]) -> list[Scalar]:
            kinds = [scalar.register_type(dtype, self.width) for dtype in dtypes]
            choice = scf.IfOp(self._anywhere(flag), kinds, has_else=True)
            for block, arm in zip((choice.then_block, choice.else_block), arms, strict=True):
                with self.scope(block), self._only(flag):
                    scf.YieldOp([self.spread(value).value for value in arm()])
            return list(map(Scalar, choice.results, dtypes))

        if condition.lanes is None:
            return branch(condition, then, otherwise)

        def zeros() -> list[Scalar]:
            return [scalar.constant(0, dtype) for dtype in dtypes]

        arms = branch(condition, then, zeros), branch(~condition, otherwise, zeros)
        return [condition.select(a, b) for a, b in zip(*arms, strict=True)]

    @contextmanager
    def vector(self, start: Dim, width: int, limit: Dim, count: Dim | None = None) -> Iterator[Dim]:
        """An index for `width` lanes from `start`. The first `count` are active, and below `limit`."""
        assert self.lanes is None
        if width == 1:
            with self.scope():
                yield self.let(start, limit)
            return
        lane, index = self.unknown(width), self.unknown(limit)
        with self.scope():
            self.define(lane, vector.step(_index_type(width)))
            mask = None
            if count is not None and count != width:
                kind = scalar.register_type(BOOL, width)
                mask = Scalar(vector.create_mask(kind, [self.value(count)]), BOOL)
            self.lanes = Lanes(width, lane, index, start, mask)
            try:
                yield index
            finally:
                self.lanes = None

    @property
    def width(self) -> int | None:
        return self.lanes.width if self.lanes else None

    @property
    def mask(self) -> Scalar | None:
        """The lanes that count, unless all do."""
        return self.lanes.mask if self.lanes else None

    def spread(self, value: Scalar) -> Scalar:
        return value.broadcast(self.width)

    def divider(self, divisor: Dim) -> Callable[[ir.Value, ir.Value], ir.Value]:
        """The op that divides an index, which is not negative."""
        return arith.divui  # type: ignore[no-any-return]

    def _compare(self, a: Dim, b: Dim) -> Condition:
        for left, right in ((a, b), (self.expand(a), self.expand(b))):
            if dims.at_most(left + 1, right) or dims.at_most(right, left):
                return dims.at_most(left + 1, right)
        if self.lanes and not self.varies(block := (left - right) // self.lanes.width):
            left, right = (block, 0) if self.varies(left - right) else (left, right)
        values = _aligned(self.value(left), self.value(right))
        return Scalar(arith.cmpi(arith.CmpIPredicate.slt, *values), BOOL)

    def _active(self, flag: Scalar) -> Scalar:
        return flag if self.mask is None else flag & self.mask

    def _anywhere(self, flag: Scalar) -> ir.Value:
        if flag.lanes is None:
            return flag.value
        kind = scalar.register_type(BOOL)
        return vector.reduction(kind, vector.CombiningKind.OR, self._active(flag).value)

    @contextmanager
    def _only(self, flag: Scalar) -> Iterator[None]:
        saved = self.lanes
        if saved and flag.lanes:
            self.lanes = Lanes(
                saved.width, saved.lane, saved.index, saved.start, self._active(flag)
            )
        try:
            yield
        finally:
            self.lanes = saved

    def _compute(self, dim: Dim) -> ir.Value:
        if isinstance(dim, int):
            # Index arithmetic wraps, so a factor beyond 64 bits may too.
            kind = ir.IndexType.get()
            number = ir.IntegerAttr.get(kind, (dim + (1 << 63)) % (1 << 64) - (1 << 63))
            return ir.Operation.create("arith.constant", [kind], [], {"value": number}).result
        atom = dims.as_atom(dim)
        assert not isinstance(atom, dims.Symbol), f"{dim} has no value here"
        if atom is None:
            return self._polynomial(dim)
        if atom.function == "broadcast":
            return self.value(atom.expanded)
        lhs, rhs = atom.lhs, atom.rhs
        if atom.function != "floordiv":
            function = arith.minsi if atom.function == "min" else arith.maxsi
        else:
            # A divisor is 0 only where a tensor is empty, and then the quotient is not used.
            rhs = dims.maximum(rhs, 1)
            function = self.divider(rhs) if dims.at_most(0, lhs) else arith.floordivsi
        return function(*_aligned(self.value(lhs), self.value(rhs)))

    def _polynomial(self, dim: Expr) -> ir.Value:
        # Oldest symbols first, so that partial sums and products are shared, and invariant in the
        # inner loops. The constant comes last, where it becomes part of an address.
        *older, (monomial, factor) = sorted(dim.terms, key=lambda term: _age(term[0]))
        if older:
            last = dims.from_terms([(monomial, factor)])
            return self._apply("arith.addi", dims.from_terms(older), last)
        *atoms, newest = map(dims.from_atom, sorted(monomial, key=lambda atom: _age((atom,))))
        return self._apply("arith.muli", newest, factor * dims.product(atoms))

    def _apply(self, name: str, a: Dim, b: Dim) -> ir.Value:
        # The bindings' own builders infer the result's type, which takes twice as long as the rest.
        values = _aligned(self.value(a), self.value(b))
        return ir.Operation.create(name, [values[0].type], values).result


@lru_cache(maxsize=1 << 14)
def _age(monomial: dims.Monomial) -> float:
    names = (name.name for atom in monomial for name in dims.symbols(dims.from_atom(atom)))
    serials = (int(name[1:]) for name in names if name[1:].isdigit())
    return max(serials, default=-1) if monomial else math.inf


def linearize(index: Index, shape: Shape) -> Dim:
    """The row-major position of `index`."""
    position: Dim = 0
    for item, size in zip(index, shape, strict=True):
        position = position * size + item
    return position


def delinearize(position: Dim, shape: Shape) -> Index:
    index = []
    for size in reversed(shape[1:]):
        index.append(position % size)
        position = position // size
    return (position, *reversed(index)) if shape else ()


def both(a: Condition, b: Condition) -> Condition:
    if isinstance(a, bool):
        return b if a else False
    return both(b, a) if isinstance(b, bool) else a & b


def _typed(values: Sequence[ir.Value], like: Sequence[Scalar]) -> list[Scalar]:
    return [Scalar(value, model.dtype) for value, model in zip(values, like, strict=True)]


def _index_type(width: int | None) -> ir.Type:
    return ir.IndexType.get() if width is None else ir.VectorType.get([width], ir.IndexType.get())


def _width(value: ir.Value) -> int | None:
    return value.type.shape[0] if isinstance(value.type, ir.VectorType) else None


def _aligned(a: ir.Value, b: ir.Value) -> list[ir.Value]:
    width = _width(a) or _width(b)
    return [x if _width(x) == width else vector.broadcast(_index_type(width), x) for x in (a, b)]
