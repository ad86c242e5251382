"""Modules with several entries, over one copy of the weights and one state."""

import json

import numpy as np
import onnx
import pytest

import hexir

from support.onnx_models import assert_close, parse, random_array

SIDE = 128
SHARED, OWN = (random_array((SIDE, SIDE), seed=seed) / 8 for seed in (1, 2))
ROWS = random_array((3, SIDE))
# With these figures even tiny ops are worth placing.
EAGER_GPU = {"cuda": {"launch_us": 0}, "transfer": {"latency_us": 0, "gb_per_s": 1000}}


def pair():
    """They hold `SHARED` under different names, and one transposed; `w` is not the same in both."""
    return {
        "first": parse(f"(float[n, {SIDE}] x) => (y) {{ [one] y = MatMul(x, w) }}", w=SHARED),
        "second": parse(
            f"""(float[m, {SIDE}] z) => (y) {{
              [two] h = Gemm<transB=1>(z, v)
              [three] y = MatMul(h, w)
            }}""",
            v=SHARED.T,
            w=OWN,
        ),
    }


def check_pair(module):
    assert_close(module.run({"x": ROWS}), {"y": ROWS @ SHARED})
    assert_close(module.run({"z": ROWS}, entry="second"), {"y": ROWS @ SHARED @ OWN})


@pytest.fixture
def flags(tmp_path):
    """Those of `pair`, which is saved where `hexir_main` runs."""
    for name, model in pair().items():
        onnx.save(model, tmp_path / f"{name}.onnx")
    (tmp_path / "eager.json").write_text(json.dumps(EAGER_GPU))
    return ["-entry=first=first.onnx", "-entry=second=second.onnx", "-cpu=native"]


def test_equal_weights_are_stored_once(device, tmp_path):
    module = hexir.compile(pair(), placement=f"*={device}", device=device, cpu="native")
    check_pair(module)
    module.save(tmp_path / "m.hxb")
    assert (tmp_path / "m.hxb").read_bytes().count(SHARED[:, :16].tobytes()) == 1


def test_equal_weights_are_uploaded_once(cuda_sim):
    hexir.compile(pair(), placement="*=cuda", device="cuda", cpu="native")
    assert cuda_sim.counters()["htod_bytes"] == SHARED.nbytes + OWN.nbytes


def test_one_row_and_many_share_their_weights_on_a_gpu(cuda_sim):
    """A long sum for few results is split, which must not change how its weights are stored."""
    weight, x = random_array((1024, 32)), random_array((2, 1024))
    entries = {
        name: parse(f"(float[{rows}, 1024] x) => (y) {{ y = MatMul(x, w) }}", w=weight)
        for name, rows in (("one", 1), ("many", "n"))
    }
    module = hexir.compile(entries, placement="*=cuda", device="cuda", cpu="native")
    assert cuda_sim.counters()["htod_bytes"] == weight.nbytes
    assert_close(module.run({"x": x[:1]}), {"y": x[:1] @ weight})
    assert_close(module.run({"x": x}, entry="many"), {"y": x @ weight})


@pytest.mark.parametrize("quantize", [None, "q8_0"])
def test_products_that_one_entry_could_merge_share_their_weights(cuda_sim, quantize):
    both = parse(
        f"""(float[1, {SIDE}] x, float[1, {SIDE}] old) => (new) {{
          a = MatMul(x, v)
          b = MatMul(x, w)
          new = Sum(a, b, old)
        }}""",
        v=SHARED,
        w=OWN,
    )
    options = {"placement": "*=cuda", "device": "cuda", "cpu": "native", "quantize": quantize}
    uploaded = []
    for entries in ({"both": both}, {"both": both, "one": pair()["first"]}):
        cuda_sim.reset_counters()
        hexir.compile(entries, state="old=new", **options)
        uploaded.append(cuda_sim.counters()["htod_bytes"])
    assert uploaded[0] == uploaded[1]


def test_a_gpu_that_only_a_later_entry_uses(cuda_sim):
    module = hexir.compile(pair(), placement="name:three=cuda", device="cuda", cpu="native")
    assert cuda_sim.counters()["htod_bytes"] == OWN.nbytes
    check_pair(module)


def test_the_command_line(hexir_main, hexir_run, flags, tmp_path):
    np.save(tmp_path / "z.npy", ROWS)
    verified = hexir_main(*flags, "-verify", "-input=z=z.npy", "-dim=m=3", "-o=m.hxb").stderr
    assert "entry first: 1 kernel call agrees" in verified
    assert "entry second: 2 kernel calls agree" in verified
    hexir_run("m.hxb", "--entry=second", "--input=z=z.npy", "--output-dir=.", cwd=tmp_path)
    assert_close({"y": np.load(tmp_path / "y.npy")}, {"y": ROWS @ SHARED @ OWN})

    shown = hexir_main(*flags, "-emit=mlir")
    assert "shows only the first entry, 'first'" in shown.stderr
    assert shown.stdout.count("= hexir.linear") == 1
    placed = hexir_main(*flags, "-emit=placement").stdout
    assert placed.index("Entry first") < placed.index("Entry second") < placed.index("three")


