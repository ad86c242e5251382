"""Builds one variant of one entry with each of its kernels' candidates, and tries them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from hexir import pipeline, plan
from hexir.dialect import dims
from hexir.dialect.graph import HOST, Program
from hexir.dialect.kernels import TWIN_OF, kernel_functions, size_arguments
from hexir.dialect.types import Array
from hexir.errors import HexirError, warn
from hexir.explain.verify import wrong_kernels
from hexir.hardware import CPUS
from hexir.measurements import Candidates, Schedules
from hexir.options import Options
from hexir.tuning.race import Race
from hexir.tuning.verdicts import is_better, is_slower_run, share

_CANDIDATES = 6


class _Choice(NamedTuple):
    target: str
    digest: str
    config: str
    among: int


class _Build(NamedTuple):
    plan: plan.CompiledPlan
    choices: dict[str, list[_Choice]]
    """By kernel. One with several versions, as for a broadcast, has a choice for each."""


class Trial:
    """`builds[n]` has the nth candidate of every kernel that has so many."""

    def __init__(self, fused: Program, options: Options) -> None:
        self.fused, self.options = fused, options
        self.samples: list[Mapping[str, Array]] = []
        functions = {function.name.value: function for function in kernel_functions(fused)}
        self._on_cpu = {k for k, f in functions.items() if f.attributes["device"].value == HOST}
        self._lowered = fused.copy()
        pipeline.lower(self._lowered, options)
        self.builds = [default := self._build({})]
        most = max((x.among for own in default.choices.values() for x in own), default=1)
        for number in range(1, min(most, _CANDIDATES)):
            try:
                self.builds.append(self._build(dict.fromkeys(functions, number)))
            except HexirError as error:
                _leave_out(number, error)
                self.builds.append(default)

        # A sample's state is empty, which says nothing of a kernel that works on a long one.
        lengths = set(map(dims.symbol, fused.capacities))
        self._digests: dict[str, str] = {}
        for name, function in functions.items():
            is_twin = name in self._on_cpu and TWIN_OF in function.attributes
            choices = default.choices.get(function.attributes[TWIN_OF].value if is_twin else name)
            if choices and lengths.isdisjoint(size_arguments(function)):
                self._digests[name] = choices[0].digest
        self._shares: dict[str, float] = {}

    def explore(self, race: Race, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Each kernel's times, by digest. A build in which it is not to be chosen has zeros."""
        self.samples.append(inputs)
        running = [0]
        for number in range(1, len(self.builds)):
            try:
                race.run(number, inputs)
                running.append(number)
            except HexirError as error:
                _leave_out(number, error)
        times = self._by_digest(race.kernels(running, inputs))
        for name, choices in self.builds[0].choices.items():
            same = [
                n for n, build in enumerate(self.builds) if n and build.choices[name] == choices
            ]
            if choices[0].digest in times:
                times[choices[0].digest][:, same] = 0
        return times

    def confirm(self, winners: Mapping[str, int]) -> Collection[str]:
        """The winners that are wrong here, or do not win again."""
        picks = {name: winners[x] for name, x in self._digests.items() if x in winners}
        if not (picks and self.samples):
            return ()
        try:
            return self._losers(picks)
        except HexirError as error:
            warn(f"the fastest schedules cannot be checked, so the defaults stay: {error}")
            return {self._digests[name] for name in picks}

    def _losers(self, picks: Mapping[str, int]) -> set[str]:
        checked = self._choosing(picks, {})
        wrong = wrong_kernels(self.fused.copy(), checked, self.samples, picks.keys())
        for name in sorted(wrong):
            warn(f"the fastest schedule of {name} differs from NumPy, so it keeps its default")
        losers = {self._digests[name] for name in wrong}
        picks = {name: n for name, n in picks.items() if self._digests[name] not in losers}
        if not picks:
            return losers
        race = Race([self.builds[0].plan, self._build(picks).plan])
        rivals = {self._digests[name] for name in picks}
        if any(is_slower_run(race.whole_runs(x), 1) for x in self.samples):
            return losers | rivals
        samples = [self._by_digest(race.kernels([0, 1], x)) for x in self.samples]
        for digest in rivals:
            if (own := [x[digest] for x in samples if digest in x]) and not is_better(own, 1):
                losers.add(digest)
            elif own:
                self._shares[digest] = min(share(times, 1) for times in own)
        return losers

    def forget(self, schedules: Schedules) -> None:
        for choices in (x for build in self.builds for x in build.choices.values()):
            for target, digest, *_ in choices:
                schedules.get(target, {}).pop(digest, None)

    def record(self, winners: Mapping[str, int], schedules: Schedules) -> None:
        for name, choices in self.builds[0].choices.items():
            if (first := choices[0].digest) in winners and first in self._shares:
                notes = {"kernel": name, "speedup": round(1 / self._shares[first], 3)}
                for target, digest, config, _ in self.builds[winners[first]].choices[name]:
                    schedules.setdefault(target, {})[digest] = notes | {"config": config}

    def _by_digest(self, times: Mapping[str, Array]) -> dict[str, Array]:
        """Of the kernels that ran where they were placed."""
        found: dict[str, Array] = {}
        for name, digest in self._digests.items():
            if (own := times[name][..., int(name not in self._on_cpu)])[:, 0].all():
                found[digest] = found.get(digest, 0) + own
        return found

    def _build(self, picks: Mapping[str, int]) -> _Build:
        choices: dict[str, list[_Choice]] = {}
        compiled = pipeline.compile_kernels(self._lowered, self._choosing(picks, choices))
        return _Build(compiled, choices)

    def _choosing(self, picks: Mapping[str, int], choices: dict[str, list[_Choice]]) -> Options:
        """Options that take each kernel's pick if it has so many, and note it in `choices`."""

        def choose(legal: Candidates) -> Any:
            if (legal.target in CPUS) != (legal.kernel in self._on_cpu):
                return legal[0]  # The CPU's stand-in for a GPU's kernel.
            pick = picks.get(legal.kernel, 0)
            config = legal[pick if pick < len(legal) else 0]
            choice = _Choice(legal.target, legal.digest, repr(config), len(legal))
            choices.setdefault(legal.kernel, []).append(choice)
            return config

        return replace(self.options, choose_config=choose)


def _leave_out(number: int, error: HexirError) -> None:
    warn(f"candidate {number + 1} of each kernel is left out, since it fails: {error}")
