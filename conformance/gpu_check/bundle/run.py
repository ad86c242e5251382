"""Runs whatever the folder holds, in a child process. If a kernel ruins one, the next goes on."""

from __future__ import annotations

import multiprocessing
import platform
import warnings
from argparse import Namespace
from functools import partial
from typing import Any

import hexir

from conformance.gpu_check.bundle import costs, kernels, models, results, streams, workloads
from conformance.gpu_check.bundle.report import Report
from conformance.gpu_check.bundle.workloads import Decoder, Kernel, Model

# A whole model's figure is worth more time than one of many candidates'.
_MODEL_FACTOR = 5


def check_all(manifest: dict[str, Any], options: Namespace) -> int:
    """The exit status. This process leaves CUDA alone, or its children could not use it."""
    warnings.simplefilter("ignore", hexir.HexirWarning)  # The report quotes a module's notices.
    machine = f"{platform.platform()}, Python {platform.python_version()}"
    devices = results.hexir_run("--list-devices").stdout
    print(devices, end="", flush=True)
    (options.out / "kernels.md").unlink(missing_ok=True)
    report = Report(options.out, options.minutes * 60)
    while True:
        known = len(report.rows)
        child = multiprocessing.get_context("fork").Process(
            target=_check, args=(report, manifest, options)
        )
        child.start()
        child.join()
        report.reload()
        if child.exitcode == 0 or len(report.rows) == known:
            break
        print(f"A new process goes on after: {list(report.rows)[-1]}", flush=True)
    costs.write_costs(report, _built(manifest, Kernel))
    title = f"# Hexir {manifest['version']}, built for {manifest['chips']}"
    return report.close(f"{title}\n\n{machine}\n\n```\n{devices}```") or int(child.exitcode != 0)


def _built(manifest: dict[str, Any], kind: Any) -> dict[str, Any]:
    table = workloads.SMALL if manifest["small"] else workloads.FULL
    return {
        name: x for name, x in table.items() if name in manifest["parts"] and isinstance(x, kind)
    }


def _check(report: Report, manifest: dict[str, Any], options: Namespace) -> None:
    parts = manifest["parts"]
    report.table("Building")
    for name, failure in manifest["failures"].items():
        report.check(name, partial(_fail, failure))
    if "runbook" in parts:
        results.check_runbook(report)
        streams.check_streams(report)
    results.check_cases(report, [x for name, x in parts.items() if name.startswith("ops-")])

    costs.time_copies(report, 1 << (16 if manifest["small"] else 29), options.seconds)
    report.table("Models, beside PyTorch in a CUDA graph")
    for name, model in _built(manifest, Model).items():
        models.time_model(report, name, model, options.seconds * _MODEL_FACTOR)
    report.table("Decoders, by the wall clock")
    for name, decoder in _built(manifest, Decoder).items():
        models.time_decoder(report, name, decoder, report.rows[costs.MEMORY].get("GB/s"))
    report.table("Kernels, beside cuBLAS, cuDNN and PyTorch's own")
    for name, kernel in _built(manifest, Kernel).items():
        kernels.time_kernel(report, name, kernel, parts[name], options.seconds)

    report.table("Each kernel's time, in kernels.md")  # Last, since the profiler slows launches.
    for name, model in _built(manifest, Model | Decoder).items() if options.profile else ():
        report.check(f"{name}'s", partial(models.profile, name, model, options.out / "kernels.md"))


def _fail(reason: str) -> None:
    raise ValueError(f"it did not compile: {reason}")
