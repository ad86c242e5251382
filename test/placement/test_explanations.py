"""`-emit=placement`, `-verify` and `hexir-run --selftest`: the tools that name source nodes."""

import dataclasses
import json

import numpy as np
import onnx
import pytest
from odd_names import ODD_NAMES, write_oddly_named_model
from onnx import TensorProto, helper, numpy_helper

from hexir import host

LAYERS = """func.func @main(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %first = hexir.linear %x, %x : tensor<64x64xf32>
  %squash = hexir.tanh %first : tensor<64x64xf32>
  %second = hexir.linear %squash, %x : tensor<64x64xf32>
  %shares = hexir.softmax %second : tensor<64x64xf32>
  return %shares : tensor<64x64xf32>
}"""
EVERY_KIND_OF_RESULT = """func.func @main(%x: tensor<?x6xf32, ["n", 6]>, %go: tensor<i1>)
    -> (tensor<?x6xi64, ["n", 6]>, tensor<?x6xf16, ["n", 6]>) {
  %flag = tensor.extract %go[] : tensor<i1>
  %y = scf.if %flag -> tensor<?x6xf32, ["n", 6]> {
    %a = hexir.exp %x : tensor<?x6xf32, ["n", 6]>
    scf.yield %a : tensor<?x6xf32, ["n", 6]>
  } else {
    %b = hexir.sin %x : tensor<?x6xf32, ["n", 6]>
    scf.yield %b : tensor<?x6xf32, ["n", 6]>
  }
  hexir.print %y : tensor<?x6xf32, ["n", 6]>
  %order = hexir.argsort %y : (tensor<?x6xf32, ["n", 6]>) -> tensor<?x6xi64, ["n", 6]>
  %half = hexir.cast %y : (tensor<?x6xf32, ["n", 6]>) -> tensor<?x6xf16, ["n", 6]>
  return %order, %half : tensor<?x6xi64, ["n", 6]>, tensor<?x6xf16, ["n", 6]>
}"""


def test_the_json_has_the_source_nodes_whatever_is_fused(hexir_main, tmp_path):
    odd = 'act "1"\n</script>'
    graph = helper.make_graph(
        [
            helper.make_node("Gemm", ["x", "w", "b"], ["h"], "dense"),
            helper.make_node("Relu", ["h"], ["r"], odd),
            helper.make_node("Softmax", ["r"], ["y"], "head"),
        ],
        "mlp",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 16])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", 32])],
        [
            numpy_helper.from_array(np.ones(s, np.float32).cumsum(-1), n)
            for n, s in [("w", (16, 32)), ("b", 32)]
        ],
    )
    onnx.save(helper.make_model(graph), tmp_path / "mlp.onnx")
    flags = ["mlp.onnx", "-emit=placement", "-placement=*=cuda,name:head=cpu", "-o", "plan.json"]
    hexir_main(*flags, "-dim=batch=1..4")
    plan = json.loads((tmp_path / "plan.json").read_text())
    assert [call["estimated_at"] for call in plan.pop("ranges")] == [{"batch": 4}]
    assert plan == {
        "ops": [
            {"name": "dense", "op": "hexir.linear", "device": "cuda", "reason": "rule *=cuda"},
            {"name": odd, "op": "hexir.relu", "device": "cuda", "reason": "rule *=cuda"},
            {
                "name": "head",
                "op": "hexir.softmax",
                "device": "cpu",
                "reason": "rule name:head=cpu",
            },
        ],
        "transfers": [
            {"value": "x", "from": "cpu", "to": "cuda", "bytes": 4 * 16 * 4},
            {"value": odd, "from": "cuda", "to": "cpu", "bytes": 4 * 32 * 4},
        ],
        # On a GPU each tensor is padded to 256 bytes: w, b, x and r.
        "peak_bytes": {"cpu": 512, "cuda": 2048 + 256 + 256 + 512},
    }
    hexir_main(*flags)
    unbounded = json.loads((tmp_path / "plan.json").read_text())
    assert unbounded["transfers"][0]["bytes"] == "64 * batch"
    assert unbounded["peak_bytes"]["cuda"] is None


