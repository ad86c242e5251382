"""The cost model: how long an op takes on each device, and a copy between two."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from hexir.errors import HexirError
from hexir.hardware import kind_of
from hexir.measurements import (
    GREATEST_FIGURE,
    HARDWARE,
    LEAST_FIGURE,
    SCHEDULES,
    CostsFile,
    as_object,
    schedules_in,
)
from hexir.options import device_name
from hexir.spelling import suggest

Arithmetic = Literal["f32", "f64", "int8", "quantized"]


@dataclass(frozen=True)
class Work:
    """What an op does, whatever the device."""

    flops: int = 0
    bytes: int = 0
    launches: int = 0
    arithmetic: Arithmetic = "f32"
    winograd_flops: int | None = None
    """What takes the place of `flops` on a device that gains by Winograd's algorithm."""


@dataclass(frozen=True)
class DeviceFigures:
    gflops: float
    f64_gflops: float
    gb_per_s: float
    launch_us: float
    quantized_gflops: float | None = None
    """Of products that round their rows to bytes, for weights in blocks."""
    int8_gflops: float | None = None

    def rate(self, arithmetic: Arithmetic) -> float:
        """`gflops` stands in for what is not known."""
        return getattr(self, f"{arithmetic}_gflops", None) or self.gflops


@dataclass(frozen=True)
class TransferFigures:
    gb_per_s: float = 12
    latency_us: float = 10


# Round guesses at a few server cores, a mid-range card and PCIe 3.0 x16. None was measured.
_DEFAULT_FIGURES = {
    "cpu": DeviceFigures(gflops=200, f64_gflops=100, gb_per_s=30, launch_us=1),
    "cuda": DeviceFigures(gflops=10_000, f64_gflops=300, gb_per_s=400, launch_us=5),
    "vulkan": DeviceFigures(gflops=5_000, f64_gflops=150, gb_per_s=300, launch_us=10),
}


@dataclass(frozen=True)
class CostModel:
    """All times are in microseconds."""

    devices: Mapping[str, DeviceFigures] = field(default_factory=lambda: _DEFAULT_FIGURES)
    link: TransferFigures = TransferFigures()

    def figures(self, device: str) -> DeviceFigures:
        return self.devices.get(device) or self.devices[device.partition(":")[0]]

    def compute(self, work: Work, device: str) -> float:
        figures = self.figures(device)
        flops = (kind_of(device).gains_by_winograd and work.winograd_flops) or work.flops
        arithmetic = flops / figures.rate(work.arithmetic)
        traffic = work.bytes / figures.gb_per_s
        return work.launches * figures.launch_us + max(arithmetic, traffic) / 1e3

    def transfer(self, size: int) -> float:
        return self.link.latency_us + size / self.link.gb_per_s / 1e3


def load_costs(file: CostsFile | None) -> CostModel:
    """The default figures, with those of a JSON file in their place."""
    model = CostModel()
    if file is None:
        return model
    with file.reading() as sections:
        schedules_in(sections)  # A fault there is found now, and not at the first kernel.
        as_object(sections.pop(HARDWARE, {}), f"'{HARDWARE}'")
        sections.pop(SCHEDULES, None)
        for key in sorted(sections, key=lambda key: ":" in key):  # "cuda:1" starts from "cuda".
            if key == "transfer":
                changes = _figures(sections[key], key, model.link)
                model = CostModel(model.devices, dataclasses.replace(model.link, **changes))
            else:
                old = model.figures(device := device_name(key))
                new = dataclasses.replace(old, **_figures(sections[key], key, old))
                model = CostModel({**model.devices, device: new}, model.link)
    return model


def format_time(microseconds: float) -> str:
    if microseconds < 1000:
        return f"{microseconds:.{1 if microseconds < 100 else 0}f} us"
    return f"{microseconds / 1e3:.1f} ms"


def _figures(section: object, name: str, old: DeviceFigures | TransferFigures) -> dict[str, float]:
    figures = {}
    for key, value in as_object(section, f"'{name}'").items():
        if key not in vars(old):
            raise HexirError(f"'{name}' has no figure '{key}'{suggest(key, vars(old))}")
        least = 0 if key.endswith("_us") else LEAST_FIGURE
        if type(value) not in (int, float) or not least <= value <= GREATEST_FIGURE:
            raise HexirError(f"{name}.{key} must be a number from {least} to 1e9, not {value!r}")
        figures[key] = float(value)
    return figures
