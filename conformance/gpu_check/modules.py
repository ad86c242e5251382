"""Compiles the folder's parts. Each method is one job, and gives what the manifest says of it."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from click.testing import CliRunner

from hexir import pipeline
from hexir.cli import compiler
from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.context import ir_context
from hexir.dialect.graph import Program, Value
from hexir.files import replacing
from hexir.hardware import resolve_cpus
from hexir.options import Options

from conformance import framework
from conformance.gpu_check import programs
from conformance.gpu_check.bundle import folder, workloads
from conformance.op_cases import FAMILIES
from conformance.schedule_cases import GROUPS

RUNBOOK = {
    "demo": [],
    "all-gpu": ["-placement=hexir.linear=cuda,hexir.relu=cuda"],
    "mixed": ["-placement=hexir.linear=cpu,hexir.relu=gpu"],
}
# The device, the cases, the tolerance if it is not that of the result's type, and the options.
CaseGroup = tuple[str, framework.Cases, float | None, dict[str, Any]]
Choose = Callable[[Sequence[Any]], Any]


def two_products(g: Builder, x: Value, w: Value) -> Value:
    hidden = g(ops.Relu(), g(ops.Linear(), x, w))
    with g.source("second"):
        return g(ops.Linear(), hidden, w)


def _label(config: object) -> str:
    return re.sub(r"<class '[\w.]*\.(\w+)'>", r"\1", repr(config))


@dataclass(frozen=True)
class Modules:
    path: Path
    chips: str
    small: bool

    @property
    def workloads(self) -> dict[str, Any]:
        return workloads.SMALL if self.small else workloads.FULL

    @property
    def case_groups(self) -> dict[str, CaseGroup]:
        groups: dict[str, CaseGroup] = {}
        images = FAMILIES["types" if self.small else "images"]
        for device in ("cuda", "vulkan"):
            for family in ["types"] if self.small else FAMILIES:
                groups[f"ops-{device}-{family}"] = device, FAMILIES[family], None, {}
            groups[f"ops-{device}-textures"] = device, images, None, {"storage": "*=texture2d"}
        for name, (cases, options, tolerance) in GROUPS.items():
            if not self.small and "gpu_chip" not in options:
                groups[f"ops-schedules-{name}"] = "cuda", cases, tolerance, options
        return groups

    def jobs(self) -> dict[str, Callable[[], Any]]:
        """By their parts' names, the longest first."""
        kernels = [x for x, found in self.workloads.items() if isinstance(found, workloads.Kernel)]
        return {
            **{x: partial(self.model, x) for x in reversed(self.workloads) if x not in kernels},
            **{name: partial(self.cases, name) for name in self.case_groups},
            **{name: partial(self.chosen, name) for name in kernels},
            "runbook": self.runbook,
        }

    def runbook(self) -> None:
        """Its commands' modules, and those of the stream tests."""
        for name, flags in RUNBOOK.items():
            output = ["-emit=hxb", "-o", str(self.path / f"{name}.hxb"), f"-gpu-chip={self.chips}"]
            if (done := CliRunner().invoke(compiler.command, [*output, *flags])).exit_code:
                raise ValueError(done.output)
        case = {"y": framework.Case(two_products, [(40, 64), (64, 64)])}
        for name, rules in (("streams", "*=cuda"), ("two-gpus", "*=cuda:0,name:second=cuda:1")):
            self._write(name, partial(framework.build, case), placement=rules)

    def cases(self, name: str) -> dict[str, Any]:
        """NumPy's files know no bf16, so every array is stored as bytes."""
        device, cases, tolerance, options = self.case_groups[name]
        self._write(name, partial(framework.build, cases), placement=f"*={device}", **options)
        inputs = framework.inputs_of(cases)
        arrays = {f"input {key}": x for key, x in inputs.items()}
        arrays |= {f"result {key}": x for key, x in framework.expected_of(cases, inputs).items()}
        raw: dict[str, Any] = {k: np.frombuffer(x.tobytes(), np.uint8) for k, x in arrays.items()}
        # Devices that run the same cases share the file.
        file = hashlib.sha256(b"".join([repr(list(raw)).encode(), *raw.values()])).hexdigest()[:12]
        with replacing(self.path / f"{file}.npz") as stream:
            np.savez_compressed(stream, **raw)
        shapes = {key: array.shape for key, array in arrays.items()}
        entry = {"name": name, "device": device, "arrays": file}
        return entry | {"shapes": shapes, "tolerance": tolerance}

    def model(self, name: str) -> None:
        if isinstance(model := self.workloads[name], workloads.Decoder):
            self._write(name, partial(programs.decoder_program, model))
        else:
            self._write(name, partial(programs.model_program, model), precision=model.kind)

    def chosen(self, name: str) -> list[dict[str, Any]]:
        """Compiles the configuration that Hexir chooses, and lists it and then the others."""
        lists: dict[str, Sequence[Any]] = {}

        def note(configs: Sequence[Any]) -> Any:
            if not type(configs[0]).__module__.startswith("hexir.targets.cpu"):
                lists.setdefault(repr(configs), configs)
            return configs[0]

        self._kernel(name, name, note)
        if self.first_chip != self.chips:  # The others are for that one alone, as are their lists.
            lists.clear()
            self._kernel(name, None, note, gpu_chip=self.first_chip)
        # The last kernel adds up the copies, and it and its like are not what is timed.
        adding = type(list(lists.values())[-1][0])
        own = {key: configs for key, configs in lists.items() if type(configs[0]) is not adding}
        others = [(key, _label(x)) for key, configs in own.items() for x in configs[1:]]
        return [{"file": name, "config": " and ".join(_label(x[0]) for x in own.values())}] + [
            {"file": f"{name}.{number}", "config": config, "among": key}
            for number, (key, config) in enumerate(others, 1)
        ]

    def candidate(self, name: str, file: str, config: str, among: str) -> None:
        def choose(configs: Sequence[Any]) -> Any:
            return {_label(x): x for x in configs}[config] if repr(configs) == among else configs[0]

        self._kernel(name, file, choose, gpu_chip=self.first_chip)

    @property
    def first_chip(self) -> str:
        return self.chips.split(",")[0]

    def _kernel(self, name: str, file: str | None, choose: Choose, **options: Any) -> None:
        kernel = self.workloads[name]
        options["precision"] = "tf32" if kernel.kind == "tf32" else "f32"
        self._write(file, partial(programs.kernel_program, kernel), choose, **options)

    def _write(
        self,
        file: str | None,
        build: Callable[[], Program],
        choose: Choose = itemgetter(0),
        **options: Any,
    ) -> None:
        cpu = resolve_cpus(["portable"])[0].name
        parsed = Options.parse(
            **{"placement": "*=cuda", "gpu_chip": self.chips, "cpu": cpu, **options}
        )
        with ir_context():
            module = pipeline.compile_program(build(), replace(parsed, choose_config=choose))
        if file:
            (self.path / f"{file}.packed").write_bytes(folder.pack(module))
