#!/usr/bin/env python3
"""Checks and times Hexir on this machine's GPU, and writes report.md.

Needs a C compiler and NumPy. It compares with cuBLAS and PyTorch where they are installed.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import types
import warnings
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent


def build_runtime(version: str) -> None:
    source, binaries = HERE / "runtime", HERE / "bin"
    binaries.mkdir(exist_ok=True)
    core = [
        path
        for part in ("base", "module", "hal", "device", "vm")
        for path in (source / part).rglob("*.c")
    ]
    compiler = [os.environ.get("CC", "cc"), "-std=gnu11", "-O2", "-fPIC", "-pthread"]
    compiler += ["-D_GNU_SOURCE", f'-DHX_VERSION="{version}"', f"-I{source}", f"-I{source}/include"]
    for name, more in (("libhexir.so", ["-shared"]), ("hexir-run", source.glob("tools/*.c"))):
        subprocess.run([*compiler, *more, *core, "-ldl", "-o", binaries / name], check=True)
    os.environ["HEXIR_LIBRARY"] = str(binaries / "libhexir.so")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.5, help="to spend on each timing")
    parser.add_argument("--report", type=Path, default=HERE / "report.md")
    options = parser.parse_args()
    manifest = json.loads((HERE / "modules/manifest.json").read_text())
    try:
        build_runtime(manifest["version"])
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"the runtime does not build; set CC to a C11 compiler: {error}")
    if not importlib.util.find_spec("ml_dtypes"):
        # Only the bits of a bf16 are handled here, so any two bytes will do.
        sys.modules["ml_dtypes"] = types.SimpleNamespace(bfloat16=np.dtype("V2"))  # type: ignore[assignment]

    import results
    import streams
    import timing
    from report import Report

    import hexir

    warnings.simplefilter("ignore", hexir.HexirWarning)  # The report quotes a module's notices.
    report = Report(options.report, f"Hexir {manifest['version']}, built for {manifest['chips']}")
    results.describe_machine(report)
    results.check_runbook(report)
    results.check_cases(report, manifest["cases"])
    streams.check_streams(report)
    timing.time_products(report, manifest["products"], options.seconds)
    timing.time_layers(report, manifest["layers"], options.seconds)
    return report.close()


if __name__ == "__main__":
    sys.exit(main())
