"""Weights that are uploaded ahead of each use, on simulated CUDA and on Vulkan."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import hexir
from hexir import host, hxb, pipeline
from hexir.dialect.context import ir_context
from hexir.errors import HexirError, HexirWarning
from hexir.frontend.onnx import import_model
from hexir.hxb import Instruction, Opcode
from hexir.options import Options

from support import simulator
from support.onnx_models import assert_close, onnx_runtime, parse, random_array, random_inputs
from support.real_inputs import sentences

pytestmark = pytest.mark.filterwarnings("ignore:values bounce")
gpus = pytest.mark.parametrize("device", ["cuda", "vulkan"], indirect=True)
WIDTH, LAYERS = 64, 5
MATRIX_BYTES = WIDTH * WIDTH * 4


def matrices(*names, shape=(WIDTH, WIDTH)):
    return {name: random_array(shape, seed=n + 10) / 8 for n, name in enumerate(names)}


def chain(order=range(LAYERS), rows=2):
    """Layers with a bias each, whose matrices are those of these numbers."""
    layers = " ".join(
        f"[layer{n}] p{n} = MatMul(x{n}, w{w}) s{n} = Add(p{n}, b) x{n + 1} = Tanh(s{n})"
        for n, w in enumerate(order)
    )
    text = f"(float[{rows}, {WIDTH}] x0) => (x{len(order)}) {{ {layers} }}"
    return parse(text, b=random_array(WIDTH), **matrices(*{f"w{w}": 0 for w in order}))


def loop():
    body = """body (int64 i, bool go, float[2, 64] h) => (bool again, float[2, 64] next) {
        again = Identity(go)  p = MatMul(h, a)  t = Tanh(p)  next = MatMul(t, b) }"""
    text = f"""(float[2, 64] x, int64 times, bool flag) => (y) {{
        looped = Loop(times, , x) <body = {body}>
        y = If(flag) <then_branch = one () => (float[2, 64] u) {{ u = MatMul(looped, c) }},
                      else_branch = other () => (float[2, 64] v) {{ v = MatMul(looped, a) }}> }}"""
    return parse(text, **matrices("a", "b", "c"))


def build(model, placement="*=cuda", weights="*=streamed", **options):
    options = Options.parse(placement=placement, weights=weights, cpu="native", **options)
    with ir_context():
        return pipeline.compile_module([import_model(model, options.dims)], options)


@cache
def streamed_chain(device="cuda"):
    return build(chain(), f"*={device}")


def instructions(module, *opcodes):
    code = module.functions[0].plans[0].code
    return [n for n, x in enumerate(code) if isinstance(x, Instruction) and x.opcode in opcodes]


def check(module, model, device, runs=3, **sizes):
    """The third run replays what the second recorded."""
    loaded = host.load(hxb.to_bytes(module), device=device)
    inputs = random_inputs(model, **sizes)
    for _ in range(runs):
        assert_close(loaded.run(inputs), onnx_runtime(model, inputs))
    return loaded


@pytest.fixture
def run_chain(hexir_run, cuda_sim, tmp_path):
    """Runs a module of `chain()` in a process of its own. Gives the output and the counters."""

    def run(module, *flags, **settings):
        inputs = random_inputs(chain())
        hxb.write(module, tmp_path / "m.hxb")
        np.save(tmp_path / "x.npy", inputs["x0"])
        env = simulator.environment(report=tmp_path / "report.json", **settings)
        files = "m.hxb", "--input=x0=x.npy", "--output-dir=.", "--device=cuda"
        printed = hexir_run(*files, *flags, env=env, cwd=tmp_path).stdout
        expected = onnx_runtime(chain(), inputs)
        assert_close({name: np.load(tmp_path / f"{name}.npy") for name in expected}, expected)
        counters = simulator.read_report(tmp_path / "report.json")
        assert (counters["violations"], counters["leaks"]) == ([], {})
        return printed, counters

    return run


@gpus
def test_a_chain_is_right_and_so_is_its_fallback(device):
    check(streamed_chain(device), chain(), device)
    check(streamed_chain(device), chain(), "cpu", runs=1)


@gpus
@pytest.mark.parametrize("placement", ["*", "hexir.linear"])
def test_in_loops_and_branches(device, placement):
    module = host.load(hxb.to_bytes(build(loop(), f"{placement}={device}")), device=device)
    for times, flag in [(3, True), (0, False), (2, False)]:
        inputs = {"x": random_array((2, 64)), "times": np.array(times), "flag": np.array(flag)}
        assert_close(module.run(inputs), onnx_runtime(loop(), inputs))


def test_the_gpu_holds_two_matrices_at_a_time_and_reads_them_from_the_file(run_chain):
    module = streamed_chain()
    needs = {need.device: need.peak_bytes for need in module.functions[0].plans[0].needs}
    assert 2 * MATRIX_BYTES < needs["cuda"] < 2.2 * MATRIX_BYTES
    assert needs["cpu"] == LAYERS * MATRIX_BYTES
    _, counters = run_chain(module, memory=needs["cuda"])
    assert counters["high_water_bytes"] == needs["cuda"]
    assert counters["htod_bytes"] == LAYERS * MATRIX_BYTES + 3 * WIDTH * 4
    # Two fault flags and the first queue's staging pages. The second queue needs none.
    assert (counters["calls"]["cuMemHostRegister"], counters["pinned_allocations"]) == (1, 3)


@pytest.mark.parametrize("fail", ["", "cuMemHostRegister:1:801"], ids=["pinned", "staged"])
@pytest.mark.parametrize("placement", ["*=cuda", "hexir.linear=cuda"])
def test_the_next_upload_is_queued_before_a_kernel_is_waited_for(
    run_chain, tmp_path, fail, placement
):
    """Simulated work runs only once it is waited for. The kernel is queued first of all."""
    run_chain(build(chain(), placement), log=tmp_path / "log", fail=fail)
    log = [line.split("\t") for line in (tmp_path / "log").read_text().splitlines()]
    kernels = [(n, x) for n, x in enumerate(log) if x[2].startswith("kernel")]
    queued, ran = ([n for n, x in kernels if x[0] == event] for event in ("queued", "ran"))
    uploads = [n for n, x in enumerate(log) if x[0] == "queued" and x[1] != kernels[0][1][1]]
    assert len(uploads) == len(ran) == LAYERS
    assert all(a < b < c for a, b, c in zip(queued, uploads[1:], ran, strict=False))


def test_every_wait_is_needed(cuda_sim):
    """The first of them keeps a run from overwriting what the run before it still reads."""
    whole = streamed_chain()
    (function,), inputs = whole.functions, random_inputs(chain())

    def races(missing):
        code = [x for n, x in enumerate(function.plans[0].code) if n != missing]
        edited = replace(function, plans=[replace(function.plans[0], code=code)])
        module = host.load(hxb.to_bytes(replace(whole, functions=[edited])), device="cuda")
        x = hexir.DeviceArray.from_numpy(inputs["x0"], "cuda")
        cuda_sim.reset_counters()
        results = [module.run({"x0": x}, keep_on_device=True, wait=False) for _ in range(2)]
        results[-1][f"x{LAYERS}"].wait()
        return [text for text in cuda_sim.counters()["violations"] if "in no order" in text]

    waits = instructions(whole, Opcode.ACQUIRE, Opcode.RELEASE)
    assert len(waits) == 2 * LAYERS - 1 and not races(None)
    assert [missing for missing in waits if not races(missing)] == []


def test_a_branch_waits_for_the_kernels_before_it(cuda_sim):
    text = """(float[2, 64] x, bool flag) => (y) { p = MatMul(x, a)
        y = If(flag) <then_branch = one () => (float[2, 64] u) { u = MatMul(p, b) },
                      else_branch = other () => (float[2, 64] v) { v = Neg(p) }> }"""
    model, inputs = (
        parse(text, **matrices("a", "b")),
        {"x": random_array((2, 64)), "flag": np.array(True)},
    )
    module = host.load(hxb.to_bytes(build(model)), device="cuda")
    assert_close(module.run(inputs), onnx_runtime(model, inputs))
    assert cuda_sim.counters()["violations"] == []


def test_a_warm_call_allocates_nothing(cuda_sim):
    module = check(streamed_chain(), chain(), "cuda")
    cuda_sim.reset_counters()
    module.run(random_inputs(chain()))
    counters = cuda_sim.counters()
    assert not [name for name in counters["calls"] if re.search("Alloc|Create|Register", name)]


def test_a_weight_that_one_reader_keeps_is_not_streamed_too(cuda_sim):
    model = chain([0, 1, 0, 1, 1, 2])
    module = build(model, weights="*=streamed,name:layer2=resident")
    code = module.functions[0].plans[0].code
    streamed, kept = (
        {code[n].operands[1] for n in instructions(module, x)}
        for x in (Opcode.STREAM, Opcode.WEIGHT)
    )
    assert (len(streamed), len(module.weights), streamed & kept) == (2, 4, set())
    check(module, model, "cuda")
    assert cuda_sim.counters()["violations"] == []


def test_products_that_differ_in_their_choice_are_not_merged():
    text = "(float[2, 64] x) => (y) { [q] q = MatMul(x, a) k = MatMul(x, b) y = Mul(q, k) }"
    module = build(parse(text, **matrices("a", "b")), weights="name:q=streamed")
    (stream,) = instructions(module, Opcode.STREAM)
    number = module.functions[0].plans[0].code[stream].operands[1]
    assert module.weights[number]().nbytes == MATRIX_BYTES


def test_variants_share_one_ring_and_one_copy_of_the_weights(cuda_sim):
    model = chain(range(3), rows="n")
    module = build(model, dims={"n": (1, 32)})
    assert (len(module.weights), len(instructions(module, Opcode.STREAM))) == (4, 2 * 3)
    assert [x.peak_bytes for x in module.functions[0].plans[0].arenas].count(2 * MATRIX_BYTES) == 1
    for rows in (1, 9):
        check(module, model, "cuda", runs=1, n=rows)


@gpus
def test_sessions_of_two_entries_stream_side_by_side(device):
    """The second entry keeps the matrix that both read, so only the first one's other is streamed."""
    state = "past = Identity(held) [{0}] p = MatMul(x, a) s = Add(p, past) {1} = MatMul(s, {2})"
    ports = "(float[2, 64] x, float[2, 64] held) => (float[2, 64] y, float[2, 64] s)"
    weights = matrices("a", "b")
    entries = {
        name: parse(f"{ports} {{ {state.format(name, 'y', last)} }}", **weights)
        for name, last in [("one", "b"), ("two", "a")]
    }
    rules = {"placement": f"*={device}", "weights": "*=streamed,name:two=resident"}
    module = hexir.compile(entries, state="held=s", cpu="native", device=device, **rules)

    def converse(seed):
        session, held = module.session(), np.zeros((2, 64), np.float32)
        for turn, name in enumerate(["one", "two", "one", "one"]):
            x = random_array((2, 64), seed=seed + turn)
            held = held + x @ weights["a"]
            expected = held @ weights["b" if name == "one" else "a"]
            assert_close(session.run({"x": x}, entry=name), {"y": expected})

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(converse, [100, 200, 300]))


