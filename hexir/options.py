"""The compiler's options, read from the way that users spell them. Imports no MLIR."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from fractions import Fraction
from numbers import Integral
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeAlias

from hexir import hardware
from hexir.errors import HexirError
from hexir.measurements import Candidates, CostsFile, Winners
from hexir.spelling import suggest

DEVICES = tuple(hardware.DEVICE_KINDS)
CPUS = (*hardware.CPUS, "native", "portable")
GPU_CHIPS = tuple(hardware.CUDA_CHIPS)
PRECISIONS = ("f32", "tf32", "f16", "bf16")
QUANTIZATIONS = {"q8_0": 8, "q4_0": 4}
"""Each with its bits."""
STORAGES = ("buffer", "texture2d")
RESIDENCES = ("resident", "streamed")
BY_NAME = "name:"

_UNITS = {
    "B": 1,
    **{f"{prefix}iB": 1024**power for power, prefix in enumerate("KMGT", 1)},
    **{f"{prefix}B": 1000**power for power, prefix in enumerate("KMGT", 1)},
}
_LARGEST = (1 << 63) - 1

# A size is fixed, or lies between two inclusive bounds.
Extent: TypeAlias = int | tuple[int, int]
Words: TypeAlias = str | Sequence[str]


class UsageError(HexirError):
    """An option is wrong whatever the model."""


@dataclass(frozen=True)
class Rule:
    """SELECTOR=CHOICE. The choice is a device, a kind of storage, or where weights stay."""

    selector: str
    choice: str

    def __str__(self) -> str:
        return f"{self.selector}={self.choice}"

    def matches_a_name(self, names: Iterable[str]) -> bool:
        glob = self.selector.removeprefix(BY_NAME)
        return any(name == glob or fnmatchcase(name, glob) for name in names)


@dataclass(frozen=True)
class StateRule:
    """INPUT=RESULT. A `*` in the result stands for what the input's matched."""

    input: str
    result: str


@dataclass(frozen=True)
class Budget:
    """The most bytes that one plan may take on each device."""

    limits: tuple[tuple[str, int], ...] = ()

    def __str__(self) -> str:
        return ",".join(f"{device}={_exact_size(size)}" for device, size in self.limits)


@dataclass(frozen=True)
class Options:
    rules: tuple[Rule, ...] = ()
    auto: bool = False
    """Whether what no rule places is placed by the cost model."""
    costs: CostsFile | None = None
    budgets: tuple[Budget, ...] = ()
    dims: Mapping[str, Extent] = field(default_factory=dict)
    gpu_chips: tuple[str, ...] = ("sm_86",)
    cpus: tuple[str, ...] = ("portable",)
    precision: str = "f32"
    quantize: str | None = None
    storage: tuple[Rule, ...] = ()
    weights: tuple[Rule, ...] = ()
    state: tuple[StateRule, ...] = ()
    context: int | None = None
    """The capacity of the states that those rules make grow."""
    choose_config: Callable[[Candidates], Any] = field(default=itemgetter(0), repr=False)
    """Picks one of a kernel's legal configurations, which come with the likeliest winner first."""

    @property
    def all_rules(self) -> tuple[Rule, ...]:
        return (*self.rules, *self.storage, *self.weights)

    def with_costs(self, path: Path) -> Options:
        """With the figures and schedules that the file has when they are next needed."""
        file = CostsFile(path)
        return replace(self, costs=file, choose_config=Winners(file))

    @staticmethod
    def parse(
        *,
        placement: Words | None = None,
        dims: Mapping[str, Extent | str] | None = None,
        gpu_chip: Words = "sm_86",
        cpu: Words = "portable",
        precision: str = "f32",
        quantize: str | None = None,
        storage: Words | None = None,
        weights: Words | None = None,
        memory: Words = (),
        costs: str | os.PathLike[str] | None = None,
        state: Words | None = None,
    ) -> Options:
        """From the keywords of `hexir.compile`, which are the command line's flags."""
        rules = _split(placement or (), "placement")
        auto = rules[:1] == ["auto"]
        if not isinstance(dims or {}, Mapping):
            raise UsageError(f"dims must map names to sizes, not be {dims!r}")
        if not isinstance(costs or "", str | os.PathLike):
            raise UsageError(f"costs must be the path of a JSON file, not {costs!r}")
        extents = {name: _extent(name, size) for name, size in (dims or {}).items()}
        state_rules = tuple(map(_state_rule, _split(state or (), "state")))
        context = extents.pop("context", None) if state_rules else None
        if isinstance(context, tuple) or context == 0:
            raise UsageError("the context is one positive number, as in -dim=context=2048")
        options = Options(
            rules=tuple(_rule(text, device_name) for text in rules[auto:]),
            auto=auto,
            budgets=tuple(dict.fromkeys(map(_budget, _items(memory or (), "memory")))),
            dims=extents,
            state=state_rules,
            context=context,
            gpu_chips=_choices(gpu_chip, GPU_CHIPS, "GPU chip"),
            cpus=_choices(cpu, CPUS, "CPU"),
            precision=_choice(precision, PRECISIONS, "precision"),
            quantize=None if quantize is None else _choice(quantize, [*QUANTIZATIONS], "format"),
            storage=tuple(
                _rule(text, lambda kind: _choice(kind, STORAGES, "storage"))
                for text in _split(storage or (), "storage")
            ),
            weights=tuple(
                _rule(text, lambda kind: _choice(kind, RESIDENCES, "choice for weights"))
                for text in _split(weights or (), "weights")
            ),
        )
        return options.with_costs(Path(costs)) if costs else options


