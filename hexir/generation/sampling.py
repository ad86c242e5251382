"""Choosing the next token from its logits."""

from __future__ import annotations

import math
from numbers import Integral, Real

import numpy as np

from hexir.errors import HexirError
from hexir.hxb.dtypes import Array

TEMPERATURE, TOP_K, TOP_P = 0.7, 40, 0.95
_GROUPS = 1024


class Sampler:
    """Divides by the temperature, keeps the top k, keeps the top p of those, and draws one."""

    def __init__(self, temperature: float, top_k: int, top_p: float, seed: int | None) -> None:
        if not (_is_number(temperature) and 0 <= temperature < math.inf):
            raise HexirError(f"the temperature must be 0 or more, not {temperature!r}")
        if not (_is_number(top_p) and 0 < top_p <= 1):
            raise HexirError(f"top-p must be above 0 and at most 1, not {top_p!r}")
        require_count("top-k", top_k)
        require_count("the seed", 0 if seed is None else seed)
        self._temperature, self._top_k, self._top_p = temperature, top_k, top_p
        self._random = np.random.default_rng(seed)

    def __call__(self, logits: Array) -> int:
        best = int(logits.argmax())  # The first NaN, if there is one.
        if not math.isfinite(logits[best]):
            raise HexirError(
                "the model gave logits that are not finite; its weights may be damaged"
            )
        if self._temperature == 0:
            return best
        tokens = self._candidates(logits, float(logits[best]))
        with np.errstate(over="ignore"):
            weights = np.exp((logits[tokens] - np.float64(logits[best])) / self._temperature)
        if self._top_p < 1:
            weights[weights < _least_in_nucleus(weights, self._top_p)] = 0
        sums = weights.cumsum()
        return int(tokens[sums.searchsorted(self._random.random() * sums[-1], "right")])

    def _candidates(self, logits: Array, best: float) -> Array:
        """Partitioning a whole vocabulary would take a large part of a small model's time."""
        k = self._top_k
        if not 0 < k < len(logits):
            # A token below this has a chance of under 1e-9 times the best one's.
            return np.flatnonzero(logits >= max(best - 21 * self._temperature, -1e38))
        floor = -math.inf
        if k <= _GROUPS <= len(logits):
            # At least k logits reach the k-th largest of the groups' maxima, and few more do.
            maxima = logits[: len(logits) // _GROUPS * _GROUPS].reshape(-1, _GROUPS).max(axis=0)
            floor = np.partition(maxima, -k)[-k]
        tokens = np.flatnonzero(logits >= floor)
        return np.sort(tokens[np.argpartition(logits[tokens], -k)[-k:]])


def require_count(what: str, value: object) -> None:
    if not isinstance(value, Integral) or int(value) < 0:
        raise HexirError(f"{what} must be a whole number, 0 or more, not {value!r}")


def _is_number(value: object) -> bool:
    return isinstance(value, Real)


def _least_in_nucleus(weights: Array, share: float) -> float:
    """The smallest of the fewest weights that make up that share of the total."""
    descending = np.sort(weights)[::-1]
    sums = descending.cumsum()
    return float(descending[sums.searchsorted(share * sums[-1])])
