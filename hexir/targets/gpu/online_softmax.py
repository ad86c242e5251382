"""A softmax that sees its logits a few at a time: what is summed so far is rescaled whenever the
largest logit grows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from hexir.dialect.types import DType
from hexir.kernel_lang import scalar
from hexir.kernel_lang.loops import Condition
from hexir.kernel_lang.math import Arithmetic
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.vectors import pick


@dataclass(frozen=True)
class Running:
    """One row so far: the largest logit, and relative to it, the weights' total and weighted sums."""

    peak: Scalar
    total: Scalar
    sums: list[Scalar]

    @staticmethod
    def empty(dtype: DType, sums: list[Scalar]) -> Running:
        return Running(scalar.constant(-math.inf, dtype), scalar.constant(0, dtype), sums)

    @staticmethod
    def of(values: Sequence[Scalar], rows: int) -> list[Running]:
        """The inverse of `flattened`."""
        each = len(values) // rows
        chunks = (values[row * each : (row + 1) * each] for row in range(rows))
        return [Running(peak, total, sums) for peak, total, *sums in chunks]

    def raised(
        self, peak: Scalar, arithmetic: Arithmetic, logits: Sequence[Scalar] = ()
    ) -> tuple[Running, list[Scalar]]:
        """Relative to a higher peak, and with more logits in the total. Also gives their weights."""
        # While all logits are -inf, any finite shift gives the weights 0.
        shift = peak.equals(-math.inf).select(0, peak)
        decay, *weights = (arithmetic.exp_of_nonpositive(x - shift) for x in (self.peak, *logits))
        total = reduce(Scalar.__add__, weights, self.total * decay)
        return Running(peak, total, [x * decay for x in self.sums]), weights

    def merged(self, other: Running, arithmetic: Arithmetic) -> Running:
        peak = arithmetic.larger(self.peak, other.peak)
        (a, _), (b, _) = self.raised(peak, arithmetic), other.raised(peak, arithmetic)
        return Running(
            peak, a.total + b.total, [x + y for x, y in zip(a.sums, b.sums, strict=True)]
        )

    def results(self, has_keys: Condition, *, nan_to_zero: bool) -> list[Scalar]:
        scale, zero = 1 / self.total, self.total.like(0)
        is_defined = self.total > 0 if nan_to_zero else has_keys
        return [pick(is_defined, element * scale, zero) for element in self.sums]


def flattened(rows: Sequence[Running]) -> list[Scalar]:
    return [x for row in rows for x in (row.peak, row.total, *row.sums)]
