#!/usr/bin/env python3
"""Checks and times Hexir on this machine's GPU, and writes report.md, times.json and costs.json.

Needs a C compiler and NumPy. It compares with PyTorch, and so cuBLAS and cuDNN, if that is installed.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent


def build_runtime(version: str) -> None:
    source, binaries = HERE / "runtime", HERE / "bin"
    if (binaries / "hexir-run").exists():
        return
    binaries.mkdir(exist_ok=True)
    compiler = [os.environ.get("CC", "cc"), "-std=gnu11", "-O2", "-fPIC", "-pthread"]
    compiler += ["-D_GNU_SOURCE", f'-DHX_VERSION="{version}"', f"-I{source}", f"-I{source}/include"]

    def compiled(path: Path) -> Path:
        subprocess.run([*compiler, "-c", path, "-o", path.with_suffix(".o")], check=True)
        return path.with_suffix(".o")

    parts = ("base", "module", "hal", "device", "vm")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        tools = pool.map(compiled, source.glob("tools/*.c"))
        core = list(pool.map(compiled, (x for part in parts for x in (source / part).rglob("*.c"))))
    for name, more in (("libhexir.so", ["-shared"]), ("hexir-run", list(map(str, tools)))):
        subprocess.run([*compiler, *more, *core, "-ldl", "-o", binaries / name], check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=HERE, help="the folder for what it writes")
    parser.add_argument("--seconds", type=float, default=0.02, help="to time each candidate for")
    parser.add_argument("--minutes", type=float, default=7, help="after which the rest is skipped")
    parser.add_argument("--profile", action="store_true", help="time the models' kernels too")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    manifest = json.loads((HERE / "modules/manifest.json").read_text())
    os.environ["HEXIR_LIBRARY"] = str(HERE / "bin/libhexir.so")
    if not importlib.util.find_spec("ml_dtypes"):
        # Only the bits of a bf16 are handled here, so any two bytes will do.
        sys.modules["ml_dtypes"] = types.SimpleNamespace(bfloat16=np.dtype("V2"))  # type: ignore[assignment]
    with ThreadPoolExecutor() as pool:
        built = pool.submit(build_runtime, manifest["version"])  # While PyTorch is imported.
        from conformance.gpu_check.bundle.run import check_all
    if error := built.exception():
        sys.exit(f"the runtime does not build; set CC to a C11 compiler: {error}")
    return check_all(manifest, options)


if __name__ == "__main__":
    sys.exit(main())
