"""Tensors that a session keeps from one run to the next. They need MLIR's `Builder`."""

from __future__ import annotations

import copy
from collections.abc import Sequence

from hexir.dialect import dims, ops
from hexir.dialect.abstract_builder import AnyBuilder
from hexir.dialect.builder import Builder, ir_builder
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Block, Node
from hexir.dialect.op import require
from hexir.dialect.types import TensorType
from hexir.frontend.tensorlib.tensor import Tensor

_FULL = (
    "the context is full: it holds {} of {} places, and this run needs {}; rewind or reset the "
    "session, or compile with a larger -dim=context=N"
)


class FixedState:
    """A tensor that is zeros at first, and is replaced whole."""

    def __init__(self, g: AnyBuilder, key: str, kind: TensorType) -> None:
        self.key = key
        self.value = Tensor(g, g(ops.State(key, kind.static_shape, kind.dtype)))
        """As the run finds it."""

    def replace(self, new: Tensor) -> None:
        kind = self.value.type
        require(new.rank == kind.rank, f"the state '{self.key}' is {kind}, but is given {new}")
        for axis, size in enumerate(kind.shape):
            new = new.resized(axis, size)
        ir_builder(new.g).effect(ops.Keep(self.key), new.cast(kind.dtype).value)


class GrowingState:
    """A tensor that starts empty along `axis`, and grows in place up to the size that `kind` has.

    States with the same name for their `length` grow together.
    """

    def __init__(self, g: AnyBuilder, key: str, kind: TensorType, axis: int, length: str) -> None:
        self._g, self._key, self._axis = ir_builder(g), key, axis % kind.rank
        self._capacity = kind.static_shape[self._axis]
        state = ops.State(key, kind.static_shape, kind.dtype, length, self._axis)
        self._buffer = Tensor(g, g(state))
        self._g.program.bounds = {**g.bounds, length: (0, self._capacity)}
        self.length: Dim = dims.symbol(length)
        """The places that were filled before this run."""
        self._filled: Dim = self.length
        self._keep = self._add_keep()

    @property
    def value(self) -> Tensor:
        """A view of the places that are filled so far."""
        return self._buffer.slice(self._axis, 0, self._filled)

    def append(self, new: Tensor) -> Tensor:
        """Writes `new` after the filled places, in the state's element type, and gives `value`."""
        kind, self._g = self._buffer.type, ir_builder(new.g)
        require(new.rank == kind.rank, f"cannot append {new} to the state '{self._key}', {kind}")
        for axis in set(range(kind.rank)) - {self._axis}:
            new = new.resized(axis, kind.shape[axis])
        start, self._filled = self._filled, self._filled + new.shape[self._axis]
        self._require_room()
        update = ops.Update(self._axis, start)
        self._buffer = Tensor(new.g, self._buffer.value).apply(update, new.cast(kind.dtype))
        self._keep.mlir.erase()
        self._keep = self._add_keep()
        return self.value

    def split(self, bodies: Sequence[Block]) -> list[GrowingState]:
        """Gives way to one for each body of a branch, in which it may grow differently."""
        self._keep.mlir.erase()
        parts = [copy.copy(self) for _ in bodies]
        for part, body in zip(parts, bodies, strict=True):
            part._g = Builder(self._g.program, body.terminator)
            part._keep = part._add_keep()
        return parts

    def _add_keep(self) -> Node:
        self._g.effect(ops.Keep(self._key, self._filled), self._buffer.value)
        return self._g.built.pop()

    def _require_room(self) -> None:
        """First of all checks if it can be, since a full context breaks others less clearly."""
        g, main = self._g, self._g.program.main
        given = dims.symbols(self.length).union(*(dims.symbols(x.type.size) for x in main.inputs))
        if dims.symbols(self._filled) <= given:
            g = Builder(g.program, main.first)
        shown = self.length, self._capacity, self._filled - self.length
        g.effect(ops.Require(self._capacity - self._filled, _FULL, shown))
