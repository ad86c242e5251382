"""`-state`, checked against ONNX Runtime with the results fed back by hand."""

import json

import numpy as np
import onnx
import pytest
from onnx_decoders import (
    RULE,
    FedBack,
    attention_operator,
    decoder,
    group_query_attention,
    merged_decoder,
    repeated_heads,
    streaming_model,
)

import hexir
from hexir import HexirError

from support.onnx_models import parse, random_array


def compiled(model, context=12, dims=None, **options):
    dims = {"context": context, **(dims or {})}
    return hexir.compile(model, state=RULE, dims=dims, cpu="native", **options)


def test_a_decoder_keeps_its_past_on_any_device(device):
    module = compiled(decoder(), placement=f"*={device}", device=device)
    assert [port.name for port in (*module.inputs, *module.results)] == ["ids", "mask", "y"]
    fed = FedBack(decoder(), module.session())
    for ids in ([3, 1, 4], [1], [5, 9]):
        fed.decode(*ids)
    with pytest.raises(HexirError, match="full: it holds 6 of 12 places, and this run needs 7"):
        fed.session.run(fed.inputs(*range(7)))
    with pytest.raises(HexirError, match="out of range"):
        fed.session.run(fed.inputs(2, 99))
    with pytest.raises(TimeoutError):
        fed.session.run(fed.inputs(2), timeout=0)
    fed.decode(2)
    fed.rewind(4)
    fed.decode(*range(8))


KINDS = {
    "f16": lambda: decoder("float16"),
    "Attention": attention_operator,
    "GroupQueryAttention": group_query_attention,
    "repeated heads": repeated_heads,
}


@pytest.mark.parametrize("kind", KINDS)
def test_no_kind_of_decoder_copies_its_cache(kind, hexir_main, tmp_path):
    onnx.save(model := KINDS[kind](), "m.onnx")
    fed = FedBack(model, compiled(model).session(), 5e-3 if kind == "f16" else 1e-5)
    for ids in ([3, 1, 4], [1], [5, 9]):
        fed.decode(*ids)
    bounds = "-dim=n=1", "-dim=total=1..4096"
    hexir_main("m.onnx", f"-state={RULE}", *bounds, "-emit=placement", "-o", "p.json")
    found = json.loads((tmp_path / "p.json").read_text())
    one_cache = found["state_bytes"]["cpu"] // 2
    assert found["peak_bytes"]["cpu"] - 2 * one_cache < one_cache


@pytest.mark.slow
def test_a_merged_decoder_takes_either_branch(device):
    model, first, later = merged_decoder(), np.array([False]), np.array([True])
    fed = FedBack(model, compiled(model, placement=f"*={device}", device=device).session())
    fed.decode(3, 1, 4, has_past=first)
    fed.decode(1, has_past=later)
    with pytest.raises(HexirError, match="anew, but it holds 4 places; reset the session"):
        fed.session.run({**fed.inputs(2), "mask": np.int64([[1]]), "has_past": first})
    fed.decode(5, 9, has_past=later)
    fed.rewind(0)
    fed.decode(2, 6, has_past=first)
    fed.decode(5, has_past=later)


def test_an_input_that_is_as_long_as_the_state_is_checked():
    model = parse(
        """(float[n] x, float[past] w, float[past] "past.x") => (float y, float[] "present.x") {
            "present.x" = Concat<axis = 0>("past.x", x)
            y = MatMul(w, "past.x")
        }"""
    )
    fed = FedBack(model, compiled(model).session())
    for n, past in ((2, 0), (1, 2), (3, 3)):
        fed.check(x=random_array(n, seed=n), w=random_array(past))
    with pytest.raises(HexirError, match="must have the size 6"):
        fed.session.run({"x": random_array(1), "w": random_array(5)})


def test_a_streaming_model_keeps_state_of_a_fixed_size(device):
    model = streaming_model()
    module = hexir.compile(model, state=RULE, cpu="native", placement=f"*={device}", device=device)
    session = module.session()
    for _ in range(2):
        fed = FedBack(model, session)
        for frames in (3, 1, 5):
            fed.check(x=random_array((1, 4, frames), seed=frames))
        session.reset()


