"""Whether a build is faster than the default. Times have a row for each round, and 0 for no time."""

from collections.abc import Sequence

import numpy as np

from hexir.dialect.types import Array

# As shares of the default's time: a clear win, and a clear loss for a kernel and for a whole run.
_WIN, _LOSS, _SLOWER_RUN = 0.97, 1.03, 1.01
_ROUNDS_TO_WIN = 0.75


def _ratios(times: Array, build: int) -> Array:
    """For each round, the build's time over the default's."""
    return np.where(times[:, build] > 0, times[:, build] / times[:, 0], np.inf)


def share(times: Array, build: int) -> float:
    """Of the default's time: the worse of a usual round's, and that of the best rounds of each."""
    return float(max(np.median(_ratios(times, build)), times[:, build].min() / times[:, 0].min()))


def is_better(samples: Sequence[Array], build: int) -> bool:
    def wins(times: Array) -> bool:
        rounds_won = float(np.mean(_ratios(times, build) < 1))
        return share(times, build) < _WIN and rounds_won >= _ROUNDS_TO_WIN

    return any(map(wins, samples)) and all(share(times, build) < _LOSS for times in samples)


def is_slower_run(times: Array, build: int) -> bool:
    return bool(np.median(_ratios(times, build)) > _SLOWER_RUN)
