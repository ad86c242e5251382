"""Runs the commands of docs/runbook.md, and checks the output that the page shows."""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hexir.options import Options
from hexir.targets.cuda import ptxas

from support.paths import CHECKOUT

PAGE = (CHECKOUT / "docs" / "runbook.md").read_text()


def sessions(step):
    """Each command of a step, with its output."""
    (section,) = re.findall(rf"^## {step}\. .*?(?=^## )", PAGE, re.MULTILINE | re.DOTALL)
    found = re.findall(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", section, re.MULTILINE)
    assert found
    return found


def check(command, expected, folder, env=None):
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=folder,
        env=env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert doctest.OutputChecker().check_output(expected, done.stdout, doctest.ELLIPSIS), (
        done.stdout
    )
    return done


@pytest.fixture
def folder(build_dir, tmp_path):
    """Stands in for build/, which stays clean."""
    if not (build_dir / "hexir").exists():
        pytest.skip("only the runtime is built")
    for program in ("hexir", "hexir-run"):
        (tmp_path / program).symlink_to(build_dir / program)
    return tmp_path


@pytest.mark.parametrize("step", [1, 2, 3])
def test_steps_that_need_no_gpu(step, folder):
    for command, expected in sessions(step):
        check(command, expected, folder)


def test_a_launcher_ignores_the_modules_in_the_current_folder(folder):
    (folder / "click.py").write_text("raise SystemExit(3)")
    check("./hexir --version", "hexir ...", folder)


def test_step_1_reports_a_missing_gpu_unless_the_cpu_is_asked_for(folder, cuda_sim):
    baseline, as_placed = (
        check(*session, folder, cuda_sim.environment(devices=0)) for session in sessions(1)
    )
    assert baseline.stderr == ""
    assert "run on the CPU" in as_placed.stderr
    assert len(as_placed.stderr.splitlines()) == 1


# A matrix is 32 bytes. The two constants go to the GPU if the matmul is there.
@pytest.mark.parametrize(
    ("step", "index", "kernels", "uploaded"),
    [(4, 0, ["linear"], 64), (5, 0, ["linear"], 64), (5, 1, ["relu"], 32)],
)
def test_steps_on_the_simulated_gpu(step, index, kernels, uploaded, folder, cuda_sim):
    report = folder / "counters.json"
    done = check(*sessions(step)[index], folder, cuda_sim.environment(report=report))
    assert "run on the CPU" not in done.stderr
    counters = cuda_sim.read_report(report)
    assert [name.rpartition("_")[0] for name in counters["kernels"]] == kernels
    assert counters["launches"] == 1
    assert (counters["htod_bytes"], counters["dtoh_bytes"], counters["dtoh_copies"]) == (
        uploaded,
        32,
        1,
    )
    assert (counters["violations"], counters["leaks"]) == ([], {})


@pytest.mark.usefixtures("folder")
def test_step_6(build_dir):
    ((command, expected),) = sessions(6)
    if not (build_dir / "Makefile").exists():
        command = command.replace("make ", "cmake --build . --target ")
    done = check(command, expected, build_dir)
    assert ("Unsupported" in done.stdout) == (shutil.which("nvcc") is None)


def test_each_chip_is_offered_its_cubin_before_the_ptx(hexir_cli, hexir_run, cuda_sim, tmp_path):
    if ptxas.find() is None:
        pytest.skip("no ptxas")
    chips = re.search(r"`-gpu-chip=(.*?)`", (CHECKOUT / "docs" / "deploying.md").read_text())[1]
    module, report = tmp_path / "fleet.hxb", tmp_path / "counters.json"
    two_kernels = """func.func @main(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
      %y = hexir.linear %x, %x : tensor<4x4xf32>
      %z = hexir.softmax %y : tensor<4x4xf32>
      return %z : tensor<4x4xf32>
    }"""
    flags = ["-emit=hxb", "-cpu=native", "-placement=*=cuda", f"-gpu-chip={chips}"]
    hexir_cli("-", *flags, "-o", module, input=two_kernels)
    listing = hexir_run(module, "--inspect").stdout
    for chip in chips.split(","):
        assert re.search(rf"CUBIN for {chip}\b.*: 2 kernels", listing)
        hexir_run(module, "--selftest", env=cuda_sim.environment(chip=chip, report=report))
        offered = cuda_sim.read_report(report)["images"]
        assert (offered[0]["kind"], offered[0]["chip"]) == ("cubin", chip)
        assert [image["kind"] for image in offered].index("ptx") == len(offered) - 1


def test_the_tables_hold_valid_flags():
    words = [word for flags in re.findall(r"\| `(-.*?)`", PAGE) for word in shlex.split(flags)]
    pairs = [word[1:].replace("gpu-chip", "gpu_chip").partition("=")[::2] for word in words]
    checked = [
        Options.parse(**{key: value})
        for key, value in pairs
        if key not in ("emit", "-inspect", "-device")
    ]
    assert len(checked) >= 12


@pytest.mark.slow
def test_the_set_up_command_in_a_path_with_a_space(tmp_path):
    if shutil.which("make") is None:
        pytest.skip("no make")
    clone = tmp_path / "a clone"
    shutil.copytree(
        CHECKOUT, clone, ignore=shutil.ignore_patterns(".*", "build", "build-*", "__pycache__")
    )
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    clean = {"PATH": path, "HOME": str(tmp_path)}
    check(re.search(r"```sh\n(.*)\n```", PAGE)[1], "...", clone, clean)
    for step in (1, 6):
        check(*sessions(step)[0], clone / "build", clean)
