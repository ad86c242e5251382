"""Random tensors. Each element is a function of the seed, the run, the draw and its own place."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from hexir.dialect import dims, ops
from hexir.dialect.builder import Builder
from hexir.dialect.dims import Shape
from hexir.dialect.types import F32, F64, U32
from hexir.frontend.tensorlib.tensor import Tensor, constant, elementwise, iota

# The runtime fills the state of this name with the session's seed and its count of runs.
_STATE = ops.State("hexir.random", (4,), U32)


class Generator:
    """One for each program. No two of its draws share a key."""

    def __init__(self, g: Builder) -> None:
        self._g = g
        self._draws = 0
        self._iterations: list[Tensor] = []

    @contextmanager
    def iteration(self, index: Tensor) -> Iterator[None]:
        """For a loop's body, whose draws must differ from one time round to the next."""
        self._iterations.append(index)
        try:
            yield
        finally:
            self._iterations.pop()

    def uniform(self, shape: Shape, seed: float | None = None) -> Tensor:
        """f32 multiples of 2^-24 in [0, 1). A `seed` takes the place of the session's."""
        size = dims.product(shape)
        self._g.require((1 << 32) - size, "cannot draw {} random numbers at once", size)
        bits = _threefry(self._key(seed), iota(self._g, size).reshape(shape), 0)
        return elementwise(ops.ShiftRight(), bits, 8).cast(F32) * 2.0**-24

    def normal(self, shape: Shape, seed: float | None = None) -> Tensor:
        """By the transform of Box and Muller."""
        radius = (-2 * (1 - self.uniform(shape, seed)).apply(ops.Log())).apply(ops.Sqrt())
        return radius * (self.uniform(shape, seed) * math.tau).apply(ops.Cos())

    @cached_property
    def _state(self) -> Tensor:
        program = self._g.program
        return Tensor(self._g, Builder(program, program.main.first)(_STATE))

    def _key(self, seed: float | None) -> Tensor:
        own = None if seed is None else np.array([seed], F64).view(U32)
        key = self._state if own is None else constant(self._g, own, U32)
        self._draws += 1
        words = constant(self._g, [2 * self._draws, 2 * self._draws + 1], U32)
        for counter in (self._state.at(0, 2), *self._iterations):
            key = _threefry(key, counter, words)
        return key


def _threefry(key: Tensor, counter: Tensor, other: Tensor | int) -> Tensor:
    return elementwise(ops.Threefry(), key.at(0, 0), key.at(0, 1), counter.cast(U32), other)
