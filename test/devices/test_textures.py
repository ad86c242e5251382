"""Which tensors become textures, and that kernels read and write them rightly."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from hexir.cli import compiler
from hexir.dialect import ops
from hexir.dialect.types import BOOL, F16, F32, I64, U8

from conformance.framework import (
    Case,
    check_cases,
    check_results,
    compile_cases,
    expected_of,
    inputs_of,
    load,
)
from conformance.graphs import attention, conv, dense, flipped
from conformance.op_cases import FAMILIES
from support.vulkan import disassemble


def two_layers(g, x):
    """The second is narrower, so its texture is a corner of the first one's."""
    return conv(4, stride=2)(g, conv(8)(g, conv(16)(g, x)))


def reshaped_between(g, x):
    return g(ops.Softmax(), g.reshape(dense(24)(g, x), (4, 36)))


CASES = {
    "convolutions": Case(two_layers, [(1, 6, 6, 8)]),
    "three_channels": Case(conv(8, pad=0), [(1, 6, 6, 3)]),
    "halves": Case(dense(12), [(7, 8)], F16),
    "bytes": Case(ops.Less(), [(3, 20), (3, 20)], U8),
    "select": Case(ops.Select(), [(8,), (3, 8), (3, 8)], [BOOL, F32, F32]),
    "bounded": Case(dense(8), [("n9", 12)]),
    "reshaped": Case(reshaped_between, [(6, 8)]),
    "transposed": Case(flipped, [(36, 40)]),
    "gather": Case(ops.Gather(1), [(3, 100), (12,)], [F32, I64]),
    "row_sums": Case(ops.Reduce("sum", (1,)), [(8, 64)]),
    "scan": Case(lambda g, x: g(ops.Neg(), g(ops.Scan(), x)), [(4, 9)]),
    "attention": Case(attention, [(2, 8, 8)] * 3),
}
IN_TEXTURES = {"storage": "*=texture2d"}


def test_kernels_read_and_write_textures(device, request):
    def bounded(g, x):
        g.program.bounds = {"n9": (1, 20)}
        return CASES["bounded"].build(g, x)

    cases = {**CASES, "bounded": Case(bounded, CASES["bounded"].inputs)}
    gpu = "vulkan" if device == "cpu" else device  # On the CPU, it is the fallback that runs.
    module = load(compile_cases(cases, placement=f"*={gpu}", **IN_TEXTURES), device)
    inputs = inputs_of(cases)
    for rows in (2, 9, 9, 9, 3):
        given = {**inputs, "bounded.0": inputs["bounded.0"][:rows]}
        check_results(cases, module.run(given), expected_of(cases, given))
    if device == "cuda":
        kernels = request.getfixturevalue("cuda_sim").counters()["kernels"]
        convolutions = [counts for name, counts in kernels.items() if name.startswith("conv")]
        assert len(convolutions) == 4
        assert all(x["texture_reads"] and x["surface_writes"] for x in convolutions)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["types", "movement", "reductions"])
@pytest.mark.parametrize("device", ["cuda", "vulkan"], indirect=True)
def test_ops_in_textures(device, family):
    check_cases(FAMILIES[family], device, **IN_TEXTURES)


def test_one_kernel_mixes_both_kinds(vulkan):
    compile_cases(
        {"y": CASES["convolutions"]}, placement="*=vulkan", storage="hexir.conv=texture2d"
    )
    first, second, *_ = map(disassemble, vulkan)
    assert "OpImageRead" not in first
    for word in ("OpImageRead", "OpImageWrite", "%buffer"):
        assert word in second


def test_selftest_reads_textures_back(vulkan, hexir_run, tmp_path):
    path = tmp_path / "model.hxb"
    path.write_bytes(
        compile_cases({"y": CASES["convolutions"]}, placement="*=vulkan", **IN_TEXTURES)
    )
    np.save(tmp_path / "x.npy", inputs_of({"y": CASES["convolutions"]})["y.0"])
    hexir_run(path, "--device=vulkan", "--selftest", f"--input=y.0={tmp_path / 'x.npy'}")


@pytest.fixture
def explain(tmp_path):
    def run(body, *flags, kind="tensor<8x8xf32>"):
        source = f"func.func @main(%x: T) -> T {{\n{body}\n  return %y : T\n}}".replace("T", kind)
        flags = "-placement=*=vulkan", *flags, "-emit=placement", "-o", str(tmp_path / "plan.json")
        done = CliRunner().invoke(compiler.command, ["-", *flags], input=source)
        assert done.exit_code == 0, done.output
        return [tuple(row.values()) for row in json.loads(Path(flags[-1]).read_text())["storage"]]

    return run


def test_the_rest_is_inferred_with_no_conversion(explain):
    body = """
      %a = hexir.softmax %x : T
      %b = hexir.softmax %a : T
      %c = hexir.linear %b, %x {storage = "texture2d"} : (T, T) -> T
      %d = hexir.softmax %c : T
      %y = hexir.linear %c, %d : (T, T) -> T"""
    assert explain(body)[1:] == [
        ("a", "buffer", "default"),
        ("b", "texture2d", "it feeds a texture"),
        ("c", "texture2d", "storage attribute"),
        ("d", "buffer", "default"),
        ("y", "buffer", "default"),
    ]


def test_the_last_rule_for_any_fused_op_decides(explain):
    body = "%p = hexir.linear %x, %x : (T, T) -> T\n%y = hexir.relu %p : T"
    assert explain(body, "-storage=*=buffer,hexir.linear=texture2d") == [
        ("arg0", "buffer", "rule *=buffer"),
        ("y", "texture2d", "rule hexir.linear=texture2d"),
        ("y", "buffer", "converted, for a transfer or a custom kernel"),
    ]


@pytest.mark.parametrize(
    ("kind", "flags", "reason"),
    [
        ("tensor<8x8xf64>", [], "no texture holds float64"),
        ("tensor<3x5xf32>", [], "its last axes do not make whole texels of 4 elements"),
        ("tensor<9000x9000xf32>", [], "it fits in no texture of up to 4096 by 4096 texels"),
        ('tensor<?x8xf32, ["n", 8]>', [], "n has no bounds"),
        ('tensor<?x8xf32, ["n", 8]>', ["-dim=n=0..5"], "it can be empty"),
        ("tensor<8x8xf32>", ["-placement=*=cpu"], "it is computed on the CPU"),
    ],
)
def test_what_cannot_be_a_texture_says_why(explain, kind, flags, reason):
    rows = explain("%y = hexir.relu %x : T", "-storage=*=texture2d", *flags, kind=kind)
    assert rows[-1] == ("y", "buffer", f"not a texture: {reason}")


def test_an_unknown_storage_is_an_error(hexir_cli):
    source = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = hexir.relu %x {storage = "texture"} : tensor<4xf32>
      return %y : tensor<4xf32> }"""
    done = hexir_cli("-", "-emit=placement", input=source, status=1)
    assert "unknown storage 'texture'; did you mean" in done.stderr


def test_the_mgpu_stages_refuse_textures():
    source = "func.func @main(%x: T) -> T { %y = hexir.relu %x : T return %y : T }"
    flags = ["-", "-placement=*=cuda", "-storage=*=texture2d", "-emit=llvm"]
    done = CliRunner().invoke(compiler.command, flags, input=source.replace("T", "tensor<4xf32>"))
    assert done.exit_code == 1
    assert "know no textures" in done.output