def test_a_run_that_is_stopped_midway_changes_no_state(device):
    model = parse(
        """(float[n] x, int64 steps, float[p] "past.all", float[1] "past.sum")
            => (float[] y, float[] "present.all", float[] "present.sum") {
            "present.all" = Concat<axis = 0>("past.all", x)
            total = ReduceSum("present.all")
            "present.sum" = Add("past.sum", total)
            y = Loop(steps, "", "present.sum") <body = step(int64 i, bool go, float[1] a)
                => (bool on, float[1] b) { on = Identity(go) b = Neg(a) }>
        }"""
    )
    fed = FedBack(model, compiled(model, placement=f"*={device}", device=device).session())
    fed.check(x=random_array(3), steps=np.array(1))
    with pytest.raises(TimeoutError):
        fed.session.run({"x": random_array(2, seed=1), "steps": np.array(1 << 60)}, timeout=0.1)
    fed.check(x=random_array(4, seed=2), steps=np.array(2))


@pytest.mark.parametrize(
    ("state", "dims", "message"),
    [
        ("past.*", {}, "write INPUT=RESULT"),
        ("past.*=present.key", {}, "one \\* on each side or none"),
        ("past.kye=present.key", {}, "no input is called 'past.kye'.*past.key"),
        ("past.*=presnt.*", {}, "'past.key' has no result 'presnt.key'.*present.key"),
        (f"{RULE},past.key=y", {}, "'past.key' is given both 'present.key' and 'y'"),
        ("ids=y", {}, r"the input is i64\[batch, n\], but the result is f32"),
        ("past.key=y", {"batch": 1}, "not the input followed by more.*-dim=past=N"),
        (RULE, {}, "only the axis that grows may vary; compile it with -dim=batch=N"),
        (RULE, {"batch": 1, "past": 4}, "grows, so it needs a size that can vary"),
        (RULE, {"batch": 1, "past": (1, 9)}, "starts empty, so write -dim=past=0..9"),
        (RULE, {"batch": 1, "past": (0, 9), "context": 10}, "more than the 9"),
        (RULE, {"batch": 1, "context": (1, 9)}, "the context is one positive number"),
    ],
)
def test_what_cannot_be_state_is_refused(state, dims, message):
    with pytest.raises(HexirError, match=message):
        hexir.compile(decoder(batch="batch"), state=state, dims=dims)


def test_a_context_needs_state_that_grows():
    with pytest.raises(HexirError, match="-dim=context has no effect: no state grows"):
        compiled(streaming_model())


@pytest.fixture
def flags(hexir_main):
    onnx.save(decoder(), "m.onnx")
    return "m.onnx", f"-state={RULE}", "-dim=context=64", "-dim=n=1..4", "-dim=total=1..64"


def test_state_is_explained(hexir_main, flags, tmp_path):
    hexir_main(*flags, "-emit=placement", "-placement=*=cuda", "-o", "p.json")
    found = json.loads((tmp_path / "p.json").read_text())
    assert found["state_bytes"] == {"cuda": 2 * (2 * 64 * 16 * 4)}
    assert found["peak_bytes"]["cuda"] > found["state_bytes"]["cuda"]
    assert "state" in hexir_main(*flags, "-emit=placement").stdout.split("peak bytes")[1]
    assert "past.value" in hexir_main(*flags, "-emit=report").stdout


def test_a_cache_is_not_copied_into_a_texture(hexir_main, flags):
    shown = hexir_main(*flags, "-emit=placement", "-placement=*=cuda", "-storage=*=texture2d")
    assert shown.stdout.count("not a texture: it is written in place") == 2


def test_state_is_verified(hexir_main, flags):
    assert "agree with NumPy" in hexir_main(*flags, "-verify").stdout


def test_state_reads_back_as_text(hexir_main, flags, tmp_path):
    hexir_main(*flags, "-emit=mlir", "-o", "m.mlir")
    fed = FedBack(decoder(), hexir.compile(tmp_path / "m.mlir", cpu="native").session())
    for ids in ([3, 1, 4], [1]):
        fed.decode(*ids)


@pytest.mark.parametrize("stage", ["header", "mlir-llvm", "llvm"])
def test_the_exports_refuse_state(hexir_main, flags, stage):
    assert "no session" in hexir_main(*flags, f"-emit={stage}", status=1).stderr


def test_jit_refuses_state():
    with pytest.raises(HexirError, match="keeps no state"):
        hexir.jit(np.exp, state="x=y")
