"""A contraction's two matrices, A and B, as the words that the microkernel multiplies.

A word is normally one element. On x86, bytes go two to a word as 16-bit numbers, whose products
one instruction adds. They go four to a word if no two products can overflow 16 bits.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Value
from hexir.dialect.types import I8, I16, I32, U8
from hexir.hardware import PANEL
from hexir.kernel_lang import contract, scalar
from hexir.kernel_lang.function import Contraction
from hexir.kernel_lang.loops import Index
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.cpu.dot_products import in_order, intrinsic
from hexir.targets.cpu.frame import Frame
from hexir.targets.cpu.lanes import join_lanes, split_lanes
from hexir.targets.cpu.packing import View
from hexir.targets.cpu.pointwise import pin_statistics


class Operands:
    """For each batch, A is [m, depth] and B is [depth, n]."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.product = product = Contraction(frame.kernel.structured[frame.kernel.root])
        self.dtype = product.op.result.dtype
        self.per_word = self._elements_per_word()
        self.depth = dims.ceildiv(product.k, self.per_word)
        self.has_window = sum(size != 1 for size in product.op.reduced) > 1

    def start_row(self, batch: Dim, m: Dim) -> None:
        """Comes before a row of A is read, in case that is a norm."""
        if self.frame.kernel.statistics:
            row = self.product.lhs(batch, m, 0)[1][:-1]
            pin_statistics(self.frame, row, self.frame.lanes(self.dtype))

    def a(self, batch: Dim, m: Dim, step: Dim) -> Scalar:
        return self._word(lambda k: self.product.lhs(batch, m, k), step)

    def b(self, batch: Dim, step: Dim, n: Dim) -> Scalar:
        return self._word(lambda k: self.product.rhs(batch, k, n), step)

    @cached_property
    def a_view(self) -> View | None:
        """A in memory, by batch, row and each summed axis, if its elements are words as they are."""
        product = self.product
        shape = (product.batch, product.m, *product.op.reduced)
        view = View.find(self.frame, shape, lambda batch, m, *k: product.lhs(batch, m, k))
        return view if view and view.dtype == self.dtype else None

    @cached_property
    def b_view(self) -> View | None:
        """B in memory, by batch, k and column, if reading an element takes only a load."""
        product = self.product
        return View.find(self.frame, (product.batch, product.k, product.n), product.rhs)

    @property
    def prepacked(self) -> View | None:
        """`b_view`, if the module stores B as panels."""
        return self.b_view if self.b_view and self.b_view.stride(1) == PANEL else None

    def k_blocks(self, kc: int) -> Dim:
        return dims.maximum(dims.ceildiv(self.depth, kc), 1)

    def multiply_add(self, a: Scalar, b: Scalar, total: Scalar) -> Scalar:
        """`a` is the same word in every lane."""
        if self.per_word == 1:
            return scalar.fma(a, b, total)
        lanes = self.frame.lanes(I32)
        left = split_lanes(a, lanes)[0]
        pairs = zip(split_lanes(b, lanes), split_lanes(total, lanes), strict=True)
        return join_lanes([self._add_dot(left, *pair) for pair in pairs])

    def _elements_per_word(self) -> int:
        op, cpu = self.product.op, self.frame.cpu
        lhs, rhs = (operand.dtype for operand in op.inputs)
        if self.dtype != I32 or lhs.itemsize != 1 or not cpu.pair_products:
            return 1
        cannot_saturate = cpu.quad_products or contract.REDUCED_RANGE in op.operation.attributes
        return 4 if (lhs, rhs) == (U8, I8) and cannot_saturate else 2

    def _add_dot(self, a: Scalar, b: Scalar, total: Scalar) -> Scalar:
        """For each word of a register, adds the sum of its elements' products."""
        cpu = self.frame.cpu
        of_bytes, of_shorts = cpu.pair_products
        if self.per_word == 4 and cpu.quad_products:
            return intrinsic(cpu, cpu.quad_products, I32, (total, I32), (a, I8), (b, I8))
        if self.per_word == 4:
            a = intrinsic(cpu, of_bytes, I16, (a, I8), (b, I8))
            b = a.like(1).broadcast(a.lanes)
        return in_order(cpu, total + intrinsic(cpu, of_shorts, I32, (a, I16), (b, I16)))

    def _word(self, element: Callable[[Dim], tuple[Value, Index]], step: Dim) -> Scalar:
        """A word's elements are `depth` apart, so that each is read as a run of neighbours."""
        loops, bits = self.frame.loops, 32 // self.per_word

        def read(k: Dim) -> list[Scalar]:
            return [self.frame.elements.number(*element(k), self.dtype)]

        (word,) = read(step)
        for part in range(1, self.per_word):
            k = step + part * self.depth
            exists = loops.less(k, self.product.k)
            (high,) = loops.choose(
                exists, [I32], partial(read, k), lambda: [scalar.constant(0, I32)]
            )
            word = (word & ((1 << part * bits) - 1)) | (high << part * bits)
        return word
