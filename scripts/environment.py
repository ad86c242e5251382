"""Prints the path of a Python that has Hexir's dependencies: environment.py [EXTRA...]

That is the Python running this script if it has them. Otherwise they are installed in the
checkout's `.venv`, along with those of the extras named.
"""

import os
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
ENVIRONMENT = CHECKOUT / ".venv"
MODULES = ["click", "highspy", "lit", "llvm", "ml_dtypes", "mlir.ir", "onnx", "rich"]
# Hexir itself is installed as just the checkout's path. The runtime comes from the build folder,
# and the default editable mode keeps a list of files, which would go stale as they move.
AS_A_PATH = {"SKBUILD_WHEEL_CMAKE": "false", "SKBUILD_EDITABLE_MODE": "inplace"}


def has_dependencies() -> bool:
    probe = [sys.executable, "-I", "-c", f"import {', '.join(MODULES)}"]
    return subprocess.run(probe, capture_output=True).returncode == 0


def run(command: list[str], complaint: str) -> None:
    """What the command says goes to standard error, since the caller captures standard output."""
    if subprocess.run(command, env={**os.environ, **AS_A_PATH}, stdout=sys.stderr).returncode:
        sys.exit(complaint)


def install(extras: list[str]) -> Path:
    python = ENVIRONMENT / "bin" / "python"
    if not (ENVIRONMENT / "bin" / "pip").exists():
        run(
            [sys.executable, "-m", "venv", str(ENVIRONMENT)], "could not make a virtual environment"
        )
    project = CHECKOUT / "pyproject.toml"
    stamps = [ENVIRONMENT / f"installed-{extra}" for extra in ["base", *extras]]
    if all(stamp.exists() and stamp.read_bytes() == project.read_bytes() for stamp in stamps):
        return python
    print(f"Installing dependencies in {ENVIRONMENT}", file=sys.stderr)
    requirement = f"{CHECKOUT}[{','.join(extras)}]" if extras else str(CHECKOUT)
    pip = [str(python), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    run([*pip, "lit", "-e", requirement], "pip could not install the dependencies")
    for stamp in stamps:
        stamp.write_bytes(project.read_bytes())
    return python


if __name__ == "__main__":
    extras = sys.argv[1:]
    print(sys.executable if not extras and has_dependencies() else install(extras))
