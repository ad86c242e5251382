"""Whether the runbook's commands and the op tests give the right results."""

from __future__ import annotations

import gzip
import os
import platform
import subprocess
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from layers import Array
from report import Report, Skipped

import hexir
from hexir.hxb.dtypes import BFLOAT16

HERE = Path(__file__).resolve().parent
DEMO_OUTPUT = "8.000000 17.000000\n12.000000 14.000000\n"
RUNBOOK = [
    ("demo", "--device=cpu"),
    ("demo", "--device=auto"),
    ("demo", "--device=cuda"),
    ("all-gpu", "--device=cuda"),
    ("mixed", "--device=cuda"),
]
# Of a result's largest element.
TOLERANCES = {np.dtype("f8"): 1e-12, np.dtype("f4"): 2e-5, np.dtype("f2"): 2e-3, BFLOAT16: 2e-2}


def load(name: str, device: str = "cuda") -> hexir.Module:
    packed = (HERE / "modules" / f"{name}.hxb.gz").read_bytes()
    return hexir.load(gzip.decompress(packed), device=device)


def hexir_run(*arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    command, env = [str(HERE / "bin/hexir-run"), *arguments], {**os.environ, **variables}
    return subprocess.run(command, capture_output=True, text=True, cwd=HERE / "modules", env=env)


def run_demo(name: str, flag: str, **variables: str) -> tuple[str]:
    done = hexir_run(f"{name}.hxb", flag, **variables)
    if (done.returncode, done.stdout) != (0, DEMO_OUTPUT):
        raise ValueError(done.stdout + done.stderr)
    return (done.stderr,)


def widened(array: Array) -> Array:
    if array.dtype == BFLOAT16:
        array = (array.view(np.uint16).astype(np.uint32) << np.uint32(16)).view(np.float32)
    return array.astype(np.float64)


def error_of(found: Array, expected: Array) -> float:
    """The largest difference, against the largest element. NaN and infinities must match."""
    a, b = widened(found), widened(expected)
    finite = np.isfinite(b)
    if a.shape != b.shape or not np.array_equal(a[~finite], b[~finite], equal_nan=True):
        return np.inf
    difference = np.nan_to_num(np.abs(a[finite] - b[finite]), nan=np.inf).max(initial=0)
    return float(difference / max(np.abs(b[finite]).max(initial=0), 1e-30))


def require_close(found: Array, expected: Array, tolerance: float) -> float:
    error = error_of(found, expected)
    if error > tolerance:
        raise ValueError(f"the error is {error:.1e}, over {tolerance:.0e}")
    return error


def describe_machine(report: Report) -> None:
    report.write(f"\n{platform.platform()}, Python {platform.python_version()}\n")
    report.write(f"```\n{hexir_run('--list-devices').stdout}```")


def check_runbook(report: Report) -> None:
    report.table("The runbook's commands", "standard error")
    for name, flag in RUNBOOK:
        report.check(f"hexir-run {name}.hxb {flag}", partial(run_demo, name, flag))


def check_cases(report: Report, entries: list[dict[str, Any]]) -> None:
    report.table("Ops and schedules against NumPy", "cases", "notices")
    for entry in entries:
        report.check(entry["name"], partial(_run_cases, **entry))


def _run_cases(
    name: str, device: str, shapes: dict[str, list[int]], tolerance: float | None
) -> tuple[str, ...]:
    if not any(found.name.startswith(f"{device}:") for found in hexir.devices()):
        raise Skipped(f"there is no {device} device")
    module, stored = load(name, device), np.load(HERE / "modules" / f"{name}.npz")

    def read(role: str, port: Any) -> Array:
        key = f"{role} {port.name}"
        return np.frombuffer(stored[key], port.dtype).reshape(shapes[key])

    def agrees(port: Any) -> bool:
        expected = read("result", port)
        if port.dtype not in TOLERANCES:
            return np.array_equal(found[port.name], expected)
        return error_of(found[port.name], expected) <= (tolerance or TOLERANCES[port.dtype])

    found = module.run({port.name: read("input", port) for port in module.inputs})
    if wrong := [port.name for port in module.results if not agrees(port)]:
        raise ValueError(f"wrong results: {', '.join(wrong)}")
    return str(len(found)), "; ".join(module.notices)
