"""`-emit=costs`, and compiling with what it records. Where the clock would decide, times are made up."""

import json
import os

import numpy as np
import pytest

import hexir
from hexir import pipeline
from hexir.frontend import onnx as onnx_import
from hexir.measurements import CostsFile
from hexir.options import Options
from hexir.passes.placement.costs import CostModel, DeviceFigures, load_costs
from hexir.passes.placement.op_work import work_of
from hexir.targets.cpu.gemm import GemmConfig
from hexir.tuning import figures, race, trial

from support.onnx_models import parse, random_array

PRODUCT = """
func.func @main(%x: tensor<ROWSx48xf32>, %w: tensor<48x32xf32>) -> tensor<ROWSx32xf32> {
  %y = hexir.linear %x, %w : (tensor<ROWSx48xf32>, tensor<48x32xf32>) -> tensor<ROWSx32xf32>
  return %y : tensor<ROWSx32xf32>
}"""
FIXED, DYNAMIC = (PRODUCT.replace("ROWS", rows) for rows in ("24", "?"))


@pytest.fixture
def tune(hexir_main, tmp_path, monkeypatch):
    """Gives the schedules and the warnings. `share(build, rows)` is a kernel's time."""
    (tmp_path / "figures.json").write_text('{"cpu": {"gflops": 50}}')
    monkeypatch.setattr(trial, "_CANDIDATES", 2)
    monkeypatch.setattr(race, "_MOST_ROUNDS", 2)
    real = race.kernel_microseconds

    def run(model, *flags, share=lambda build, rows: 0.5 if build else 1, whole=(1, 1)):
        def made_up(module, entry, inputs, count):
            ran = real(module, entry, inputs, count) > 0
            return ran * share(int(entry), len(inputs["arg0"]))

        monkeypatch.setattr(race, "kernel_microseconds", made_up)
        monkeypatch.setattr(race.Race, "whole_runs", lambda *_: np.array([whole]))
        (tmp_path / "model.mlir").write_text(model)
        flags = ["model.mlir", "-emit=costs", "-costs=figures.json", "-o", "costs.json", *flags]
        warnings = hexir_main(*flags).stderr
        return json.loads((tmp_path / "costs.json").read_text())["schedules"], warnings

    return run


def compiled(hexir_main, tmp_path, *flags):
    done = hexir_main("model.mlir", "-cpu=native", "-o", "model.hxb", *flags)
    return (tmp_path / "model.hxb").read_bytes(), done.stderr


def assert_multiplies(module, rows, device):
    x, w = (np.random.default_rng(0).standard_normal(s, np.float32) for s in ((rows, 48), (48, 32)))
    (y,) = hexir.load(module, device=device).run({"arg0": x, "arg1": w}).values()
    np.testing.assert_allclose(y, x @ w, atol=1e-4)


@pytest.mark.parametrize(
    "device", ["cpu", "cuda", pytest.param("vulkan", marks=pytest.mark.slow)], indirect=True
)
def test_a_winner_is_recorded_and_used(device, tune, hexir_main, tmp_path):
    placement = f"-placement=*={device}"
    schedules, _ = tune(FIXED, placement)
    (records,) = schedules.values()
    assert [(x["kernel"], x["speedup"]) for x in records.values()] == [("linear_0", 2)]
    tuned, warnings = compiled(hexir_main, tmp_path, placement, "-costs=costs.json")
    assert not warnings and tuned != compiled(hexir_main, tmp_path, placement)[0]
    assert_multiplies(tuned, 24, device)


@pytest.mark.slow
def test_another_process_gets_the_same_bytes(tune, hexir_main, hexir_cli, tmp_path):
    tune(DYNAMIC, "-dim=arg0:0=1..16")
    flags = ["-dim=arg0:0=1..16", "-costs=costs.json"]
    done = hexir_cli("model.mlir", "-cpu=native", "-o", "other.hxb", *flags)
    tuned, warnings = compiled(hexir_main, tmp_path, *flags)
    assert tuned == (tmp_path / "other.hxb").read_bytes() and not warnings + done.stderr


@pytest.mark.parametrize(
    "times",
    [
        {"share": lambda build, rows: 0.99 if build else 1},
        {"share": lambda build, rows: (0.5 if rows > 1 else 1.2) if build else 1},
        {"whole": (1, 1.1)},
    ],
    ids=["barely faster", "slower for one row", "a slower whole run"],
)
def test_only_a_clear_gain_is_recorded(times, tune):
    assert tune(DYNAMIC, "-dim=arg0:0=1..16", **times) == ({}, "")


def test_a_given_input_decides_the_sizes(tune, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((7, 48), np.float32))
    share = lambda build, rows: (0.5 if rows == 7 else 2) if build else 1  # noqa: E731
    assert tune(DYNAMIC, "-input=arg0=x.npy", share=share)[0]


def test_a_wrong_candidate_is_rejected(tune, monkeypatch):
    emit, configs = GemmConfig.emit, []

    def skipping_the_work(config, frame):
        configs.append(config)
        return emit(config, frame) if config == configs[0] else None

    monkeypatch.setattr(GemmConfig, "emit", skipping_the_work)
    schedules, warnings = tune(FIXED)
    assert not schedules and "schedule of linear_0 differs from NumPy" in warnings


def test_a_candidate_that_does_not_compile_is_left_out(tune, monkeypatch):
    emit, configs = GemmConfig.emit, []

    def failing(config, frame):
        configs.append(config)
        if config != configs[0]:
            raise hexir.HexirError("no registers")
        emit(config, frame)

    monkeypatch.setattr(GemmConfig, "emit", failing)
    schedules, warnings = tune(FIXED)
    assert not schedules and "left out, since it fails: no registers" in warnings


