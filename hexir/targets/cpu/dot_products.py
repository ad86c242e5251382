"""The ways to multiply a group of codes by a row of activations, by what the processor has."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

from mlir.dialects import llvm, vector

from hexir.dialect.ops.quantised import QUAD
from hexir.dialect.types import F32, I8, I16, I32, DType
from hexir.hardware import Cpu
from hexir.kernel_lang import scalar
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.cpu.quantised_operands import QuantisedWeights

Tile: TypeAlias = list[list[Scalar]]
"""A register for each row and each vector of columns."""
Codes: TypeAlias = Callable[[int], Sequence[Scalar]]
"""For a quad's number, that quad of each vector of columns."""
Words: TypeAlias = Callable[[int, int], Scalar]
"""For a row and a position, a word of activations in every lane."""


def intrinsic(cpu: Cpu, name: str, result: DType, *operands: tuple[Scalar, DType]) -> Scalar:
    """On whole registers, each read as a vector of the type beside it."""

    def register(dtype: DType) -> object:
        return scalar.register_type(dtype, cpu.vector_bytes // dtype.itemsize)

    values = [vector.bitcast(register(dtype), x.value) for x, dtype in operands]
    return Scalar(llvm.call_intrinsic(register(result), name, values, [], []), result)


@dataclass(frozen=True)
class DotProduct:
    """In f32, as exact as any other product."""

    cpu: Cpu
    bits: int
    rounds: ClassVar[bool] = False
    """Whether the activations are bytes."""

    @property
    def bias(self) -> int:
        """What the instruction takes from each code."""
        return 0

    def sums(self, start: Tile, quads: range, codes: Codes, words: Words) -> Tile:
        """In f32: `start` plus each product. Without rounding, `start` is the codes' zeros instead."""
        # Sums of their own for the bytes of a quad, so that none waits for the last addition.
        chains: dict[tuple[int, int, int], Scalar] = {}
        for quad in quads:
            for column, quads_of in enumerate(codes(quad)):
                for byte in range(QUAD):
                    code = _centred(quads_of, byte, start[0][column])
                    for row in range(len(start)):
                        x, key = words(row, quad * QUAD + byte).bitcast(F32), (row, column, byte)
                        chains[key] = (
                            scalar.fma(code, x, chains[key]) if key in chains else code * x
                        )
        return [
            [
                (chains[row, v, 0] + chains[row, v, 1]) + (chains[row, v, 2] + chains[row, v, 3])
                for v in range(len(start[0]))
            ]
            for row in range(len(start))
        ]


def _centred(quads: Scalar, byte: int, zero: Scalar) -> Scalar:
    """A byte less its zero. It becomes the last digits of a float, which spares a conversion."""
    word, shift = quads >> byte // 2 * 16, byte % 2 * 8
    power = 2.0 ** (23 - shift)
    return (word & 0xFF << shift | (150 - shift) << 23).bitcast(F32) - power - zero


@dataclass(frozen=True)
class _Quads(DotProduct):
    """One instruction adds a quad's four products to an i32."""

    rounds = True

    @property
    def bias(self) -> int:
        return 128 if self.bits == 8 and self.cpu.architecture == "aarch64" else 0

    def sums(self, start: Tile, quads: range, codes: Codes, words: Words) -> Tile:
        def step(total: Scalar, code: Scalar, x: Scalar) -> Scalar:
            signed = code ^ 0x01010101 * self.bias
            return intrinsic(
                self.cpu, self.cpu.quad_products, I32, (total, I32), (signed, I8), (x, I8)
            )

        return _as_floats(_accumulate(start, quads, codes, words, step))


@dataclass(frozen=True)
class _Pairs(DotProduct):
    """One instruction adds two products in 16 bits. Such sums are widened before they can overflow."""

    rounds = True

    def sums(self, start: Tile, quads: range, codes: Codes, words: Words) -> Tile:
        of_bytes, of_shorts = self.cpu.pair_products
        # Even two products of whole bytes could overflow, so those go a nibble at a time.
        width = 4 if self.bits == 8 else self.bits
        run = 0x7FFF // (2 * 127 * ((1 << width) - 1))
        nothing = scalar.constant(0, I16).broadcast(self.cpu.vector_bytes // 2)

        def step(total: Scalar, code: Scalar, x: Scalar) -> Scalar:
            return total + intrinsic(self.cpu, of_bytes, I16, (code, I8), (x, I8))

        def add(totals: Tile, shift: int, some: range) -> Tile:
            def digits(quad: int) -> list[Scalar]:
                return [x >> shift & 0x01010101 * ((1 << width) - 1) for x in codes(quad)]

            shorts = _accumulate(
                [[nothing] * len(row) for row in totals], some, digits, words, step
            )
            worth = (nothing + (1 << shift), I16)
            return [
                [
                    a + intrinsic(self.cpu, of_shorts, I32, (b, I16), worth)
                    for a, b in zip(*rows, strict=True)
                ]
                for rows in zip(totals, shorts, strict=True)
            ]

        for shift in range(0, self.bits, width):
            for first in range(0, len(quads), run):
                start = add(start, shift, quads[first : first + run])
        return _as_floats(start)


def _accumulate(
    totals: Tile,
    quads: range,
    codes: Codes,
    words: Words,
    step: Callable[[Scalar, Scalar, Scalar], Scalar],
) -> Tile:
    for quad in quads:
        vectors, stepped = codes(quad), []
        for row, sums in enumerate(totals):
            x = words(row, quad)
            stepped.append([step(*pair, x) for pair in zip(sums, vectors, strict=True)])
        totals = stepped
    return totals


def _as_floats(totals: Tile) -> Tile:
    return [[total.convert(F32) for total in row] for row in totals]


def dot_product(cpu: Cpu, weights: QuantisedWeights) -> DotProduct:
    integer = _Quads if cpu.quad_products else _Pairs if cpu.pair_products else DotProduct
    return (integer if weights.allows_int8 else DotProduct)(cpu, weights.bits)
