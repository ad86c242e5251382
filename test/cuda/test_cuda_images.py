"""Which code a module carries for which chips, and what -precision does to it."""

import re

import numpy as np
import pytest

from hexir import HexirError, pipeline
from hexir.dialect import ops
from hexir.dialect.types import BF16, F16, F32, I64, U8
from hexir.hxb import ImageFormat
from hexir.options import Options
from hexir.targets import cuda
from hexir.targets.cuda import codegen, ptxas

from conformance.framework import Case, build, compile_cases, inputs_of, load, run_cases
from conformance.graphs import dense, linear
from conformance.schedule_cases import PLAIN
from conformance.tolerances import assert_close

needs_ptxas = pytest.mark.skipif(not ptxas.find(), reason="needs ptxas")


def product(dtype):
    return {"y": Case(linear, [(40, 32), (32, 32)], dtype)}


def lowered(cases, bounds=None):
    program, options = build(cases), Options.parse(placement="*=cuda")
    program.bounds = bounds or {}
    (plan,) = pipeline.make_plans([program], options)
    pipeline.run_to_linalg(plan.program, options)
    return plan.program


@pytest.mark.parametrize(
    ("dtype", "chips", "headers"),
    [
        (F32, ["sm_90", "sm_75"], [("6.3", "sm_75")]),
        (F16, ["sm_86"], [("7.0", "sm_80")]),
        (F16, ["sm_75", "sm_90"], [("6.5", "sm_75"), ("7.0", "sm_80")]),
        (BF16, ["sm_75"], [("6.3", "sm_75")]),
    ],
)
def test_ptx_is_for_the_oldest_chip_that_has_its_instructions(ir_context, dtype, chips, headers):
    images = cuda.compile(lowered(product(dtype)), Options(gpu_chips=tuple(chips))).images
    texts = [image.data.decode() for image in images if image.format == ImageFormat.PTX]
    assert [
        re.match(r"\.version (\S+)\n\.target (\S+)", text).groups() for text in texts
    ] == headers


@needs_ptxas
@pytest.mark.parametrize(
    ("chip", "offered"),
    [
        ("sm_75", ["cubin sm_75", "ptx sm_75"]),
        ("sm_89", ["cubin sm_86", "cubin sm_80", "ptx sm_80"]),
        ("sm_90", ["ptx sm_80"]),
    ],
)
def test_the_best_image_is_offered_first(
    several_chips, hexir_run, cuda_sim, tmp_path, chip, offered
):
    env = cuda_sim.environment(chip=chip, report=tmp_path / "report.json")
    hexir_run(several_chips, "--device=cuda", "--selftest", env=env)
    images = cuda_sim.read_report(tmp_path / "report.json")["images"]
    assert [f"{image['kind']} {image['chip']}" for image in images][: len(offered)] == offered


@pytest.fixture(scope="module")
def several_chips(tmp_path_factory):
    path = tmp_path_factory.mktemp("chips") / "m.hxb"
    path.write_bytes(compile_cases(product(BF16), gpu_chip="sm_80,sm_75,sm_86"))
    return path


def test_a_chip_that_is_too_old_is_told_how_to_compile(hexir_run, cuda_sim, tmp_path):
    (tmp_path / "m.hxb").write_bytes(compile_cases(product(F16)))
    env = cuda_sim.environment(chip="sm_75")
    done = hexir_run(tmp_path / "m.hxb", "--device=cuda", status=1, env=env)
    assert "-gpu-chip=sm_75" in done.stderr


@needs_ptxas
def test_supplied_ptx_joins_the_generated_kernels_in_one_file(ir_context):
    supplied = "// Mine\n.version 7.8\n.target sm_75\n.address_size 64\n.entry mine() { ret; }\n"
    generated = cuda.ptx(lowered(product(F16)), Options())
    linked = codegen.link([codegen.Ptx(generated), codegen.Ptx(supplied)])
    assert linked.isa == codegen.Isa(chip=80, version=78)
    cubin = ptxas.assemble(ptxas.find(), linked.text, "sm_86")
    assert b".text.mine" in cubin
    assert b".text.linear_0" in cubin