@pytest.mark.slow
def test_each_variant_has_its_own_winner(cuda_sim, tune, hexir_main, tmp_path):
    flags = ["-placement=*=cuda", "-dim=arg0:0=1..16"]
    schedules, _ = tune(DYNAMIC, *flags, share=lambda build, rows: 0.5 if build and rows > 4 else 1)
    assert len(schedules["sm_86"]) == 1
    tuned, warnings = compiled(hexir_main, tmp_path, *flags, "-costs=costs.json")
    assert not warnings and tuned != compiled(hexir_main, tmp_path, *flags)[0]
    for rows in (1, 13):
        assert_multiplies(tuned, rows, "cuda")


def test_records_that_do_not_apply_change_nothing(tune, hexir_main, tmp_path):
    ((target, records),) = tune(FIXED)[0].items()
    plain, _ = compiled(hexir_main, tmp_path)
    stale = {digest: {"config": "GemmConfig(of another release)"} for digest in records}
    foreign = {digest[::-1]: record for digest, record in records.items()}
    for schedules in ({target: stale}, {target: foreign}, {"sm_75": records}):
        (tmp_path / "old.json").write_text(json.dumps({"schedules": schedules}))
        module, warnings = compiled(hexir_main, tmp_path, "-costs=old.json")
        assert module == plain
        assert f"the schedules for {next(iter(schedules))} in old.json have no effect" in warnings


def test_a_file_takes_several_models(tune, tmp_path):
    tune(FIXED)
    (tmp_path / "costs.json").rename(tmp_path / "figures.json")
    (records,) = tune(PRODUCT.replace("ROWS", "12"))[0].values()
    assert (
        len(records) == 2
        and load_costs(CostsFile(tmp_path / "costs.json")).figures("cpu").gflops == 50
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"schedules": []}, "'schedules' must hold a JSON object"),
        ({"schedules": {"sm_86": {"ab": {}}}}, "'schedules.sm_86.ab' must have a 'config'"),
        ({"hardware": "mine"}, "'hardware' must hold a JSON object"),
        ({"hardware": {"cpu": "an abacus"}}, "its cpu is 'an abacus', but here it is"),
    ],
)
def test_a_bad_file_is_refused(content, message, hexir_main, tmp_path):
    (tmp_path / "bad.json").write_text(json.dumps(content))
    assert message in hexir_main("-emit=costs", "-costs=bad.json", status=1).stderr


@pytest.mark.parametrize("stage", ["hxb", "placement"])
def test_the_file_may_be_a_pipe(stage, hexir_main):
    reader, writer = os.pipe()
    os.write(writer, b'{"cuda": {"launch_us": 0}, "transfer": {"latency_us": 0}}')
    os.close(writer)
    flags = f"-emit={stage}", "-cpu=native", "-placement=auto,*=cpu", f"-costs=/dev/fd/{reader}"
    assert not hexir_main("-", *flags, input=FIXED).stderr
    os.close(reader)


def test_the_sides_of_an_image_are_not_guessed(hexir_main, tmp_path):
    kind = "tensor<1x?x?xf32>"
    model = f"func.func @main(%x: {kind}) -> {kind} {{ return %x : {kind} }}"
    (tmp_path / "none.json").write_text("{}")
    done = hexir_main("-", "-emit=costs", "-costs=none.json", input=model, status=1)
    assert "give it with -input" in done.stderr


@pytest.mark.slow
def test_every_device_is_measured(cuda_sim, hexir_main, tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "_TIMING_US", 1)
    monkeypatch.setattr(figures, "_COPIED_BYTES", 1 << 16)
    assert "not measured" not in hexir_main("-emit=costs", "-o", "costs.json").stderr
    hardware = json.loads((tmp_path / "costs.json").read_text())["hardware"]
    measured, guessed = load_costs(CostsFile(tmp_path / "costs.json")), CostModel()
    assert {"cpu", "cuda"} <= hardware.keys() and measured.link != guessed.link
    for name in hardware:
        assert measured.figures(name).int8_gflops
        assert measured.figures(name).gflops != guessed.figures(name).gflops


def estimates(model, costs, **options):
    """Of each op that computes, on the CPU and on CUDA."""
    program = onnx_import.import_model(model, {})
    pipeline.prepare([program], Options.parse(**options))
    works = (work_of(node, int) for node in program.main.nodes if node.operands)
    return [(costs.compute(work, "cpu"), costs.compute(work, "cuda")) for work in works]


def test_the_estimate_knows_the_algorithm(ir_context):
    alike = DeviceFigures(1, 1, gb_per_s=1e9, launch_us=0, quantized_gflops=4)
    costs = CostModel({"cpu": alike, "cuda": alike})
    graph = "(float[1,64,30,30] x) => (float[1,64,28,28] y) { y = Conv(x, w) }"
    ((cpu, cuda),) = estimates(parse(graph, w=random_array((64, 64, 3, 3))), costs)
    assert cuda == 2 * 9 * 64 * 64 * 28 * 28 / 1e3 and cuda / 4 < cpu < cuda / 2

    graph = "(float[8,256] x) => (float[8,256] y) { y = MatMul(x, w) }"
    model = parse(graph, w=random_array((256, 256)))
    assert max(estimates(model, costs, quantize="q4_0"))[0] == 2 * 8 * 256 * 256 / 4e3
