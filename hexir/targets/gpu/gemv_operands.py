"""The operands of a GEMV: each kind of weights, and the vector in shared memory in the form that
suits them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import reduce

from hexir.dialect.dims import Dim
from hexir.dialect.graph import Value
from hexir.dialect.ops.quantised import BLOCK, QUAD
from hexir.dialect.types import F32, I32, U32
from hexir.hardware import PANEL
from hexir.kernel_lang import scalar
from hexir.kernel_lang.function import Contraction
from hexir.kernel_lang.loops import Condition, Index
from hexir.kernel_lang.quantised import QuantisedWeights, quantised_matrix, rounded_to_bytes
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.quantised import QUADS, Codes
from hexir.targets.gpu.vectors import (
    common_factor,
    is_contiguous,
    pack,
    pick,
    unpack,
    widened,
)
from hexir.targets.gpu.workgroup import Workgroup

# The vectors that a thread loads before it stores the first.
_STAGED_AT_ONCE = 4


class Operands(ABC):
    unit = 1
    """The terms that `add` takes at once."""
    unrolled = 8
    """How many units a thread should have on their way at once."""
    staged_bytes = F32.itemsize
    """For each unit."""

    def __init__(self, group: Workgroup, product: Contraction) -> None:
        assert isinstance(product.k, int) and isinstance(product.n, int)
        self.group, self.product = group, product
        self.units, self.columns, self.width = math.ceil(product.k / self.unit), product.n, 1
        self.bytes_each: float = F32.itemsize

    @abstractmethod
    def add(self, total: Scalar, batch: Dim, column: Dim, unit: Dim, staged: Dim) -> Scalar:
        """Adds the terms of one unit, which is the `staged`th in shared memory."""

    def allocate(self, units: int) -> None:
        self.vector = self.group.shared(F32, units * self.staged_bytes // F32.itemsize)

    def stage(self, batch: Dim, row: Dim, start: Dim, units: int) -> None:
        """Computes the left operand for some units."""
        group, first, count = self.group, start * self.unit, units * self.unit
        width = common_factor(count, common_factor(first, QUAD))
        rounds = math.ceil(count / (width * group.threads))
        at_once = min(rounds, _STAGED_AT_ONCE)
        with group.loops.loop(math.ceil(rounds / at_once)) as step:
            numbers = [(step * at_once + n) * group.threads + group.thread for n in range(at_once)]
            places = [first + group.clamp(n, count // width) * width for n in numbers]
            values = [self._left(batch, row, k, width) for k in places]
            for number, elements in zip(numbers, values, strict=True):
                self.store(number * width, elements, group.loops.less(number, count // width))

    def _left(self, batch: Dim, row: Dim, start: Dim, count: int) -> list[Scalar]:
        """What is past the end of k is 0."""
        group, loops, end = self.group, self.group.loops, self.product.k
        width, elements = common_factor(end, count), []
        for k in (start + n for n in range(0, count, width)):
            with loops.vector(group.clamp(k // width, end // width) * width, width, end) as lane:
                found = group.elements.number(*self.product.lhs(batch, row, lane), F32)
            elements += unpack(
                pick(loops.less(k, end), widened(found, width), widened(found.like(0), width))
            )
        return elements

    def store(self, position: Dim, elements: list[Scalar], inside: Condition) -> None:
        with self.group.loops.when(inside):
            self.vector.write(position, pack(elements))


class Dense(Operands):
    def __init__(self, group: Workgroup, product: Contraction) -> None:
        super().__init__(group, product)
        accesses, _ = _probe(group, product)
        widest = min(group.widest(*(tensor for tensor, _ in accesses)), PANEL // 2)
        self.width = common_factor(self.columns, widest)
        self.bytes_each = sum(tensor.dtype.itemsize for tensor, _ in accesses)

    def add(self, total: Scalar, batch: Dim, column: Dim, unit: Dim, staged: Dim) -> Scalar:
        group, left = self.group, self.vector.read(staged, 1)
        with group.loops.vector(column, self.width, self.columns) as n:
            right = group.elements.number(*self.product.rhs(batch, unit, n), F32)
            return scalar.fma(right, left, total)


class Quantised(Operands):
    """Multiplies the codes as they are, and applies each block's factors to its sum."""

    unit = BLOCK
    unrolled = 2
    staged_bytes = (BLOCK + QUAD) * F32.itemsize  # The padding keeps two blocks in different banks.

    def __init__(self, group: Workgroup, product: Contraction) -> None:
        super().__init__(group, product)
        self.weights = QuantisedWeights(group.elements)
        self.columns, self.width = self.weights.panels * PANEL, QUAD
        self.bytes_each = self.weights.bits / 8

    def store(self, position: Dim, elements: list[Scalar], inside: Condition) -> None:
        super().store(position + position // BLOCK * QUAD, elements, inside)

    def add(self, total: Scalar, batch: Dim, column: Dim, unit: Dim, staged: Dim) -> Scalar:
        codes = Codes.read(self.weights, column, unit, self.width)
        count = QUADS // self.weights.groups
        for number, (zero, scale, offset) in enumerate(codes.factors):
            dots, terms = self.dot(codes, staged, range(number * count, (number + 1) * count))
            total = scalar.fma(scalar.fma(-zero, terms, dots), scale, total)
            total = scalar.fma(offset, terms, total) if self.weights.has_offsets else total
        return total

    def dot(self, codes: Codes, staged: Dim, quads: range) -> tuple[Scalar, Scalar]:
        """The products of some quads with the vector, and the sum of those elements of the vector."""
        start, as_floats = staged * (BLOCK + QUAD), self.group.elements.arithmetic.bytes_as_floats
        left = [x for n in quads for x in unpack(self.vector.read(start + n * QUAD, QUAD))]
        right = [x for n in quads for x in as_floats(codes.quad(n))]
        dots = right[0] * left[0]
        for a, b in zip(right[1:], left[1:], strict=True):
            dots = scalar.fma(a, b, dots)
        return dots, reduce(Scalar.__add__, left)


class Rounded(Quantised):
    """Rounds each block of the vector to bytes, so that one instruction multiplies a quad."""

    staged_bytes = BLOCK + F32.itemsize

    def allocate(self, units: int) -> None:
        self.vector = self.group.shared(I32, units * QUADS)
        self.scales = self.group.shared(F32, units)

    def store(self, position: Dim, elements: list[Scalar], inside: Condition) -> None:
        def greatest(lanes: Scalar) -> Scalar:
            own = reduce(Scalar.maximum, unpack(lanes))
            return self.group.all_reduce(own, Scalar.maximum, QUADS)

        codes, scale = rounded_to_bytes(pack(elements), greatest)
        word = reduce(Scalar.__or__, (x << 8 * n for n, x in enumerate(unpack(codes & 0xFF))))
        with self.group.loops.when(inside):
            self.vector.write(position // QUAD, word)
            with self.group.loops.when(self.group.loops.less(position % BLOCK, 1)):
                self.scales.write(position // BLOCK, scale)

    def dot(self, codes: Codes, staged: Dim, quads: range) -> tuple[Scalar, Scalar]:
        multiply, ones = self.group.target.dot_bytes, scalar.constant(0x01010101, U32)
        words = [x for n in quads[::4] for x in unpack(self.vector.read(staged * QUADS + n, 4))]
        dots = terms = scalar.constant(0, I32)
        for quad, word in zip(quads, words, strict=True):
            dots, terms = multiply(codes.quad(quad), word, dots), multiply(ones, word, terms)
        scale = self.scales.read(staged, 1)
        return dots.convert(F32) * scale, terms.convert(F32) * scale


def _probe(group: Workgroup, product: Contraction) -> tuple[list[tuple[Value, Dim]], Index]:
    with group.elements.probe() as seen:
        variables = group.elements.variables((product.batch, product.k, product.n))
        group.elements.at(*product.rhs(*variables))
    return seen.accesses, variables


def operands_for(group: Workgroup, product: Contraction) -> type[Operands] | None:
    if quantised_matrix(group.kernel):
        may_round = QuantisedWeights(group.elements).allows_int8 and group.target.multiplies_bytes
        return Rounded if may_round else Quantised
    accesses, variables = _probe(group, product)
    return Dense if is_contiguous(group.main_access(accesses), variables[2], variables) else None