def test_a_cancelled_run_leaves_both_queues_idle(cuda_sim):
    module = host.load(hxb.to_bytes(build(loop())), device="cuda")
    inputs = {"x": random_array((2, 64)), "times": np.array(1 << 40), "flag": np.array(True)}
    with pytest.raises(TimeoutError):
        module.run(inputs, timeout=0.05)
    inputs["times"] = np.array(2)
    assert_close(module.run(inputs), onnx_runtime(loop(), inputs))
    assert cuda_sim.counters()["violations"] == []


def test_resident_weights_leave_the_module_as_it_is():
    model = chain(range(1))
    plain, ruled = (hxb.to_bytes(build(model, weights=x)) for x in (None, "*=resident"))
    assert plain == ruled and plain[8] == 1


def test_a_gather_from_a_large_streamed_table_is_warned_of():
    model = parse(
        "(int64[3] i) => (y) { y = Gather(table, i) }", **matrices("table", shape=(4096, 64))
    )
    with pytest.warns(HexirWarning, match=r"whole table of 1\.0 MiB.*hexir\.gather=cpu"):
        build(model)


@pytest.mark.parametrize(
    ("rule", "message"),
    [("*=stremed", "did you mean 'streamed'"), ("name:nothing=streamed", "matches no node")],
)
def test_a_bad_rule_is_refused(rule, message):
    with pytest.raises(HexirError, match=message):
        hexir.compile(chain(), weights=rule)


