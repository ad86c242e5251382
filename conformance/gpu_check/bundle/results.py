"""Whether the runbook's commands and the op tests give the right results."""

from __future__ import annotations

import os
import subprocess
from functools import partial
from typing import Any

import numpy as np

import hexir
from hexir.hxb.dtypes import BFLOAT16

from conformance.gpu_check.bundle.data import Array, widened
from conformance.gpu_check.bundle.folder import MODULES, ROOT, load
from conformance.gpu_check.bundle.report import Cells, Report, Skipped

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


def hexir_run(*arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    command, env = [str(ROOT / "bin/hexir-run"), *arguments], {**os.environ, **variables}
    return subprocess.run(command, capture_output=True, text=True, cwd=MODULES, env=env)


def run_demo(name: str, flag: str, **variables: str) -> Cells:
    done = hexir_run(f"{name}.hxb", flag, **variables)
    if (done.returncode, done.stdout) != (0, DEMO_OUTPUT):
        raise ValueError(done.stdout + done.stderr)
    return {"notes": done.stderr}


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


def check_runbook(report: Report) -> None:
    report.table("The runbook's commands")
    for name, flag in RUNBOOK:
        report.check(f"hexir-run {name}.hxb {flag}", partial(run_demo, name, flag))


def check_cases(report: Report, entries: list[dict[str, Any]]) -> None:
    report.table("Ops and schedules against NumPy")
    for entry in entries:
        report.check(entry["name"], partial(_run_cases, **entry))


def _run_cases(
    name: str, device: str, arrays: str, shapes: dict[str, list[int]], tolerance: float | None
) -> Cells:
    if not any(found.name.startswith(f"{device}:") for found in hexir.devices()):
        raise Skipped(f"there is no {device} device")
    module, stored = load(name, device), np.load(MODULES / f"{arrays}.npz")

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
    return {"cases": len(found), "notes": "; ".join(module.notices)}
