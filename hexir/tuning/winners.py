"""Finds the kernels that a later candidate makes faster.

Build n has the nth candidate of every kernel, and the builds race. The winners are then built
together. Each must agree with NumPy and win again, and the whole run must be no slower.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from hexir import host, pipeline, plan
from hexir.dialect import dims
from hexir.dialect.graph import HOST, Program
from hexir.dialect.kernels import TWIN_OF, kernel_functions, size_arguments
from hexir.dialect.types import Array
from hexir.errors import HexirError, in_entry, warn
from hexir.explain.verify import complete_inputs, variant_for, wrong_kernels
from hexir.hardware import CPUS, resolve_cpus
from hexir.measurements import Candidates, Schedules
from hexir.options import Options
from hexir.tuning.figures import chip_of
from hexir.tuning.race import Race
from hexir.tuning.samples import sample_sizes

_CANDIDATES = 6
# As shares of the default's time: a clear win, and a clear loss for a kernel and for a whole run.
_WIN, _LOSS, _SLOWER_RUN = 0.97, 1.03, 1.01
_ROUNDS_TO_WIN = 0.75
# No larger sample follows one that takes this long.
_LONG_RUN_US = 100_000


class _Choice(NamedTuple):
    target: str
    digest: str
    config: str
    among: int


class _Build(NamedTuple):
    plan: plan.CompiledPlan
    choices: dict[str, list[_Choice]]
    """By kernel. One with several versions, as for a broadcast, has a choice for each."""


def record_winners(
    schedules: Schedules, placed: Sequence[Program], options: Options, given: Mapping[str, Array]
) -> None:
    """Replaces what `schedules` has for these entries' kernels."""
    # Only the code that this machine runs can be timed.
    cpus = options.cpus if len(resolve_cpus(options.cpus)) == 1 else ("native",)
    options = replace(options, cpus=cpus, gpu_chips=options.gpu_chips[:1])
    _warn_of_other_chips(placed, options.gpu_chips[0])
    taken = {name for program in placed for name in program.input_names}
    tuner = _Tuner()
    for program in placed:
        of_others = taken.difference(program.input_names)
        with in_entry(program.entry):
            pipeline.run_to_fused(program, options)
            tuner.explore(program, options, {k: x for k, x in given.items() if k not in of_others})
    winners = tuner.winners()
    for trial in tuner.trials:
        with in_entry(trial.fused.entry):
            for loser in trial.confirm(winners):
                del winners[loser]
    for trial in tuner.trials:
        trial.forget(schedules)
    for trial in tuner.trials:
        trial.record(winners, schedules)


@dataclass
class _Tuner:
    """A kernel is known by the digest of its first choice, in whichever entry or variant it is."""

    trials: list[_Trial] = field(default_factory=list)
    times: dict[str, list[Array]] = field(default_factory=lambda: defaultdict(list))
    """For each sample in which the kernel ran."""

    def explore(self, fused: Program, options: Options, given: Mapping[str, Array]) -> None:
        race, failures, before = None, [], len(self.trials)
        for sizes in sample_sizes(fused, given):
            variant = variant_for(fused, sizes)
            if race is None or self.trials[-1].fused.module is not variant.module:
                race = None  # Frees the device's memory for the next.
                self.trials.append(_Trial(variant, options))
                race = Race([build.plan for build in self.trials[-1].builds])
            trial = self.trials[-1]
            try:
                inputs = complete_inputs(fused, given, sizes)
                race.run(0, inputs)
            except HexirError as error:  # A model need not take every size.
                failures.append(error)
                continue
            for digest, times in trial.explore(race, inputs).items():
                self.times[digest].append(times)
            if race.run(0, inputs) > _LONG_RUN_US:
                break
        if not any(trial.samples for trial in self.trials[before:]):
            raise HexirError(f"cannot time the model; give inputs with -input: {failures[0]}")

    def winners(self) -> dict[str, int]:
        """The best candidate that wins in some sample, and loses in none."""
        found = {}
        for digest, samples in self.times.items():
            count = min(times.shape[1] for times in samples)
            if better := [n for n in range(1, count) if _is_better(samples, n)]:
                found[digest] = min(better, key=lambda n: sum(_share(x, n) for x in samples))
        return found


class _Trial:
    """One variant of one entry, by itself."""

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
            self.builds.append(self._build(dict.fromkeys(functions, number)))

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
                warn(f"candidate {number + 1} of each kernel is left out, since it fails: {error}")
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
        if any(np.median(_ratios(race.whole_runs(x), 1)) > _SLOWER_RUN for x in self.samples):
            return losers | rivals
        samples = [self._by_digest(race.kernels([0, 1], x)) for x in self.samples]
        for digest in rivals:
            if (own := [x[digest] for x in samples if digest in x]) and not _is_better(own, 1):
                losers.add(digest)
            elif own:
                self._shares[digest] = min(_share(times, 1) for times in own)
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


def _ratios(times: Array, build: int) -> Array:
    """For each round, the build's time over the default's."""
    return np.where(times[:, build] > 0, times[:, build] / times[:, 0], np.inf)


def _share(times: Array, build: int) -> float:
    """Of the default's time: the worse of a usual round's, and that of the best rounds of each."""
    return float(max(np.median(_ratios(times, build)), times[:, build].min() / times[:, 0].min()))


def _is_better(samples: Sequence[Array], build: int) -> bool:
    def wins(times: Array) -> bool:
        rounds_won = float(np.mean(_ratios(times, build) < 1))
        return _share(times, build) < _WIN and rounds_won >= _ROUNDS_TO_WIN

    return any(map(wins, samples)) and all(_share(times, build) < _LOSS for times in samples)


def _warn_of_other_chips(placed: Sequence[Program], chip: str) -> None:
    used = {node.device for program in placed for node in program.main.walk()}
    names = {"cuda:0" if name == "cuda" else name for name in used}
    for device in host.devices():
        is_card = device.available and device.name.startswith("cuda") and device.name in names
        if is_card and (own := chip_of(device)) != chip.removesuffix("a"):
            warn(f"the kernels for {chip} are timed on a card that wants -gpu-chip={own}")
