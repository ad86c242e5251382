"""The folder that `make gpu-check` builds, at small sizes, on the simulator."""

import subprocess
import sys

import pytest

from support.paths import CHECKOUT

# As on a machine that has only NumPy.
RUN_BARE = """
import runpy, sys
sys.modules.update(dict.fromkeys(["mlir", "onnx", "click", "rich", "ml_dtypes", "typing_extensions", "torch"]))
sys.argv = ["check.py", "--seconds=0"]
runpy.run_path("check.py", run_name="__main__")
"""

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    built = tmp_path_factory.mktemp("bundle") / "gpu-check"
    command = [sys.executable, "-m", "conformance.gpu_check.build", built]
    subprocess.run(
        [*command, "--small", "--chips=sm_86", "--candidates=2"], cwd=CHECKOUT, check=True
    )
    return built


def check(folder, env):
    bare = {
        name: value for name, value in env.items() if name not in ("PYTHONPATH", "HEXIR_LIBRARY")
    }
    done = subprocess.run([sys.executable, "-c", RUN_BARE], cwd=folder, env=bare, check=False)
    return done.returncode, (folder / "report.md").read_text()


def test_everything_passes(folder, cuda_sim):
    status, report = check(folder, cuda_sim.environment(devices=2))
    assert status == 0
    assert "FAILED" not in report
    for row in (
        "ops-cuda-types",
        "ops-cuda-textures",
        "a module on two GPUs",
        "product-f32-32",
    ):
        assert f"| {row} | passed |" in report


def test_a_wrong_kernel_is_reported(folder, cuda_sim):
    status, report = check(folder, cuda_sim.environment(corrupt="linear_0"))
    assert status == 1
    for row in ("hexir-run demo.hxb --device=cuda", "Stream.LEGACY", "product-f32-32"):
        assert f"| {row} | FAILED |" in report
    assert "| a module on two GPUs | skipped |" in report
