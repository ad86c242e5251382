"""Prints the path of a Python that has Hexir's dependencies: environment.py [EXTRA...]

That is the Python running this script if it has them. Otherwise they are installed in the
checkout's `.venv`, along with those of the extras named.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
ENVIRONMENT = CHECKOUT / ".venv"
MODULES = ["click", "highspy", "lit", "llvm", "ml_dtypes", "mlir.ir", "onnx", "rich"]


def has_dependencies() -> bool:
    probe = [sys.executable, "-I", "-c", f"import {', '.join(MODULES)}"]
    return subprocess.run(probe, capture_output=True).returncode == 0


def install(extras: list[str]) -> Path:
    python = ENVIRONMENT / "bin" / "python"
    if not (ENVIRONMENT / "bin" / "pip").exists():
        venv.create(ENVIRONMENT, symlinks=True, with_pip=True)
    project = CHECKOUT / "pyproject.toml"
    stamps = [ENVIRONMENT / f"installed-{extra}" for extra in ["base", *extras]]
    if all(stamp.exists() and stamp.read_bytes() == project.read_bytes() for stamp in stamps):
        return python
    print(f"Installing dependencies in {ENVIRONMENT}", file=sys.stderr)
    requirement = f"{CHECKOUT}[{','.join(extras)}]" if extras else str(CHECKOUT)
    pip = [str(python), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    # The runtime is not built here: it comes from the build folder.
    without_cmake = {**os.environ, "SKBUILD_WHEEL_CMAKE": "false"}
    if subprocess.run([*pip, "lit", "-e", requirement], env=without_cmake, stdout=2).returncode:
        sys.exit("pip could not install the dependencies")
    for stamp in stamps:
        stamp.write_bytes(project.read_bytes())
    return python


if __name__ == "__main__":
    extras = sys.argv[1:]
    print(sys.executable if not extras and has_dependencies() else install(extras))