def device_name(text: str) -> str:
    """The one spelling of a device: `gpu:01` is `cuda:1`."""
    kind, colon, number = text.partition(":")
    kind = "cuda" if kind == "gpu" else _choice(kind, (*DEVICES, "gpu"), "device")
    if colon and (kind == "cpu" or not re.fullmatch(r"[0-9]{1,3}", number)):
        raise UsageError(f"unknown device '{text}'; write cpu, cuda[:N] or vulkan[:N]")
    return f"{kind}:{int(number)}" if colon else kind


def entry_name(name: object) -> str:
    if not (isinstance(name, str) and name and name.isprintable()):
        raise UsageError(f"an entry's name must be printable text, not {name!r}")
    return name


def format_size(size: int) -> str:
    """Rounded, for people to read."""
    if size > _LARGEST:
        return "over 8 EiB"
    for unit in ("TiB", "GiB", "MiB", "KiB"):
        if size >= _UNITS[unit]:
            return f"{size / _UNITS[unit]:.1f} {unit}"
    return f"{size} B"


def _exact_size(size: int) -> str:
    whole = (unit for unit, factor in _UNITS.items() if size % factor == 0 and factor <= size)
    unit = max(whole, key=_UNITS.__getitem__, default="B")
    return f"{size // _UNITS[unit]}{unit}"


def _items(words: Words, what: str) -> list[str]:
    items = list(words) if isinstance(words, list | tuple) else [words]
    if not all(isinstance(item, str) for item in items):
        raise UsageError(f"the {what} must be given as text, not as {words!r}")
    if any(re.search(r"[\ud800-\udfff]", str(item)) for item in items):
        raise UsageError(f"the {what} is not valid UTF-8: {words!r}")
    return list(map(str, items))


def _split(words: Words, what: str) -> list[str]:
    parts = (part.strip() for item in _items(words, what) for part in item.split(","))
    return [part for part in parts if part]


def _choice(word: str, choices: Sequence[str], what: str) -> str:
    if word not in choices:
        raise UsageError(f"unknown {what} '{word}'{suggest(str(word), choices)}")
    return word


def _choices(words: Words, choices: Sequence[str], what: str) -> tuple[str, ...]:
    chosen = (_choice(word, choices, what) for word in _split(words, what) or [""])
    return tuple(dict.fromkeys(chosen))


def _rule(text: str, read_choice: Callable[[str], str]) -> Rule:
    if text == "auto":
        raise UsageError("'auto' can only be the first placement rule")
    selector, _, choice = (part.strip() for part in text.rpartition("="))
    if not selector or not choice:
        raise UsageError(f"'{text}' is not a rule; write one as in hexir.linear=cuda")
    return Rule(selector, read_choice(choice))


def _state_rule(text: str) -> StateRule:
    name, _, result = (part.strip() for part in text.partition("="))
    if not (name and result and name.count("*") == result.count("*") <= 1):
        raise UsageError(
            f"'{text}' does not name a state; write INPUT=RESULT with one * on each side or none, "
            "as in past_key_values.*=present.*"
        )
    return StateRule(name, result)


def _budget(text: str) -> Budget:
    limits: dict[str, int] = {}
    for part in _split(text, "memory") or [""]:
        device, equals, size = (piece.strip() for piece in part.partition("="))
        if not equals:
            raise UsageError(f"'{part}' is not a memory budget; write one as in cuda=2GiB")
        if device_name(device) in limits:
            raise UsageError(f"the budget '{text}' names {device} twice")
        limits[device_name(device)] = _size(size)
    return Budget(tuple(limits.items()))


def _size(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]{1,20})?) *([A-Za-z]*)", text)
    units = {unit.lower(): factor for unit, factor in _UNITS.items()}
    if not found or (unit := found[2].lower() or "b") not in units:
        raise UsageError(f"'{text}' is not a size; write a number and one of {', '.join(_UNITS)}")
    return min(int(Fraction(found[1]) * units[unit]), _LARGEST)


def _extent(name: str, given: object) -> Extent:
    ends = list(given) if isinstance(given, tuple | list) else [given]
    if isinstance(given, str) and re.fullmatch(r"[0-9]{1,19}(\.\.[0-9]{1,19})?", given):
        ends = list(map(int, given.split("..")))
    sizes = [int(end) for end in ends if isinstance(end, Integral) and 0 <= int(end) <= _LARGEST]
    if len(sizes) != len(ends) or len(sizes) not in (1, 2) or sizes[0] > sizes[-1]:
        raise UsageError(
            f"the dimension '{name}' needs a size, or a least and a greatest size, not {given!r}"
        )
    return sizes[0] if sizes[0] == sizes[-1] else (sizes[0], sizes[1])
