"""A module with dynamic products on a GPU has variants for ranges of sizes. CUDA is the simulator."""

import json

import numpy as np
import onnx
import pytest

import hexir
from hexir import pipeline
from hexir.dialect.context import ir_context
from hexir.frontend.onnx import import_model
from hexir.hxb import ImageFormat
from hexir.options import Options

from support import simulator
from support.onnx_models import assert_close, onnx_runtime, parse, random_array

pytestmark = pytest.mark.filterwarnings("ignore:.*compiled the PTX")

# The branch gives each variant labels, and arenas of another sort.
MODEL = parse(
    """(float[n, 32] x, bool flag) => (float[n, 32] y) {
        p = MatMul(x, w)
        y = If(flag) <then_branch = g1 () => (float[n, 32] a) { a = Relu(p) },
                      else_branch = g2 () => (float[n, 32] b) { b = Identity(p) }>
    }""",
    w=random_array((32, 32)),
)
DIMS = {"n": (1, 40)}


def inputs_with(rows):
    return {"x": random_array((rows, 32)), "flag": np.array(rows % 2 == 0)}


def built(dims):
    with ir_context():
        options = Options.parse(placement="*=cuda", cpu="native")
        return pipeline.compile_module([import_model(MODEL, dims)], options)


def test_every_variant_is_right_on_its_gpu_and_on_the_cpu(device, tmp_path):
    gpu = "cuda" if device == "cpu" else device
    hexir.compile(MODEL, dims=DIMS, placement=f"*={gpu}", cpu="native").save(tmp_path / "m.hxb")
    module = hexir.load(tmp_path / "m.hxb", device=device)
    for inputs in map(inputs_with, (1, 4, 5, 32, 33, 40, 2)):
        assert_close(module.run(inputs), onnx_runtime(MODEL, inputs))


def test_variants_share_weights_arenas_and_the_cpus_code():
    one, three = built({"n": (33, 40)}), built(DIMS)
    # Only the product of a few rows gets another configuration.
    assert [x.name for x in three.kernels] == [*(x.name for x in one.kernels), "linear_0_to4"]

    def shared(module):
        (plan,) = module.functions[0].plans
        code = [image.data for image in module.images if image.format == ImageFormat.ELF]
        return len(module.weights), plan.arenas, [need.peak_bytes for need in plan.needs], code

    assert shared(three) == shared(one)


@pytest.mark.parametrize(("rows", "kernel"), [(4, "linear_0_to4"), (5, "linear_0")])
def test_the_tools_follow_the_variant_that_runs(rows, kernel, hexir_main, hexir_run, cuda_sim):
    onnx.save(MODEL, "m.onnx")
    for name, array in inputs_with(rows).items():
        np.save(name, array)
    flags = ["m.onnx", "-placement=*=cuda", "-dim=n=1..40", "-cpu=native"]
    hexir_main(*flags, "-emit=hxb", "-o", "m.hxb")
    given = ["m.hxb", "--input=x=x.npy", "--input=flag=flag.npy"]
    hexir_run(*given, "--trace=t.json", env=simulator.environment())
    with open("t.json") as file:
        events = [x for x in json.load(file)["traceEvents"] if x.get("cat") == "kernel"]
    assert events[0]["name"] == kernel
    assert "passed" in hexir_run(*given, "--selftest", env=simulator.environment()).stdout
    assert kernel in hexir_run("m.hxb", "--inspect").stdout
    assert "kernels on cuda" in hexir_main(*flags, "-emit=report", "-trace=t.json", "-o=-").stdout
    assert "with NumPy" in hexir_main(*flags, "-verify", "-input=x=x.npy").output
