"""Weights pass through the compiler one at a time."""

import os
import tracemalloc

import numpy as np
import onnx
import pytest

import hexir

from support.onnx_models import assert_close, parse, random_array

SIDE = 512


@pytest.mark.slow
def test_compiling_holds_few_weights_at_once(tmp_path):
    layers = range(40)
    stored = {f"w{i}": (random_array((SIDE, SIDE), seed=i) / 8).astype(np.float16) for i in layers}
    nodes = " ".join(
        f"t{i} = Transpose(w{i}) c{i} = Cast<to=1>(t{i}) s{i} = Mul(c{i}, scale) "
        f"x{i + 1} = MatMul(x{i}, s{i})"
        for i in layers
    )
    text = f"(float[1, {SIDE}] x0) => (x{len(layers)}) {{ {nodes} }}"
    path, x = tmp_path / "model.onnx", random_array((1, SIDE))
    onnx.save(parse(text, scale=np.float32(0.375), **stored), path, save_as_external_data=True)
    hexir.compile(parse("(float[2] x) => (y) { y = Relu(x) }"), cpu="native")  # For the imports.

    tracemalloc.start()
    try:
        module = hexir.compile(path, cpu="native")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < len(layers) * SIDE * SIDE * 4 / 3

    expected = x
    for weight in stored.values():
        expected = expected @ (weight.T.astype(np.float32) * 0.375)
    module.save(tmp_path / "saved.hxb")
    for each in (module, hexir.load(tmp_path / "saved.hxb")):
        assert_close(each.run({"x0": x}), {f"x{len(layers)}": expected}, 1e-4)


def test_a_weight_that_is_read_twice_at_each_step_folds_in_linear_time():
    nodes = " ".join(f"w{i + 1} = Add(w{i}, w{i})" for i in range(60))
    weight, x = random_array((256, 256)), random_array((256, 256), seed=1)
    model = parse(f"(float[256, 256] x) => (y) {{ {nodes} y = Mul(x, w60) }}", w0=weight)
    result = hexir.compile(model, cpu="native").run({"x": x})["y"]
    np.testing.assert_array_equal(result, x * (weight * 2.0**60))


def test_a_compiled_module_keeps_no_file_open():
    table = random_array((1 << 17,))  # Enough to be mapped.
    model = parse("(int64[1] i) => (y) { y = Gather(table, i) }", table=table)
    before = len(os.listdir("/proc/self/fd"))
    module = hexir.compile(model, cpu="native")
    assert len(os.listdir("/proc/self/fd")) <= before
    assert module.run({"i": np.array([-1])})["y"] == table[-1]
