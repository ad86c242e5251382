"""Finds the kernels that a later candidate makes faster.

Build n has the nth candidate of every kernel, and the builds race. The winners are then built
together. Each must agree with NumPy and win again, and the whole run must be no slower.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from hexir import host, pipeline
from hexir.dialect.graph import Program
from hexir.dialect.types import Array
from hexir.errors import HexirError, in_entry, warn
from hexir.explain.verify import complete_inputs, variant_for
from hexir.hardware import resolve_cpus
from hexir.measurements import Schedules
from hexir.options import Options
from hexir.tuning.figures import chip_of
from hexir.tuning.race import Race
from hexir.tuning.samples import sample_sizes
from hexir.tuning.trial import Trial
from hexir.tuning.verdicts import is_better, share

# No larger sample follows one that takes this long.
_LONG_RUN_US = 100_000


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

    trials: list[Trial] = field(default_factory=list)
    times: dict[str, list[Array]] = field(default_factory=lambda: defaultdict(list))
    """For each sample in which the kernel ran."""

    def explore(self, fused: Program, options: Options, given: Mapping[str, Array]) -> None:
        race, failures, before = None, [], len(self.trials)
        for sizes in sample_sizes(fused, given):
            variant = variant_for(fused, sizes)
            if race is None or self.trials[-1].fused.module is not variant.module:
                race = None  # Frees the device's memory for the next.
                self.trials.append(Trial(variant, options))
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
            if better := [n for n in range(1, count) if is_better(samples, n)]:
                found[digest] = min(better, key=lambda n: sum(share(x, n) for x in samples))
        return found


def _warn_of_other_chips(placed: Sequence[Program], chip: str) -> None:
    names = {"cuda:0" if name == "cuda" else name for program in placed for name in program.gpus}
    for device in host.devices():
        is_card = device.available and device.name.startswith("cuda") and device.name in names
        if is_card and (own := chip_of(device)) != chip:
            warn(f"the kernels for {chip} are timed on a card that wants -gpu-chip={own}")
