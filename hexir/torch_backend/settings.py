"""The options of `torch.compile`."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import torch

from hexir.errors import warn
from hexir.hardware import chip_for
from hexir.host import Module, load
from hexir.options import BY_NAME, Options, Rule, UsageError
from hexir.spelling import suggest


class Settings:
    def __init__(self, options: Mapping[str, Any]) -> None:
        known = [*inspect.signature(Options.parse).parameters, "device", "threads"]
        for name in options.keys() - known:
            raise UsageError(f"the back end has no option '{name}'{suggest(name, known)}")
        self._given = {"cpu": "native", **options}
        self._device = self._given.pop("device", "auto")
        threads = self._given.pop("threads", None)
        self.threads: int = torch.get_num_threads() if threads is None else threads
        if Options.parse(**self._given).state:
            raise UsageError("under torch.compile a model keeps its own state, in its buffers")

    def warn_of_idle_rules(self, names: Collection[str]) -> None:
        """It is no error, since a model may be several graphs."""
        options = Options.parse(**self._given)
        for rule in options.all_rules:
            if not _may_apply(rule, names):
                hint = suggest(rule.selector.removeprefix(BY_NAME), dict.fromkeys(names))
                warn(f"the rule '{rule}' matches no node of this graph{hint}")

    def options(self, gpu: torch.device | None, names: Collection[str]) -> Options:
        """For a segment with nodes of these names, whose tensors are on that GPU or on the CPU."""
        options = Options.parse(**{**(_defaults_on(gpu) if gpu else {}), **self._given})
        rules, storage, weights = (
            tuple(rule for rule in each if _may_apply(rule, names))
            for each in (options.rules, options.storage, options.weights)
        )
        return replace(options, rules=rules, storage=storage, weights=weights)

    def load(self, module: bytes) -> Module:
        return load(module, device=self._device, threads=self.threads)


def _may_apply(rule: Rule, names: Collection[str]) -> bool:
    return not rule.selector.startswith(BY_NAME) or rule.matches_a_name(filter(None, names))


def _defaults_on(gpu: torch.device) -> dict[str, str]:
    """Ops go where their tensors are."""
    major, minor = torch.cuda.get_device_capability(gpu)
    return {"placement": f"*={gpu}", "gpu_chip": chip_for(major * 10 + minor)}
