"""Times several builds of one program against each other, in the program's own runs.

So each kernel meets the data and the caches that it will meet in use. The builds are the entries of
one module, and thus read the same weights at the same addresses.
"""

from __future__ import annotations

import contextlib
import io
import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hexir import host, hxb, plan
from hexir.dialect.types import Array
from hexir.host.timing import kernel_microseconds, wall_microseconds
from hexir.progress import progress

# Quick models get more rounds, for about this long.
_FEWEST_ROUNDS, _MOST_ROUNDS, _USUAL_US = 9, 99, 1e6
# Made-up inputs might keep a loop going for ever.
_TIMEOUT_SECONDS = 120


class Race:
    """Times are in microseconds, with a row for each round and a column for each build."""

    def __init__(self, builds: Sequence[plan.CompiledPlan]) -> None:
        entries = [
            replace(build, program=replace(build.program, entry=str(number)))
            for number, build in enumerate(builds)
        ]
        compiled = plan.build_module([entries])
        # Less the numbers that tell the entries' kernels apart.
        self._kernels = [re.sub(r"\.\d+$", "", kernel.name) for kernel in compiled.kernels]
        self._count = len(builds)
        with hxb.temporary(compiled) as path:
            self._module = host.load(path)

    def run(self, build: int, inputs: Mapping[str, Array]) -> float:
        run = partial(self._module.run, inputs, entry=str(build), timeout=_TIMEOUT_SECONDS)
        with contextlib.redirect_stdout(io.StringIO()):
            return wall_microseconds(run)

    def whole_runs(self, inputs: Mapping[str, Array]) -> Array:
        return self._rounds(range(self._count), inputs, lambda build: self.run(build, inputs))

    def kernels(self, builds: Sequence[int], inputs: Mapping[str, Array]) -> dict[str, Array]:
        """By name. A last axis has the time on the CPU and that on a GPU; 0 is for no call."""

        def run(build: int) -> Array:
            with contextlib.redirect_stdout(io.StringIO()):
                return kernel_microseconds(self._module, str(build), inputs, len(self._kernels))

        times = self._rounds(builds, inputs, run)
        by_name: dict[str, Array] = defaultdict(lambda: np.zeros_like(times[:, :, 0]))
        for number, name in enumerate(self._kernels):
            by_name[name] += times[:, :, number]
        return dict(by_name)

    def _rounds(
        self,
        builds: Sequence[int],
        inputs: Mapping[str, Array],
        measure: Callable[[int], Array | float],
    ) -> Array:
        """The builds take turns, each round from another start, so that all meet the same noise."""
        one_round = sum(self.run(build, inputs) for build in builds)
        rounds = min(max(math.ceil(_USUAL_US / one_round), _FEWEST_ROUNDS), _MOST_ROUNDS)
        times = []
        with progress("Timing kernels", rounds, is_long=True) as advance:
            for number in range(rounds):
                turn = {build: measure(build) for build in np.roll(builds, number).tolist()}
                absent = np.zeros_like(turn[builds[0]])
                times.append([turn.get(build, absent) for build in range(self._count)])
                advance()
        return np.array(times)
