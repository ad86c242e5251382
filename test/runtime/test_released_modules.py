"""Modules of format version 1 run on this runtime, and on a reader written from the manual."""

import hashlib
import platform

import format_reader
import numpy as np
import pytest
from released import CASES, FOLDER, case_of

from hexir import host, hxb
from hexir.errors import HexirError
from hexir.hxb.dtypes import DTYPES

from support import simulator

HASHES = {
    "control": "4b07534f3efb0029",
    "every_opcode": "8c67ab563f435e9b",
    "layer_cpu": "19ff3523ee9fa24d",
    "layer_cuda": "6b01d15b921e601f",
    "layer_vulkan": "9868e03a90848d98",
    "plans": "017472c45618a5fa",
    "textures": "dbf8199be7dbde7f",
    "types": "81516ef9b4e5643a",
}

every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def run_by_the_manual(case):
    file = format_reader.File(case.path.read_bytes())
    return [format_reader.Run(file, plan, case.inputs) for plan in file.PLAN]


def test_the_files_are_as_they_were_released():
    hashes = {p.stem: hashlib.sha256(p.read_bytes()).hexdigest()[:16] for p in FOLDER.glob("*.hxb")}
    assert hashes == HASHES
    assert {case.name for case in CASES} == set(HASHES)


@every_case
def test_on_the_cpu(case, capsys):
    case.check(host.load(case.path, device="cpu").run(case.inputs))
    assert capsys.readouterr().out == case.printed


@pytest.mark.skipif(platform.machine() != "x86_64", reason="aarch64 has one level")
@pytest.mark.parametrize("level", ["x86-64-v2", "x86-64-v3", "x86-64-v4"])
def test_at_each_level_of_x86_64(level, monkeypatch):
    if host.devices()[0].chip < level:
        pytest.skip(f"this processor is not {level}")
    monkeypatch.setenv("HEXIR_CPU", level)
    case = case_of("layer_cpu")
    case.check(host.load(case.path).run(case.inputs))


@pytest.mark.parametrize("case", [c for c in CASES if c.gpus], ids=lambda case: case.name)
def test_on_simulated_cuda_and_on_vulkan(case, need_devices, hexir_run, tmp_path):
    need_devices(case.gpus)
    arguments = *case.arguments(tmp_path), f"--device={case.gpus[-1]}"
    done = hexir_run(*arguments, env=simulator.environment())
    assert done.stdout == case.printed and "on the CPU" not in done.stderr
    case.check_folder(tmp_path)


def test_with_only_the_first_of_two_gpus(need_devices, hexir_run, tmp_path):
    case = case_of("textures")
    need_devices(case.gpus)
    arguments = *case.arguments(tmp_path), "--device=vulkan"
    done = hexir_run(*arguments, env=simulator.environment(devices=0))
    assert "cuda cannot be used" in done.stderr
    case.check_folder(tmp_path)


@pytest.mark.parametrize(
    ("memory", "plan", "launches"),
    [("36MiB", "cuda=64MiB", 2), ("35MiB", "cuda=16MiB", 1), ("7MiB", "cpu", 0)],
)
def test_each_plan(cuda_sim, hexir_run, tmp_path, memory, plan, launches):
    case, report = case_of("plans"), tmp_path / "report.json"
    environment = simulator.environment(memory=memory, report=report)
    assert f"using the plan {plan}," in hexir_run(*case.arguments(tmp_path), env=environment).stderr
    assert simulator.read_report(report)["launches"] == launches
    case.check_folder(tmp_path)


def test_a_bad_index_sets_the_fault_flag():
    case = case_of("layer_cpu")
    with pytest.raises(HexirError, match="an index is out of range in Gather_4"):
        host.load(case.path).run({**case.inputs, "rows": np.full(37, 4)})


@every_case
def test_the_manual_is_enough_to_read_and_run_a_module(case):
    for run in run_by_the_manual(case):
        case.check({name: run.results[name] for name in case.expected})
        assert run.printed == case.printed


def test_the_files_cover_every_section_opcode_type_and_kind_of_image():
    """What is to be covered is taken from the writer and the manual."""
    contents = [path.read_bytes() for path in FOLDER.glob("*.hxb")]
    filled = {tag for data in contents for tag, it in format_reader.sections(data).items() if it}
    written = format_reader.sections(hxb.to_bytes(hxb.Module([hxb.Function([])])))
    assert filled == set(written) == set(format_reader.RECORDS[1])

    runs = [run for case in CASES for run in run_by_the_manual(case)]
    executed = {name for run in runs for name in run.executed}
    assert executed == {opcode.name for opcode in hxb.Opcode if opcode.version == 1}

    files = list(map(format_reader.File, contents))
    assert {port.type for file in files for port in file.RSLT} == set(range(len(DTYPES)))
    images = [image for file in files for image in file.IMAG]
    assert {image.format for image in images} == set(hxb.ImageFormat)
    levels = {"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"}
    assert {image.target for image in images if image.format == hxb.ImageFormat.ELF} == levels
