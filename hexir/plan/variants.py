"""An entry's variants together. A run takes only one, so they can use the same arenas."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from hexir import hxb
from hexir.dialect.bounds import SizeClass
from hexir.plan.allocation import AllocatedProgram, Arena, TextureArena
from hexir.plan.flatten import Constant
from hexir.plan.steps import Buffer, Ring


@dataclass(frozen=True)
class AllocatedEntry:
    variants: Sequence[AllocatedProgram]
    size_classes: Sequence[SizeClass]
    """Of each variant but the last, which takes all other runs."""

    @property
    def largest(self) -> AllocatedProgram:
        return self.variants[-1]

    @cached_property
    def weights(self) -> dict[tuple[Constant, str], Buffer]:
        return {key: x for variant in self.variants for key, x in variant.weights.items()}

    @cached_property
    def streamed(self) -> dict[tuple[Constant, str], Buffer]:
        return {key: x for variant in self.variants for key, x in variant.streamed.items()}

    @property
    def constants(self) -> list[Constant]:
        return [constant for constant, _ in (*self.weights, *self.streamed)]

    def ring_bytes(self, device: str) -> int:
        return max(
            (
                arena.nbytes(variant.ranges.least)
                for variant in self.variants
                for arena in variant.arenas
                if isinstance(arena, Ring) and arena.device == device
            ),
            default=0,
        )

    @cached_property
    def arena_numbers(self) -> dict[Arena, int]:
        """Each variant's nth arena of one sort is the same memory."""
        numbers: dict[object, int] = {}
        found = {}
        for variant in self.variants:
            seen: Counter[object] = Counter()
            for arena in variant.arenas:
                sort = (
                    type(arena),
                    arena.device,
                    isinstance(arena, TextureArena) and arena.dtype.name,
                )
                seen[sort] += 1
                found[arena] = numbers.setdefault((sort, seen[sort]), len(numbers))
        return found

    @cached_property
    def arenas(self) -> list[hxb.Arena]:
        uses: dict[int, list[tuple[AllocatedProgram, Arena]]] = {}
        for variant in self.variants:
            for arena in variant.arenas:
                uses.setdefault(self.arena_numbers[arena], []).append((variant, arena))
        return [hxb.Arena(same[0][1].device, self._peak_bytes(same)) for same in uses.values()]

    def _peak_bytes(self, uses: Sequence[tuple[AllocatedProgram, Arena]]) -> int | None:
        # A texture arena keeps the greatest width and the greatest height that it has had.
        if sheets := [arena for _, arena in uses if isinstance(arena, TextureArena)]:
            textures = {key: x for sheet in sheets for key, x in sheet.textures.items()}
            return self.largest.peak_bytes(
                TextureArena(sheets[0].device, sheets[0].dtype, textures)
            )
        peaks = [variant.peak_bytes(arena) for variant, arena in uses]
        return None if None in peaks else max(peak or 0 for peak in peaks)
