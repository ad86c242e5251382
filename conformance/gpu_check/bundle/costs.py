"""Measures the card's memory and its link to the host, and writes the file that `-costs` reads."""

from __future__ import annotations

import ctypes as c
import json
from collections.abc import Mapping
from functools import partial

import hexir
from hexir.host.timing import hardware_of, transfer_figures
from hexir.measurements import HARDWARE, section_of

from conformance.gpu_check.bundle import data, driver, timing
from conformance.gpu_check.bundle.report import Cells, Report
from conformance.gpu_check.bundle.workloads import Kernel

MEMORY, LINK = "a copy within the card, read and written", "a copy to the card and back, each way"


def time_copies(report: Report, size: int, seconds: float) -> None:
    report.table("Memory")
    report.check(MEMORY, partial(_memory, size, seconds))
    report.check(LINK, partial(_link, size // 32))


def _memory(size: int, seconds: float) -> Cells:
    """The source repeats a random piece, which is quicker than drawing and uploading it all."""
    piece = hexir.DeviceArray.from_numpy(data.random("memory", size // 4 // 64), "cuda")
    arrays = [hexir.DeviceArray.empty([size], "u1", "cuda") for _ in range(2)]
    to, source = map(driver.address_of, arrays)
    copy = partial(driver.call, "cuMemcpyDtoDAsync_v2")
    with driver.first_device():
        for offset in range(0, size, size // 64):
            place = c.c_void_p((source.value or 0) + offset)
            copy(place, driver.address_of(piece), c.c_size_t(size // 64), None)
    work = timing.Call(partial(copy, to, source, c.c_size_t(size), None))
    return {"GB/s": 2 * size / timing.microseconds([work], seconds)[0] / 1e3}


def _link(size: int) -> Cells:
    figures = transfer_figures("cuda", size)
    return {"GB/s": figures["gb_per_s"], "us": figures["latency_us"]}


def write_costs(report: Report, kernels: Mapping[str, Kernel]) -> None:
    """Only what was measured. For the rest, and for the CPU, `-costs` keeps its defaults."""
    rows = {name: report.rows.get(name, {}) for name in (*kernels, MEMORY, LINK)}

    def gflops(kind: str) -> float | None:
        speeds = [rows[name].get("TFLOP/s", 0) for name, x in kernels.items() if x.kind == kind]
        return float(max(speeds, default=0) * 1e3) or None

    tiny = [rows[name].get("us") for name, kernel in kernels.items() if kernel.bytes <= 1024]
    sections = {
        "cuda": {
            "gflops": gflops("f32"),
            "f64_gflops": gflops("f64"),
            "gb_per_s": rows[MEMORY].get("GB/s"),
            "launch_us": next(iter(tiny), None),
        },
        "transfer": {"gb_per_s": rows[LINK].get("GB/s"), "latency_us": rows[LINK].get("us")},
    }
    card = next((hardware_of(x) for x in hexir.devices() if x.name == "cuda:0"), "")
    measured = {HARDWARE: {"cuda": card}} | {name: section_of(x) for name, x in sections.items()}
    (report.folder / "costs.json").write_text(json.dumps(measured, indent=2) + "\n")
