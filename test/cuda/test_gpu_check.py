"""The folder that `make gpu-check` builds, at small sizes, on the simulator."""

import json
import subprocess
import sys

import pytest

from hexir.measurements import CostsFile
from hexir.passes.placement.costs import CostModel, load_costs

from conformance.gpu_check.bundle.models import kernel_table
from conformance.gpu_check.bundle.workloads import SMALL
from support.paths import CHECKOUT

# As on a machine that has only NumPy.
ABSENT = ["mlir", "onnx", "click", "rich", "ml_dtypes", "typing_extensions", "torch"]
RUN = """
import runpy, sys
sys.modules.update(dict.fromkeys({absent}))
sys.argv = ["check.py", "--seconds={seconds}"]
runpy.run_path("check.py", run_name="__main__")
"""

pytestmark = pytest.mark.slow


def build(folder, *options):
    command = [sys.executable, "-m", "conformance.gpu_check.build", folder, "--small", *options]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    built = tmp_path_factory.mktemp("bundle") / "gpu-check"
    done = build(built, "--chips=sm_86", "--candidates=2")
    assert done.returncode == 0, done.stderr
    return built


def check(folder, env, absent=ABSENT, seconds=0):
    """The exit status, and the rows by their names."""
    bare = {name: x for name, x in env.items() if name not in ("PYTHONPATH", "HEXIR_LIBRARY")}
    command = [sys.executable, "-c", RUN.format(absent=absent, seconds=seconds)]
    done = subprocess.run(command, cwd=folder, env=bare, check=False)
    return done.returncode, json.loads((folder / "times.json").read_text())


def outcomes(rows, start):
    return {row["outcome"] for name, row in rows.items() if name.startswith(start)}


def test_everything_passes(folder, cuda_sim):
    status, rows = check(folder, cuda_sim.environment(devices=2), seconds=0.005)
    assert status == 0
    for name in ("ops-cuda-types", "ops-cuda-textures", "a module on two GPUs", *SMALL):
        assert outcomes(rows, name) == {"passed"}, name
    assert rows["product-f32-32"]["timed"] == "2 of 2"
    assert "| product-f32-32 | passed |" in (folder / "report.md").read_text()

    measured, guessed = load_costs(CostsFile(folder / "costs.json")), CostModel()
    assert measured.figures("cuda").launch_us == round(rows["softmax-f32-1x32"]["us"], 3)
    assert measured.figures("cuda").gflops != guessed.figures("cuda").gflops
    assert measured.link != guessed.link


def test_pytorch_gives_the_same_results(folder, cuda_sim):
    """With no GPU it is the reference, and the peers are checked but not timed."""
    pytest.importorskip("torch")
    status, rows = check(folder, cuda_sim.environment(), absent=["mlir"])
    assert status == 0
    assert "PyTorch failed" not in json.dumps(rows)


def test_a_wrong_kernel_is_reported(folder, cuda_sim):
    status, rows = check(folder, cuda_sim.environment(corrupt="linear_0"))
    assert status == 1
    for name in ("hexir-run demo.hxb --device=cuda", "Stream.LEGACY", "product-", "matvec-"):
        assert outcomes(rows, name) == {"FAILED"}, name
    assert outcomes(rows, "a module on two GPUs") == {"skipped"}


def test_a_kernel_that_ruins_cuda_costs_only_its_rows(folder, cuda_sim):
    status, rows = check(folder, cuda_sim.environment(fault="conv_0"))
    assert status == 1
    faulted = [row for name, row in rows.items() if name.startswith("conv-")]
    assert ["a kernel faulted" in row["notes"] for row in faulted] == [True] * 3
    assert outcomes(rows, "attention-") == outcomes(rows, "softmax-") == {"passed"}


def test_parts_are_chosen_by_patterns(tmp_path):
    assert (
        build(tmp_path / "some", "--chips=sm_86", "--only=soft*", "--candidates=1").returncode == 0
    )
    assert [path.stem for path in tmp_path.glob("some/modules/*.packed")] == ["softmax-f32-1x32"]
    assert "matches none of:" in build(tmp_path / "none", "--only=hard*").stderr


def test_a_trace_is_added_up_by_kernel():
    def call(name, time, category="kernel"):
        return {"cat": category, "name": name, "dur": time, "args": {"grid": [2, 1, 1]}}

    run = [call("add", 1), call("linear", 4), call("add", 2), call("launch", 9, "cuda_driver")]
    title, _, _, _, first, second = kernel_table("model", run * 5).splitlines()
    assert title == "## model: 7 us"
    assert first.startswith("| linear [2, 1, 1] | 4 | 1 | 4 |")
    assert second.startswith("| add [2, 1, 1] | 3 | 2 | 1.5 |")
