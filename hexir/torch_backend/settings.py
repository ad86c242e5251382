"""The options of `torch.compile`."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import torch

from hexir.host import Module, load
from hexir.options import GPU_CHIPS, Options, UsageError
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

    def options(self, gpu: torch.device | None) -> Options:
        """For tensors on that GPU, or on the CPU. Ops go where their tensors are, unless placed."""
        if gpu is None:
            return Options.parse(**self._given)
        major, minor = torch.cuda.get_device_capability(gpu)
        usable = [chip for chip in GPU_CHIPS if int(chip[3:]) <= major * 10 + minor]
        chip = max(usable, key=lambda chip: int(chip[3:]), default=GPU_CHIPS[0])
        return Options.parse(**{"placement": f"*={gpu}", "gpu_chip": chip, **self._given})

    def load(self, module: bytes) -> Module:
        return load(module, device=self._device, threads=self.threads)
