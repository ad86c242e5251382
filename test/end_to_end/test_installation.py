"""Hexir as pip installs it, used from outside the checkout. These tests need a package index."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).resolve().parents[2]
DEMO = "8.000000 17.000000\n12.000000 14.000000\n"
DOUBLING = """
import hexir, numpy
print(hexir.jit(lambda x: x + x)(numpy.arange(3)), "site-packages" in hexir.__file__)
"""


def run(*command, folder):
    ours = ("HEXIR_", "PYTHONPATH")
    clean = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    clean["HEXIR_CACHE_DIR"] = str(folder / "cache")
    done = subprocess.run(command, cwd=folder, env=clean, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, so that it tests both."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, CHECKOUT, folder=folder)
    (built,) = folder.glob("*.whl")
    return built


@pytest.mark.parametrize(
    "python", [sys.executable, "python3.10", "python3.14"], ids=["this", "oldest", "newest"]
)
def test_the_wheel_does_the_main_job(python, wheel, tmp_path):
    if not shutil.which(python) or subprocess.run([python, "-V"], capture_output=True).returncode:
        pytest.skip(f"there is no {python}")
    programs = tmp_path / "venv" / "bin"
    run(python, "-m", "venv", "venv", folder=tmp_path)
    run(programs / "pip", "install", "--no-compile", wheel, folder=tmp_path)
    run(programs / "hexir", "-emit=hxb", folder=tmp_path)
    assert run(programs / "hexir-run", "out.hxb", folder=tmp_path) == DEMO
    assert (programs / "hexir-run").read_bytes().startswith(b"\x7fELF")
    assert "<svg" in run(programs / "hexir", "-emit=report", folder=tmp_path)
    assert "partition" in run(programs / "hexir-opt", "-list-passes", folder=tmp_path)
    assert run(programs / "python", "-c", DOUBLING, folder=tmp_path) == "[0 2 4] True\n"