def test_a_module_is_the_same_each_time():
    assert compile_cases(product(F16)) == compile_cases(product(F16))


def test_without_ptxas_there_is_only_ptx(ir_context, monkeypatch):
    monkeypatch.setattr(ptxas, "find", lambda: None)
    images = cuda.compile(lowered(product(F32)), Options()).images
    assert [image.format for image in images] == [ImageFormat.PTX]


@pytest.mark.parametrize(
    ("value", "message"),
    [("/no/ptxas", "which is no program"), ("false", "cannot assemble for sm_86")],
)
def test_a_bad_ptxas_is_explained(monkeypatch, value, message):
    monkeypatch.setenv(ptxas.VARIABLE, value)
    with pytest.raises(HexirError, match=message):
        compile_cases(product(F32))


@pytest.mark.parametrize(
    ("rows", "bounds", "is_narrow"),
    [
        (1000, None, True),
        (262144, None, False),
        ("n9", None, False),
        ("n9", {"n9": (1, 1000)}, True),
    ],
)
def test_indices_have_32_bits_only_if_the_sizes_are_sure_to_fit(
    ir_context, rows, bounds, is_narrow
):
    cases = {
        "y": Case(lambda g, *operands: g(ops.Gather(), *operands), [(rows, 8960), (3,)], [U8, I64])
    }
    text = cuda.ptx(lowered(cases, bounds), Options())
    assert bool(re.search(r"m(ul|ad)\.lo\.s64\s[^;]*\b8960\b", text)) != is_narrow


def test_bounds_may_multiply_to_more_than_a_float_holds(cuda_sim):
    names = [f"n{'0' * zeros}2" for zeros in range(18)]

    def sum_of_products(g, a, b):
        g.program.bounds = dict.fromkeys(names, (1, (1 << 63) - 1))
        column, row = g.reshape(a, (a.type.size, 1)), g.reshape(b, (b.type.size,))
        return g(ops.Reduce("sum", (0, 1)), g(ops.Mul(), column, row))

    assert_close(*run_cases({"y": Case(sum_of_products, [names[:9], names[9:]], I64)})["y"])


def test_f32_keeps_all_its_bits(cuda_sim):
    a, cases = np.full((64, 64), 1 + 2**-12, F32), {"y": Case(linear, [(64, 64)] * 2)}
    found = load(compile_cases(cases)).run({"y.0": a, "y.1": np.eye(64, dtype=F32)})["y"]
    np.testing.assert_array_equal(found, a)


@pytest.mark.parametrize(("precision", "bits"), [("tf32", 11), ("f16", 11), ("bf16", 8)])
def test_a_lower_precision_rounds_the_operands_but_sums_in_f32(cuda_sim, precision, bits):
    cases = {"y": Case(linear, [(8, 4096), (4096, 8)]), "layer": Case(dense(24), [(20, 64)])}
    # Rounding takes each factor to 1, and a sum in 16 bits would stop growing before 4096.
    nearly_one = {
        "y.0": np.full((8, 4096), 1 - 2.0 ** -(bits + 3), F32),
        "y.1": np.ones((4096, 8), F32),
    }
    found = load(compile_cases(cases, precision=precision)).run(inputs_of(cases) | nearly_one)
    np.testing.assert_array_equal(found["y"], np.full((8, 8), 4096, F32))
    assert_close(
        *run_cases({"layer": cases["layer"]}, precision=precision)["layer"], 2.0 ** -(bits - 2)
    )


def test_ptx_leaves_nothing_to_ptxas_that_the_simulator_cannot_see(ir_context):
    """ptxas fuses a mul and an add that name no rounding, and without .maxntid it may use more
    registers than a whole block can have."""
    names = ("tail", "layer_norm", "long_softmax", "double_attention", "sort")
    text = cuda.ptx(lowered({name: PLAIN[name] for name in names}), Options())
    assert "mul.rn.f32" in text
    assert not re.findall(r"\b(?:add|sub|mul)\.f(?:32|64)|\.approx|\.full|\.ftz", text)
    assert text.count(".maxntid") == text.count(".entry") >= len(names)
