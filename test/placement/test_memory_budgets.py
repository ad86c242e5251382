"""`-memory` is a guarantee. The simulator, not the compiler, says how much was used."""

import json
import random
import re

import numpy as np
import pytest
from layered_graphs import random_graph

from support.real_inputs import sentences

# With these figures even tiny ops are worth placing, so the tests can be small.
EAGER_GPU = {"cuda": {"launch_us": 0}, "transfer": {"latency_us": 0, "gb_per_s": 1000}}
MINILM_SHAPE = ["-dim=batch_size=1", "-dim=sequence_length=128"]

GROWING = """func.func @main(%x: tensor<?x64xf32, ["n", 64]>) -> tensor<?x64xf32, ["n", 64]> {
  %w = hexir.constant dense<0.015625> : tensor<64x64xf32>
  %y = hexir.linear %x, %w : (tensor<?x64xf32, ["n", 64]>, tensor<64x64xf32>) -> tensor<?x64xf32, ["n", 64]>
  return %y : tensor<?x64xf32, ["n", 64]>
}"""
DATA_DEPENDENT = """func.func @main(%count: tensor<i64>) -> tensor<?x?xi64, ["m", "m"]> {
  hexir.bind %count {symbol = "m" LIMIT} : tensor<i64>
  %range = hexir.iota {size = "m"} : tensor<?xi64, ["m"]>
  %column = hexir.reshape %range : (tensor<?xi64, ["m"]>) -> tensor<?x1xi64, ["m", 1]>
  %table = hexir.mul %column, %range
      : (tensor<?x1xi64, ["m", 1]>, tensor<?xi64, ["m"]>) -> tensor<?x?xi64, ["m", "m"]>
  return %table : tensor<?x?xi64, ["m", "m"]>
}"""


@pytest.fixture
def explain(hexir_main, tmp_path):
    (tmp_path / "eager.json").write_text(json.dumps(EAGER_GPU))

    def run(*flags, **options):
        hexir_main(*flags, "-emit=placement", "-o=plan.json", **options)
        return json.loads((tmp_path / "plan.json").read_text())

    return run


@pytest.fixture
def simulate(hexir_run, cuda_sim, tmp_path):
    """Runs m.hxb. Gives its only result, the counters, and what it said."""

    def run(inputs, *flags, **settings):
        for name, array in inputs.items():
            np.save(tmp_path / f"{name}.npy", array)
        given = [f"--input={name}={name}.npy" for name in inputs]
        env = cuda_sim.environment(report=tmp_path / "counters.json", **settings)
        done = hexir_run("m.hxb", *given, "--output-dir=out", *flags, env=env, cwd=tmp_path)
        (result,) = (tmp_path / "out").iterdir()
        return np.load(result), cuda_sim.read_report(tmp_path / "counters.json"), done.stderr

    return run


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 14))]
)
def test_the_high_water_mark_is_within_the_reported_peak(seed, explain, hexir_main, simulate):
    choose = random.Random(seed)
    graph = random_graph(seed, 10, choose.choice([5, 33]), [24, 50, 96], distinct_weights=True)
    flags = ["-", "-placement=auto", "-costs=eager.json", "-cpu=native"]
    unlimited = explain(*flags, input=graph.text)["peak_bytes"]["cuda"]
    budget = int(unlimited * choose.uniform(0.6, 1.05))
    flags.append(f"-memory=cuda={budget}")
    peak = explain(*flags, input=graph.text)["peak_bytes"].get("cuda", 0)
    hexir_main(*flags, "-emit=hxb", "-o=m.hxb", input=graph.text)
    result, counters, said = simulate({"arg0": graph.input}, memory=budget)
    assert "on the CPU" not in said
    assert 0 < counters["high_water_bytes"] <= peak <= budget
    assert_close(result, graph.expected)


def test_one_file_has_a_plan_for_a_large_a_small_and_no_gpu(
    hexir_main, hexir_run, simulate, tmp_path
):
    graph = random_graph(3, 12, 8, [128], distinct_weights=True)
    weight_bytes = graph.text.count("hexir.constant") * 128 * 128 * 4
    (tmp_path / "eager.json").write_text(json.dumps(EAGER_GPU))
    flags = ["-placement=auto", "-costs=eager.json", "-memory=cuda=160KiB", "-memory=cuda=8MiB"]
    flags.append("-weights=*=resident")
    hexir_main("-", *flags, "-cpu=native", "-emit=hxb", "-o=m.hxb", input=graph.text)
    assert (
        f"of which weights {weight_bytes / 1024:.1f} KiB" in hexir_run("m.hxb", "--inspect").stdout
    )

    uploads = []
    for plan, gpu in [
        ("cuda=8MiB", {"memory": "8MiB"}),
        ("cuda=160KiB", {"memory": "160KiB"}),
        ("cpu", {"devices": 0}),
    ]:
        result, counters, said = simulate({"arg0": graph.input}, **gpu)
        assert re.search(rf"plan '?{plan}\b", said)
        assert_close(result, graph.expected)
        uploads.append(counters["htod_bytes"])
    assert uploads[0] > weight_bytes > uploads[1] > uploads[2] == 0

    # Another process takes the memory between the loader's look and its allocation.
    result, counters, said = simulate({"arg0": graph.input}, fail="cuMemAlloc:1")
    assert "the plan cuda=8MiB could not be loaded" in said
    assert counters["htod_bytes"] == uploads[1]
    assert_close(result, graph.expected)