def test_every_kind_of_name_stays_text(hexir_main, tmp_path):
    write_oddly_named_model(tmp_path / "odd.onnx")
    flags = ["odd.onnx", "-emit=placement", "-placement=*=cuda", "-storage=*=texture2d"]
    hexir_main(*flags, "-o=plan.json")
    plan = json.loads((tmp_path / "plan.json").read_bytes().decode("ascii"))
    inputs, nodes = ([f"{kind} {name}" for name in ODD_NAMES] for kind in ("in", "node"))
    assert [op["name"] for op in plan["ops"]] == nodes
    assert [copy["value"] for copy in plan["transfers"]] == inputs + nodes
    assert {stored["value"] for stored in plan["storage"]} == {*inputs, *nodes}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["odd.onnx", "plan.json"]
    table = hexir_main(*flags).stdout
    assert "node \\x1b[2J" in table
    assert table.replace("\n", "").isprintable()


def test_a_bounce_gets_a_warning_whose_advice_ends_it(hexir_main):
    flags = ["-", "-emit=placement", "-placement=hexir.linear=cuda"]
    large = LAYERS.replace("64", "1024")
    warning = hexir_main(*flags, input=large).stderr
    # Three copies of 4 MiB, at 10 us and 12 GB/s each.
    assert (
        "bounce between cpu and cuda: 3 transfers of 12.0 MiB cost an estimated 1.1 ms" in warning
    )
    advice = warning.split("'")[1]
    assert hexir_main(*flags, f"-placement={advice}", input=large).stderr == ""


def test_verify_passes_and_prints_nothing_of_the_programs(hexir_main, cuda_sim):
    done = hexir_main("-", "-verify", "-placement=*=cuda", input=EVERY_KIND_OF_RESULT)
    assert done.stdout.startswith("4 kernel calls agree with NumPy")
    assert cuda_sim.counters()["launches"] == 4


def test_verify_refuses_what_would_not_fit_in_memory(hexir_main, monkeypatch):
    small = dataclasses.replace(host.devices()[0], total_bytes=1 << 20)
    monkeypatch.setattr(host, "devices", lambda: [small])
    refusal = hexir_main("-", "-verify", input=LAYERS.replace("64", "512"), status=1).stderr
    # Five tensors of 1 MiB, and four temporaries of 2 MiB.
    assert "needs about 13.0 MiB, and this machine has 1.0 MiB" in refusal


def test_verify_names_the_first_nan(hexir_main, tmp_path):
    text = LAYERS.replace("hexir.tanh", "hexir.log")
    assert (
        "a NaN first appears in 'squash' (hexir.log)"
        in hexir_main("-", "-verify", input=text).stdout
    )
    np.save(tmp_path / "positive.npy", np.full((64, 64), 0.5, np.float32))
    assert "NaN" not in hexir_main("-", "-verify", "-input=arg0=positive.npy", input=text).stdout


@pytest.fixture
def faulty_gpu(cuda_sim):
    """The second launch, which computes `second`, stores wrong values."""
    return cuda_sim.environment(corrupt=2)


def test_verify_names_a_faulty_kernel_and_writes_nothing(hexir_cli, faulty_gpu, tmp_path):
    flags = ["-", "-verify", "-placement=*=cuda", "-emit=hxb", "-o", tmp_path / "m.hxb"]
    error = hexir_cli(*flags, input=LAYERS, env=faulty_gpu, status=1).stderr.splitlines()[-1]
    assert error.startswith("hexir: error: 'second' (kernel linear_")
    assert not (tmp_path / "m.hxb").exists()


def test_selftest_names_a_faulty_kernel(hexir_main, hexir_run, cuda_sim, faulty_gpu):
    hexir_main("-", "-emit=hxb", "-placement=*=cuda", "-cpu=native", input=LAYERS)
    hexir_run("out.hxb", "--selftest", env=cuda_sim.environment())
    done = hexir_run("out.hxb", "--selftest", env=faulty_gpu, status=1)
    verdict = done.stdout + done.stderr
    assert [name for name in ("squash", "second", "shares") if name in verdict] == ["second"]
