"""The ways to multiply a group of codes by a row of activations, by what the processor has."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar, TypeAlias

from mlir.dialects import llvm, vector

from hexir.dialect.ops.quantised import QUAD
from hexir.dialect.types import F32, I8, I16, I32, DType
from hexir.hardware import Cpu
from hexir.kernel_lang import scalar
from hexir.kernel_lang.quantised import QuantisedWeights
from hexir.kernel_lang.scalar import Scalar

Tile: TypeAlias = list[list[Scalar]]
"""A register for each row and each vector of columns."""
Cell: TypeAlias = Callable[[int, int], Scalar]
"""One register of a tile, computed when it is asked for, so that few are live at once."""
Codes: TypeAlias = Callable[[int], Sequence[Scalar]]
"""For a quad's number, that quad of each vector of columns."""
Words: TypeAlias = Callable[[int, int], Scalar]
"""For a row and a position, a word of activations in every lane."""
Zeros: TypeAlias = Callable[[int], Scalar]
"""For a vector of columns, their zeros."""


def intrinsic(cpu: Cpu, name: str, result: DType, *operands: tuple[Scalar, DType]) -> Scalar:
    """On whole registers, each read as a vector of the type beside it."""

    def register(dtype: DType) -> object:
        return scalar.register_type(dtype, cpu.vector_bytes // dtype.itemsize)

    values = [vector.bitcast(register(dtype), x.value) for x, dtype in operands]
    return Scalar(llvm.call_intrinsic(register(result), name, values, [], []), result)


def in_order(cpu: Cpu, x: Scalar) -> Scalar:
    """Has LLVM compute `x` here, into a register. Left alone, it regroups a tile and spills it."""
    kind = "w" if cpu.architecture == "aarch64" else "v"
    pinned = llvm.inline_asm(x.value.type, [x.value], "", f"={kind},0", has_side_effects=True)
    return Scalar(pinned, x.dtype)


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

    def sums(self, rows: int, quads: range, codes: Codes, words: Words, zeros: Zeros) -> Cell:
        """The sums of the products, in f32. Those of bytes leave the zeros to the caller."""
        # Sums of their own for the bytes of a quad, so that none waits for the last addition.
        chains: dict[tuple[int, int, int], Scalar] = {}
        for quad in quads:
            for column, quads_of in enumerate(codes(quad)):
                for byte in range(QUAD):
                    code = _centred(quads_of, byte, zeros(column))
                    for row in range(rows):
                        x, key = words(row, quad * QUAD + byte).bitcast(F32), (row, column, byte)
                        chains[key] = (
                            scalar.fma(code, x, chains[key]) if key in chains else code * x
                        )
        return lambda r, v: (
            (chains[r, v, 0] + chains[r, v, 1]) + (chains[r, v, 2] + chains[r, v, 3])
        )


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

    def sums(self, rows: int, quads: range, codes: Codes, words: Words, zeros: Zeros) -> Cell:
        def step(total: Scalar, code: Scalar, x: Scalar) -> Scalar:
            signed = code ^ 0x01010101 * self.bias
            return intrinsic(
                self.cpu, self.cpu.quad_products, I32, (total, I32), (signed, I8), (x, I8)
            )

        totals = _accumulate(rows, _nothing(self.cpu, I32), quads, codes, words, step)
        return lambda r, v: totals(r, v).convert(F32)


@dataclass(frozen=True)
class _Pairs(DotProduct):
    """One instruction adds two products in 16 bits. Such sums are widened before they can overflow."""

    rounds = True

    def sums(self, rows: int, quads: range, codes: Codes, words: Words, zeros: Zeros) -> Cell:
        of_bytes, of_shorts = self.cpu.pair_products
        # Even two products of whole bytes could overflow, so those go a nibble at a time.
        width = 4 if self.bits == 8 else self.bits
        run = 0x7FFF // (2 * 127 * ((1 << width) - 1))
        nothing = _nothing(self.cpu, I16)

        def step(total: Scalar, code: Scalar, x: Scalar) -> Scalar:
            return in_order(
                self.cpu, total + intrinsic(self.cpu, of_bytes, I16, (code, I8), (x, I8))
            )

        def widened(shift: int, some: range) -> Cell:
            def digits(quad: int) -> Sequence[Scalar]:
                mask = 0x01010101 * ((1 << width) - 1)
                return [x if width == self.bits else x >> shift & mask for x in codes(quad)]

            shorts = _accumulate(rows, nothing, some, digits, words, step)
            worth = (nothing + (1 << shift), I16)
            return lambda r, v: intrinsic(self.cpu, of_shorts, I32, (shorts(r, v), I16), worth)

        parts = [
            widened(shift, quads[first : first + run])
            for shift in range(0, self.bits, width)
            for first in range(0, len(quads), run)
        ]
        return lambda r, v: reduce(Scalar.__add__, (part(r, v) for part in parts)).convert(F32)


def _nothing(cpu: Cpu, dtype: DType) -> Scalar:
    return scalar.constant(0, dtype).broadcast(cpu.vector_bytes // dtype.itemsize)


def _accumulate(
    rows: int,
    start: Scalar,
    quads: range,
    codes: Codes,
    words: Words,
    step: Callable[[Scalar, Scalar, Scalar], Scalar],
) -> Cell:
    totals: dict[tuple[int, int], Scalar] = {}
    for quad in quads:
        vectors = codes(quad)
        for r in range(rows):
            x = words(r, quad)
            for v, code in enumerate(vectors):
                totals[r, v] = step(totals.get((r, v), start), code, x)
    return lambda r, v: totals[r, v]


def dot_product(cpu: Cpu, weights: QuantisedWeights) -> DotProduct:
    integer = _Quads if cpu.quad_products else _Pairs if cpu.pair_products else DotProduct
    return (integer if weights.allows_int8 else DotProduct)(cpu, weights.bits)
