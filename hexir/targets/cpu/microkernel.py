"""The innermost loop of every matrix product: a tile of sums that stays in registers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hexir.dialect import dims
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.types import DType
from hexir.hardware import PANEL, Cpu
from hexir.kernel_lang import scalar
from hexir.kernel_lang.loops import Index, Loops
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.cpu.frame import Span

UNROLL = 4


@dataclass(frozen=True)
class RegisterTile:
    """The register tile: at most MR by NR sums, held as vectors of `width` lanes."""

    mr: int
    nr: int
    dtype: DType

    @property
    def width(self) -> int:
        return min(self.nr, PANEL)

    @property
    def vectors(self) -> int:
        return self.nr // self.width

    @property
    def size(self) -> int:
        return self.mr * self.nr


def register_tiles(
    cpu: Cpu, dtype: DType, m: Dim, n: Dim, temporaries: int = 2
) -> list[RegisterTile]:
    """The tiles that fill the registers beside a row of B and the temporaries, the best first."""
    lanes = cpu.vector_bytes // max(dtype.itemsize, 4)
    best = 8 if m == 1 else cpu.registers // 8
    while best > 1 and dims.at_most(n, best // 2 * lanes):
        best //= 2

    def tile(vectors: int) -> RegisterTile:
        mr = (cpu.registers - vectors - temporaries) // vectors
        return RegisterTile(min(max(mr, 1), 8), vectors * lanes, dtype)

    return [tile(vectors) for vectors in dict.fromkeys((best, 2, 4))]


@dataclass(frozen=True)
class Split:
    """[0, total) cut into `parts` ranges, whose lengths differ by at most one."""

    total: Dim
    parts: Dim

    def start(self, part: Dim) -> Dim:
        return part * self.total // self.parts

    def span(self, loops: Loops, part: Dim) -> Span:
        if self.parts == 1:
            return Span(0, self.total)
        if isinstance(self.parts, int) and self.total % self.parts == 0:
            return Span(self.start(part), self.total // self.parts)
        start = loops.let(self.start(part))
        return Span(start, loops.let(self.start(part + 1) - start))

    def lengths(self, longest: int) -> Sequence[int]:
        """The lengths that a part may have."""
        if isinstance(self.total, int) and isinstance(self.parts, int):
            return sorted({self.total // self.parts, -(-self.total // self.parts)})
        return range(1, longest + 1)


@dataclass(frozen=True)
class Microkernel:
    """The sums of lhs(row, k) * rhs(k, vector) over every k in `depth`, handed to `put`."""

    loops: Loops
    tile: RegisterTile
    depth: Shape
    lhs: Callable[[int, Index], Scalar]
    rhs: Callable[[Index, int], Scalar]
    put: Callable[[int, int, Scalar], None]
    multiply_add: Callable[[Scalar, Scalar, Scalar], Scalar] = scalar.fma
    prefetch: Callable[[Dim], None] | None = None
    """Called every `UNROLL` steps, with the number of calls so far."""

    def build(self, height: Dim, possible: Sequence[int]) -> None:
        """Registers cannot be indexed, so each possible height gets a loop of its own."""
        heights = [height] if isinstance(height, int) else possible

        def among(count: int) -> list[Scalar]:
            tallest = heights[count - 1]

            def exactly() -> list[Scalar]:
                # A large product has only the two tallest, so only those are unrolled.
                self._build(tallest, UNROLL if tallest in heights[-2:] else 1)
                return []

            lower = count > 1 and self.loops.less(height, tallest)
            return self.loops.choose(lower, [], lambda: among(count - 1), exactly)

        among(len(heights))

    def _build(self, height: int, unroll: int) -> None:
        loops, tile = self.loops, self.tile
        places = [(row, vector) for row in range(height) for vector in range(tile.vectors)]

        def step(k: Index, sums: list[Scalar]) -> list[Scalar]:
            right = [self.rhs(k, vector) for vector in range(tile.vectors)]
            stepped = []
            for row in range(height):
                left = self.lhs(row, k).broadcast(tile.width)
                totals = sums[row * tile.vectors : (row + 1) * tile.vectors]
                stepped += [
                    self.multiply_add(left, *pair) for pair in zip(right, totals, strict=True)
                ]
            return stepped

        def along_last(outer: Index, sums: list[Scalar]) -> list[Scalar]:
            def unrolled(group: Index, now: list[Scalar]) -> list[Scalar]:
                if self.prefetch and unroll == UNROLL:
                    self.prefetch(group[0])
                for offset in range(unroll):
                    now = step((*outer, group[0] * unroll + offset), now)
                return now

            groups, rest = self.depth[-1] // unroll, self.depth[-1] % unroll
            if groups != 0:
                sums = loops.fold((groups,), sums, unrolled)
            if rest == 0:
                return sums
            return loops.fold(
                (rest,), sums, lambda k, now: step((*outer, groups * unroll + k[0]), now)
            )

        zeros = [scalar.constant(0, tile.dtype).broadcast(tile.width)] * len(places)
        for place, total in zip(
            places, loops.fold(self.depth[:-1], zeros, along_last), strict=True
        ):
            self.put(*place, total)