def test_a_budget_covers_all_entries(hexir_main, flags, cuda_sim, tmp_path):
    flags = [*flags, "-dim=n=1..4", "-dim=m=1..4", "-costs=eager.json"]

    def placed(*more):
        hexir_main(*flags, *more, "-emit=placement", "-o=plan.json")
        plan = json.loads((tmp_path / "plan.json").read_text())
        ops = [op for entry in plan["entries"] for op in entry["ops"]]
        return {op["name"] for op in ops if op["device"] == "cuda"}, plan["peak_bytes"]["cuda"]

    _, peak = placed("-placement=*=cuda")
    assert 2 * SHARED.nbytes < peak < 3 * SHARED.nbytes
    tight = f"-memory=cuda={peak - 1}"
    refusal = hexir_main(*flags, "-placement=*=cuda", tight, "-emit=hxb", status=1).stderr
    assert "128.0 KiB are weights" in refusal

    # With room for one matrix, the best is the one that serves twice.
    budget = SHARED.nbytes * 3 // 2
    auto = "-placement=auto", f"-memory=cuda={budget}"
    assert placed(*auto)[0] == {"one", "two"}
    hexir_main(*flags, *auto, "-memory=cuda=1KiB", "-o=m.hxb")
    check_pair(hexir.load(tmp_path / "m.hxb", device="cuda"))
    assert cuda_sim.counters()["htod_bytes"] == SHARED.nbytes + 2 * ROWS.nbytes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["x.onnx"], "-entry takes the place of INPUT"),
        (["-entry=first=x.onnx"], "two entries have the same name"),
        (["-entry=x.onnx"], "write it as in -entry=encode=encoder.onnx"),
        (["-entry=a\nb=x.onnx"], "must be printable text"),
        (["-entry=a=-", "-entry=b=-"], "only one entry can be read from standard input"),
        (["-o=second.onnx"], "the output would replace the input second.onnx"),
    ],
)
def test_wrong_usage(hexir_main, flags, arguments, message):
    assert message in hexir_main(*flags, *arguments, "-emit=hxb", status=2).stderr


@pytest.mark.parametrize(
    ("more", "options", "message"),
    [
        ({"third": "missing.onnx"}, {}, "^entry 'third': cannot read missing.onnx"),
        ({"third": 3}, {}, "^entry 'third': compile takes a path"),
        ({3: b""}, {}, "name must be printable text"),
        ({}, {"dims": {"n": 2, "k": 2}}, "no input of any entry has a dynamic dimension 'k'"),
        ({}, {"placement": "name:four=cuda"}, "matches no node"),
        ({}, {"dims": {"n": 2}, "memory": "cpu=1GB"}, "^entry 'second': .*-dim=m=LO..HI"),
    ],
)
def test_an_error_names_its_entry(more, options, message):
    with pytest.raises(hexir.HexirError, match=message):
        hexir.compile({**pair(), **more}, **options)


def test_there_must_be_an_entry():
    with pytest.raises(hexir.HexirError, match="at least one entry"):
        hexir.compile({})


def summing(length):
    return parse(f"""(float[1, 2] x, float[{length}, 2] past) => (y, present) {{
        present = Concat<axis=0>(past, x)
        [sum] y = ReduceSum<keepdims=0>(present)
    }}""")


def test_entries_start_extend_and_read_one_state(device):
    """The rule would put the state on another device in each entry. Each names its length apart."""
    entries = {
        "start": parse("(float[past_length, 2] x) => (present) { present = Neg(x) }"),
        "step": summing("past_length"),
        "read": parse("(float[n, 2] past) => (y) { y = Relu(past) }"),
    }
    options = {"state": "past=present", "dims": {"context": 5}, "cpu": "native"}
    session = hexir.compile(entries, placement=f"name:sum={device}", **options).session()
    assert session.run({"x": np.float32([[-1, -2], [3, -4]])}, entry="start") == {}
    assert session.run({"x": np.float32([[10, 20]])}, entry="step")["y"] == 34
    with pytest.raises(hexir.HexirError, match="reset the session first"):
        session.run({"x": np.float32([[7, 7]])}, entry="start")
    assert session.run(entry="read")["y"].tolist() == [[1, 2], [0, 4], [10, 20]]
    session.reset()
    session.run({"x": np.float32([[-7, -8]])}, entry="start")
    assert session.run(entry="read")["y"].tolist() == [[7, 8]]


@pytest.mark.parametrize("rows", [3, "n"])
def test_an_encoder_leaves_state_for_its_decoder(device, rows):
    """If its size varies, it has the name of the decoder's own length, and is not that."""
    entries = {
        "encode": parse("(float[n, 2] x) => (memory) { memory = Add(x, x) }"),
        "decode": parse(f"(float[{rows}, 2] memory) => (y) {{ y = Abs(memory) }}"),
        "step": summing("n"),
    }
    options = {"state": "memory=memory,past=present", "cpu": "native"}
    session = hexir.compile(entries, placement=f"*={device}", **options).session()
    session.run({"x": ROWS[:, :2]})
    assert session.run({"x": np.float32([[1, 2]])}, entry="step")["y"] == 3
    np.testing.assert_array_equal(session.run(entry="decode")["y"], abs(2 * ROWS[:, :2]))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("(float[n, 3] past) => (y) { y = Abs(past) }", "'past' is .* in the entry 'other', but"),
        ("(int32[n, 2] x) => (present) { present = Abs(x) }", "entry 'other': the state is "),
        (
            "(float[n, 2] past, float[n, 2] more) => (also) { also = Add(past, more) }",
            "compile it with -dim=n=N",
        ),
    ],
)
def test_entries_that_disagree_about_a_state(other, message):
    state = "past=present" + ",more=also" * ("more" in other)
    with pytest.raises(hexir.HexirError, match=message):
        hexir.compile({"step": summing("n"), "other": parse(other)}, state=state, cpu="native")


def test_states_that_grow_together_do_so_in_every_entry():
    both = parse("""(float[1, 2] x, float[n, 2] past, float[n, 2] more) => (present, also) {
        present = Concat<axis=0>(past, x)
        also = Concat<axis=0>(more, x)
    }""")
    with pytest.raises(hexir.HexirError, match="'past' shares its length with other states"):
        hexir.compile({"a": summing("n"), "b": both}, state="past=present,more=also", cpu="native")
