"""The JSON file that `-emit=costs` writes and `-costs` reads. Imports no MLIR.

Its sections are the figures of each device and of `transfer`, which the cost model reads, the
`hardware` that they are from, and the `schedules` that won there.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from hexir.errors import HexirError, warn

HARDWARE, SCHEDULES = "hardware", "schedules"
LEAST_FIGURE, GREATEST_FIGURE = 1e-3, 1e9

Schedules: TypeAlias = dict[str, dict[str, dict[str, Any]]]
"""By target and then by digest, a record with the winner's `config`. Its other keys are notes."""


@dataclass(frozen=True)
class CostsFile:
    """It is read once, when first needed, since it may be a pipe, or change."""

    path: Path

    @cached_property
    def contents(self) -> bytes:
        try:
            return self.path.read_bytes()
        except OSError as error:
            raise HexirError(f"cannot read {self.path}: {error.strerror}") from None

    @contextmanager
    def reading(self) -> Iterator[dict[str, Any]]:
        """Gives the sections. An error in the block is blamed on the file."""
        contents = self.contents
        try:
            yield as_object(json.loads(contents), "the file")
        except (ValueError, RecursionError) as error:
            raise HexirError(f"{self.path} is not JSON: {error}") from None
        except HexirError as error:
            raise HexirError(f"{self.path}: {error}") from None


def as_object(value: object, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise HexirError(f"{what} must hold a JSON object")
    return value


def schedules_in(sections: Mapping[str, Any]) -> Schedules:
    schedules = as_object(sections.get(SCHEDULES, {}), f"'{SCHEDULES}'")
    for target, records in schedules.items():
        for digest, record in as_object(records, f"'{SCHEDULES}.{target}'").items():
            name = f"'{SCHEDULES}.{target}.{digest}'"
            if not isinstance(as_object(record, name).get("config"), str):
                raise HexirError(f"{name} must have a 'config', which is text")
    return schedules


def section_of(figures: Mapping[str, float | None]) -> dict[str, float]:
    """Those that were measured, as `-costs` takes them."""
    known = {name: figure for name, figure in figures.items() if figure}
    return {name: round(min(max(x, LEAST_FIGURE), GREATEST_FIGURE), 3) for name, x in known.items()}


class Candidates(list[Any]):
    """A kernel's legal configurations on one target, with the likeliest winner first."""

    def __init__(
        self, configs: Iterable[Any], kernel: str, target: str, describe: Callable[[], object]
    ) -> None:
        """`describe` gives the kernel's IR, and the sizes that it is tuned for."""
        super().__init__(configs)
        self.kernel, self.target, self._describe = kernel, target, describe

    @cached_property
    def digest(self) -> str:
        """Names this choice. It covers the candidates, so no record outlives a change in them."""
        text = repr((self._describe(), self.target, self))
        return hashlib.sha256(text.encode()).hexdigest()[:20]

    def without(self, unfit: Collection[Any]) -> Candidates:
        rest = (config for config in self if config not in unfit)
        return Candidates(rest, self.kernel, self.target, self._describe)

    def recorded(self, schedules: Schedules) -> Any | None:
        """Only ever one of these, so a record cannot make a kernel wrong."""
        records = schedules.get(self.target)
        if not (records and (record := records.get(self.digest))):
            return None
        return next((config for config in self if repr(config) == record["config"]), None)


@dataclass(frozen=True)
class Winners:
    """A `choose_config` that takes what a file records, and otherwise the first."""

    file: CostsFile
    _used_targets: set[str] = field(default_factory=set, compare=False)

    @cached_property
    def _schedules(self) -> Schedules:
        with self.file.reading() as sections:
            return schedules_in(sections)

    def __call__(self, candidates: Candidates) -> Any:
        if (config := candidates.recorded(self._schedules)) is None:
            return candidates[0]
        self._used_targets.add(candidates.target)
        return config

    def warn_of_unused(self) -> None:
        targets = [target for target, records in self._schedules.items() if records]
        if unused := [target for target in targets if target not in self._used_targets]:
            warn(
                f"the schedules for {' and '.join(unused)} in {self.file.path} have no effect: they "
                "are for another model, other flags or another release; -emit=costs measures new ones"
            )