def test_a_budget_holds_at_the_upper_bound(explain, hexir_main, simulate):
    flags = ["-", "-placement=*=cuda", "-memory=cuda=1MiB", "-cpu=native"]
    assert "add -dim=n=LO..HI" in hexir_main(*flags, "-emit=mlir", input=GROWING, status=1).stderr
    refusal = hexir_main(*flags, "-dim=n=1..4096", "-emit=hxb", input=GROWING, status=1).stderr
    assert "does not fit the budget cuda=1MiB: it needs 2.0 MiB" in refusal

    flags.append("-dim=n=1..300")
    hexir_main(*flags, "-emit=hxb", "-o=m.hxb", input=GROWING)
    result, counters, _ = simulate({"arg0": np.ones((300, 64), np.float32)}, "--device=cuda")
    assert counters["high_water_bytes"] == explain(*flags, input=GROWING)["peak_bytes"]["cuda"]
    assert (result == 1).all()


def test_a_size_that_depends_on_data_counts_at_its_worst_or_stays_on_the_cpu(explain, hexir_main):
    flags = ["-", "-costs=eager.json", "-memory=cuda=1MiB"]
    limited, unlimited = (DATA_DEPENDENT.replace("LIMIT", text) for text in (", limit = 256", ""))
    assert explain(*flags, "-placement=auto", input=limited)["peak_bytes"]["cuda"] >= 256 * 256 * 8
    table = explain(*flags, "-placement=auto", input=unlimited)["ops"][-1]
    assert table["device"] == "cpu"
    assert "depends on data" in table["reason"]
    done = hexir_main(*flags, "-placement=*=cuda", "-emit=placement", input=unlimited, status=1)
    assert "the size of the result of 'table' depends on data" in done.stderr


def test_rules_stay_binding_under_auto(explain, hexir_main):
    flags = ["-", "-dim=n=64", "-placement=auto,hexir.linear=cuda:0"]
    assert explain(*flags, "-memory=cuda=1MiB", input=GROWING)["ops"][0]["device"] == "cuda:0"
    done = hexir_main(*flags, "-memory=cuda=1KiB", "-emit=placement", input=GROWING, status=1)
    assert "16.0 KiB are weights" in done.stderr


def test_two_cards_share_what_fits_on_neither(explain):
    graph = random_graph(3, 12, 8, [128], distinct_weights=True)
    flags = ["-placement=auto", "-costs=eager.json", "-memory=cuda:0=160KiB,cuda:1=160KiB"]
    peaks = explain("-", *flags, input=graph.text)["peak_bytes"]
    assert all(64 << 10 < peaks[card] <= 160 << 10 for card in ("cuda:0", "cuda:1"))


@pytest.mark.models
def test_minilm_within_20_mib(explain, hexir_main, simulate, model_path):
    import onnxruntime

    model = model_path("minilm")
    flags = [model, *MINILM_SHAPE, "-placement=auto", "-memory=cuda=20MiB", "-cpu=native"]
    plan = explain(*flags)
    assert {op["device"] for op in plan["ops"] if op["op"] == "hexir.linear"} == {"cuda"}
    assert {row["sites"][0] for row in plan["weights"]} == {"cpu", "cuda", "cuda streamed"}
    hexir_main(*flags, "-emit=hxb", "-o=m.hxb")
    inputs = sentences(1, 128)
    result, counters, _ = simulate(inputs, "--device=cuda", memory="20MiB")
    assert 10 << 20 < counters["high_water_bytes"] <= plan["peak_bytes"]["cuda"] <= 20 << 20
    assert_close(result, onnxruntime.InferenceSession(model).run(None, inputs)[0])


LONG_SUM = """func.func @main(%a: tensor<8x1024xf32>, %b: tensor<1024x32xf32>) -> tensor<8x32xf32> {
  %y = hexir.linear %a, %b : (tensor<8x1024xf32>, tensor<1024x32xf32>) -> tensor<8x32xf32>
  return %y : tensor<8x32xf32>
}"""


def test_a_workspace_gives_way_to_a_budget(explain):
    def peak(budget):
        found = explain("-", "-placement=*=cuda", f"-memory=cuda={budget}", input=LONG_SUM)
        return found["peak_bytes"]["cuda"]

    tensors = 4 * (8 * 1024 + 1024 * 32 + 8 * 32)
    assert peak("1MiB") > tensors == peak(tensors)