def test_hexir_run_shows_and_tests_the_uploads(run_chain, hexir_run, tmp_path):
    printed, _ = run_chain(streamed_chain(), "--selftest", "--trace=trace.json", "--benchmark=2")
    assert f"{LAYERS} GPU kernel calls agree" in printed and "streamed weights" in printed
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {x["tid"]: x["args"]["name"] for x in events if x["ph"] == "M"}
    uploads = [(tracks[x["tid"]], x["args"]["bytes"]) for x in events if x.get("cat") == "upload"]
    assert uploads == [("cuda:0 uploads", MATRIX_BYTES)] * LAYERS
    shown = hexir_run(tmp_path / "m.hxb", "--inspect").stdout
    assert "streams 5 weights, 80.0 KiB, through a ring of 32.0 KiB" in shown


@pytest.mark.models
@gpus
def test_minilm_streams_through_12_mib(device, model_path, hexir_cli, hexir_run, tmp_path):
    path, inputs = model_path("minilm"), sentences(1, 16)
    flags = f"-placement=hexir.linear={device}", "-weights=*=streamed", f"-memory={device}=12MiB"
    hexir_cli(
        path, *flags, "-dim=batch_size=1", "-dim=sequence_length=16", "-o", tmp_path / "m.hxb"
    )
    expected = onnx_runtime(path, inputs)
    if device == "vulkan":
        assert_close(host.load(tmp_path / "m.hxb", device=device).run(inputs), expected, 1e-4)
        return
    for name, array in inputs.items():
        np.save(tmp_path / f"{name}.npy", array)
    files = [f"--input={name}={name}.npy" for name in inputs]
    env = simulator.environment(memory="12MiB", report=tmp_path / "report.json")
    hexir_run("m.hxb", *files, "--output-dir=.", "--device=cuda", env=env, cwd=tmp_path)
    assert_close({name: np.load(tmp_path / f"{name}.npy") for name in expected}, expected, 1e-4)
    counters = simulator.read_report(tmp_path / "report.json")
    assert counters["htod_bytes"] > 40 << 20 and counters["violations"] == []
