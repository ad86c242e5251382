"""Products of a vector and a matrix of weights (GEMV), which are bound by reading the weights.

A block computes the vector once, into shared memory, so a norm or an activation before the product
costs little. Its threads then form slices: each slice reads all the block's columns, for its own
share of k.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Value
from hexir.dialect.ops.quantised import BLOCK, QUAD
from hexir.dialect.types import F32, I32, U32
from hexir.hardware import PANEL
from hexir.kernel_lang import scalar
from hexir.kernel_lang.function import Contraction
from hexir.kernel_lang.loops import Condition, Index, both
from hexir.kernel_lang.quantised import QuantisedWeights, quantised_matrix
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.memory import GpuMemory
from hexir.targets.gpu.quantised import QUADS, Codes
from hexir.targets.gpu.rows import Row, row_source
from hexir.targets.gpu.split import Split, possible_parts
from hexir.targets.gpu.vectors import (
    common_factor,
    is_contiguous,
    pack,
    pick,
    step_along,
    unpack,
    widened,
)
from hexir.targets.gpu.workgroup import Config, Workgroup

_THREADS = (128, 256, 512)
_PANELS = (1, 2, 4, 8)
# What all blocks together ask for while the kernel before is still running. L2 must hold it.
_PREFETCHED_BYTES = 16 << 20
# Adding this rounds a small number to an integer, and leaves it in the lowest bits.
_ROUNDER = 1.5 * 2**23
# The least peak of a block, 2^-100, whose reciprocal is still finite.
_LEAST_PEAK_BITS = 27 << 23


def candidates(group: Workgroup, product: Contraction) -> list[Config]:
    """None unless the right operand has a fixed size, and is contiguous along n."""
    k, n, chip = product.k, product.n, group.target.chip
    if not (isinstance(k, int) and isinstance(n, int) and k and product.op.result.dtype == F32):
        return []
    if (kind := _weights_kind(group, product)) is None:
        return []
    weights, rows = kind(group, product), group.estimate(product.batch * product.m)

    def blocks(panels: int) -> int:
        return rows * math.ceil(n / (panels * PANEL))

    def cost(config: GemvConfig) -> float:
        """In cycles."""
        waves = math.ceil(blocks(config.panels) * config.parts / chip.processors)
        terms, slices = k / config.parts, config.threads * weights.width / (config.panels * PANEL)
        steps = math.ceil(terms / (weights.unit * slices * config.unrolled))
        staging = math.ceil(terms / (QUAD * config.threads))
        resident = min(waves, chip.busy_threads // config.threads)
        waiting = math.ceil(waves / resident) * (1000 + 500 * steps + 150 * staging)
        reading = waves * terms * (config.panels * PANEL * weights.bytes_each / 20 + 0.1)
        return (
            max(waiting, reading)
            + 0.2 * min(waiting, reading)
            + 3000 * (config.parts > 1)
            + config.threads / 8
        )

    configs = [
        GemvConfig(kind, panels, threads, weights.unrolled, parts, _PREFETCHED_BYTES)
        for panels in _PANELS
        if panels == 1 or blocks(panels) >= chip.processors // 2
        for threads in _THREADS
        if threads <= chip.max_threads
        for parts in possible_parts(
            group,
            blocks(panels),
            panels * PANEL * F32.itemsize,
            min(chip.processors // blocks(panels), k // 1024),
        )
    ]
    configs.sort(key=cost)
    return [*configs]


@dataclass(frozen=True)
class GemvConfig:
    weights: type[_Weights]
    panels: int
    threads: int
    unrolled: int
    """How many units of k a thread has on their way at once."""
    parts: int
    prefetched_bytes: int

    def emit(self, group: Workgroup) -> None:
        product = Contraction(group.kernel.structured[group.kernel.root])
        loops, weights, columns = group.loops, self.weights(group, product), self.panels * PANEL
        shape = product.batch, dims.ceildiv(product.n, columns), product.m
        split = Split(group, F32, (dims.product(shape), self.parts, columns, 1))
        # Left to itself, ptxas would save registers by waiting for each load before the next.
        group.resident_blocks = max(group.target.chip.busy_threads // self.threads, 1)
        share = dims.ceildiv(weights.units, split.parts)

        def prefetch(index: Index) -> None:
            first = group.split(index[1], shape)[1] * self.panels
            weights.prefetch(first, self.panels, index[0], split.parts, self.prefetched_bytes)

        with group.grid((split.parts, dims.product(shape)), self.threads, prefetch) as (part, slot):
            batch, tile, row = group.split(slot, shape)
            if group.kernel.statistics:
                width = common_factor(product.k, group.widest(row_source(group)))
                Row(group, product.lhs(batch, row, 0)[1][:-1], self.threads, width).pin_statistics()
            across = columns // weights.width
            vector = tile * across + group.thread % across
            column = group.clamp(vector, weights.columns // weights.width) * weights.width
            partial = self._sum(weights, (batch, row, column), part * share, share)
            total = group.column_sums([partial], across)(group.clamp(group.thread, columns), 1)
            with (
                split.joined(slot, part, [total]) as (total,),
                loops.when(loops.less(group.thread, columns)),
                group.within(tile * columns + group.thread, product.n) as n,
            ):
                group.elements.finish(product.result_index(batch, row, n), total)

    def _sum(self, weights: _Weights, place: Index, first: Dim, count: Dim) -> Scalar:
        """A thread's part of the sums over `count` units. The vector is staged a chunk at a time."""
        group, loops, (batch, row, column) = weights.group, weights.group.loops, place
        across = self.panels * PANEL // weights.width
        slices, most = self.threads // across, math.ceil(weights.units / self.parts)
        room = group.target.chip.max_shared_bytes // 2 // weights.staged_bytes
        chunk = (
            -(-math.ceil(most / math.ceil(most / room)) // QUAD) * QUAD
            if most > room or self.parts > 1
            else most
        )
        unrolled = min(self.unrolled, math.ceil(chunk / slices))
        weights.allocate(chunk)

        def add_chunk(number: Index, totals: list[Scalar]) -> list[Scalar]:
            def add(step: Index, totals: list[Scalar]) -> list[Scalar]:
                (total,) = totals
                for n in range(unrolled):
                    unit = (step[0] * unrolled + n) * slices + group.thread // across
                    is_own = both(
                        loops.less(unit, chunk), loops.less(number[0] * chunk + unit, count)
                    )
                    inside = both(is_own, loops.less(start + unit, weights.units))
                    at = group.clamp(start + unit, weights.units), group.clamp(unit, chunk)
                    total = pick(inside, weights.add(total, batch, column, *at), total)
                return [total]

            start = first + number[0] * chunk
            weights.stage(batch, row, start, chunk)
            group.barrier()
            totals = loops.fold((math.ceil(chunk / (slices * unrolled)),), totals, add)
            if not dims.at_most(count, chunk):
                group.barrier()
            return totals

        zeros = widened(scalar.constant(0, F32), weights.width)
        return loops.fold((dims.ceildiv(count, chunk),), [zeros], add_chunk)[0]


class _Weights(ABC):
    """The right operand, and the staged vector in the form that suits it."""

    unit = 1
    """The terms that `add` takes at once."""
    unrolled = 8
    staged_bytes = F32.itemsize
    """For each unit."""

    def __init__(self, group: Workgroup, product: Contraction) -> None:
        assert isinstance(product.k, int) and isinstance(product.n, int)
        self.group, self.product = group, product
        self.units, self.columns, self.width = math.ceil(product.k / self.unit), product.n, 1
        self.bytes_each: float = F32.itemsize
        self.in_panels: list[Value] = []
        """The tensors that hold one panel after another."""

    @abstractmethod
    def add(self, total: Scalar, batch: Dim, column: Dim, unit: Dim, staged: Dim) -> Scalar:
        """Adds the terms of one unit, which is the `staged`th in shared memory."""

    def allocate(self, units: int) -> None:
        self.vector = self.group.shared(F32, units * self.staged_bytes // F32.itemsize)

    def stage(self, batch: Dim, row: Dim, start: Dim, units: int) -> None:
        """Computes the left operand for some units. What is past the end of k is 0."""
        group, product, count = self.group, self.product, units * self.unit
        width = common_factor(count, common_factor(start * self.unit, QUAD))
        piece, rounds = common_factor(product.k, width), math.ceil(count / (width * group.threads))
        unrolled = min(rounds, 4)

        def read(k: Dim) -> list[Scalar]:
            first = group.clamp(k // piece, product.k // piece) * piece
            with group.loops.vector(first, piece, product.k) as lane:
                found = group.loops.spread(
                    group.elements.number(*product.lhs(batch, row, lane), F32)
                )
            return unpack(
                pick(group.loops.less(k, product.k), found, widened(found.like(0), piece))
            )

        with group.loops.loop(math.ceil(rounds / unrolled)) as step:
            numbers = (
                (step * unrolled + n) * group.threads + group.thread for n in range(unrolled)
            )
            positions = [number * width for number in numbers]
            firsts = [
                start * self.unit + group.clamp(x // width, count // width) * width
                for x in positions
            ]
            values = [[x for n in range(0, width, piece) for x in read(k + n)] for k in firsts]
            for position, elements in zip(positions, values, strict=True):
                self.store(position, elements, group.loops.less(position, count))

    def store(self, position: Dim, elements: list[Scalar], inside: Condition) -> None:
        with self.group.loops.when(inside):
            self.vector.write(position, pack(elements))

    def prefetch(self, first: Dim, count: int, part: Dim, parts: Dim, most_bytes: int) -> None:
        """Of `count` panels, the start of this block's part."""
        group, total = (
            self.group,
            sum(math.prod(x.type.static_shape) * x.dtype.itemsize for x in self.in_panels),
        )
        for x in self.in_panels if most_bytes else ():
            memory, panels = group.elements.inputs[x], math.ceil(self.columns / PANEL)
            assert isinstance(memory, GpuMemory)
            lines = math.prod(x.type.static_shape) // (panels * PANEL)
            wanted = math.ceil(lines * min(most_bytes / total, 1))
            with group.loops.when(group.loops.less(group.thread, count)):
                line = group.clamp(first + group.thread, panels) * lines + part * (lines // parts)
                memory.prefetch(line * PANEL, dims.maximum(wanted // parts, 1) * PANEL)


class _Dense(_Weights):
    def __init__(self, group: Workgroup, product: Contraction) -> None:
        super().__init__(group, product)
        accesses, variables = _probe(group, product)
        widest = min(group.widest(*(tensor for tensor, _ in accesses)), PANEL // 2)
        self.width = common_factor(self.columns, widest)
        self.bytes_each = sum(tensor.dtype.itemsize for tensor, _ in accesses)
        size = math.ceil(self.columns / PANEL) * PANEL * self.units
        self.in_panels = [
            x
            for x, offset in accesses
            if x.type.size == size and step_along(offset, variables[1], variables) == PANEL
        ]

    def add(self, total: Scalar, batch: Dim, column: Dim, unit: Dim, staged: Dim) -> Scalar:
        group, left = self.group, self.vector.read(staged, 1)
        with group.loops.vector(column, self.width, self.columns) as n:
            return scalar.fma(
                group.elements.number(*self.product.rhs(batch, unit, n), F32), left, total
            )


class _Quantised(_Weights):
    """Multiplies the codes as they are, and applies each block's factors to its sum."""

    unit = BLOCK
    unrolled = 2
    staged_bytes = (BLOCK + QUAD) * F32.itemsize  # The padding keeps two blocks in different banks.

    def __init__(self, group: Workgroup, product: Contraction) -> None:
        super().__init__(group, product)
        self.weights = QuantisedWeights(group.elements)
        self.columns, self.width = self.weights.panels * PANEL, QUAD
        self.bytes_each, self.in_panels = self.weights.bits / 8, self.weights.stored

    def store(self, position: Dim, elements: list[Scalar], inside: Condition) -> None:
        super().store(position + position // BLOCK * QUAD, elements, inside)

    def add(self, total: Scalar, batch: Dim, column: Dim, unit: Dim, staged: Dim) -> Scalar:
        codes, count = (
            Codes.read(self.weights, column, unit, self.width),
            QUADS // self.weights.groups,
        )
        for number, (zero, scale, offset) in enumerate(codes.factors):
            dots, terms = self.dot(codes, staged, range(number * count, (number + 1) * count))
            total = scalar.fma(scalar.fma(-zero, terms, dots), scale, total)
            total = scalar.fma(offset, terms, total) if self.weights.has_offsets else total
        return total

    def dot(self, codes: Codes, staged: Dim, quads: range) -> tuple[Scalar, Scalar]:
        """The products of some quads with the vector, and the sum of those elements of the vector."""
        left = [
            x
            for n in quads
            for x in unpack(self.vector.read(staged * (BLOCK + QUAD) + n * QUAD, QUAD))
        ]
        right = [
            x for n in quads for x in self.group.elements.arithmetic.bytes_as_floats(codes.quad(n))
        ]
        dots = right[0] * left[0]
        for a, b in zip(right[1:], left[1:], strict=True):
            dots = scalar.fma(a, b, dots)
        return dots, reduce(Scalar.__add__, left)


class _Rounded(_Quantised):
    """Rounds each block of the vector to bytes, so that one instruction multiplies a quad."""

    staged_bytes = BLOCK + F32.itemsize

    def allocate(self, units: int) -> None:
        self.vector, self.scales = (
            self.group.shared(I32, units * QUADS),
            self.group.shared(F32, units),
        )

    def store(self, position: Dim, elements: list[Scalar], inside: Condition) -> None:
        # As integers, magnitudes compare like floats, and a NaN is the greatest and spreads.
        magnitudes = (x.bitcast(I32) & 0x7FFFFFFF for x in elements)
        peak = self.group.all_reduce(reduce(Scalar.maximum, magnitudes), Scalar.maximum, QUADS)
        scale = peak.maximum(_LEAST_PEAK_BITS).bitcast(F32) * (1 / 127)
        rounded = unpack(scalar.fma(pack(elements), 1 / scale, _ROUNDER).bitcast(I32) & 0xFF)
        with self.group.loops.when(inside):
            self.vector.write(
                position // QUAD, reduce(Scalar.__or__, (x << 8 * n for n, x in enumerate(rounded)))
            )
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


def _weights_kind(group: Workgroup, product: Contraction) -> type[_Weights] | None:
    if quantised_matrix(group.kernel):
        may_round = QuantisedWeights(group.elements).allows_int8 and group.target.multiplies_bytes
        return _Rounded if may_round else _Quantised
    accesses, variables = _probe(group, product)
    return _Dense if is_contiguous(group.main_access(accesses), variables[2], variables) else None
