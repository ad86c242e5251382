"""The same input gives the same bytes, whatever the process, its folder and its cores."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

# Two sizes, a branch, a size from data, and kernels of most kinds.
MODEL = """<ir_version: 8, opset_import: ["" : 17]>
mixed (float[batch, 16, 8, 8] image, float[batch, length, 64] words) => (float[] y, float[] count) {
  features = Conv <pads = [1, 1, 1, 1]> (image, filter)
  active = Relu(features)
  keys = Reshape(active, shape)
  scores = MatMul(words, keys)
  shares = Softmax(scores)
  mixed = MatMul(shares, values)
  normal = LayerNormalization(mixed, gain)
  wide = MatMul(normal, weight)
  total = ReduceSum <keepdims = 0> (wide)
  flag = Greater(total, zero)
  y = If (flag) <
    then_branch = up () => (float[] up) { up = Tanh(wide) },
    else_branch = down () => (float[] down) { down = Neg(wide) }>
  places = NonZero(words)
  count = ReduceMax <keepdims = 0> (places)
}"""
WEIGHTS = {"filter": (16, 16, 3, 3), "values": (16, 32), "gain": 32, "weight": (32, 64), "zero": ()}
BOUNDS = ["-dim=batch=1..2", "-dim=length=1..64"]
EAGER_GPU = {"cuda": {"launch_us": 0}, "transfer": {"latency_us": 0, "gb_per_s": 1000}}
AUTO = [*BOUNDS, "-placement=auto", "-costs=eager.json"]
COMMANDS = {
    "cpu": ["-emit=hxb", "-cpu=x86-64-v3,aarch64"],
    "cuda": ["-emit=hxb", "-placement=*=cuda,hexir.layer_norm=cpu", "-precision=f16"],
    "vulkan": ["-emit=hxb", *BOUNDS, "-placement=*=vulkan", "-storage=*=texture2d"],
    "budgets": ["-emit=hxb", *AUTO, "-memory=cuda=40KiB", "-memory=cuda=1MiB,vulkan=1MiB"],
    "report": ["-emit=report", *AUTO],
}
ON_SOME_CORES = """
import os, sys
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv.pop(1))])
from hexir.cli.compiler import command
command()
"""


def write_sources(folder):
    model, random = onnx.parser.parse_model(MODEL), np.random.default_rng(0)
    arrays = {name: random.standard_normal(shape, np.float32) for name, shape in WEIGHTS.items()}
    arrays["shape"] = np.array([0, 64, 16])
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in arrays.items())
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    (folder / "eager.json").write_text(json.dumps(EAGER_GPU))


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_two_processes_write_the_same_bytes(name, tmp_path):
    here, there = tmp_path / "a", tmp_path / "another földer"
    write_sources(here)
    shutil.copytree(here, there)
    runs = [(here, "model.onnx", "1", 1), (there, there / "model.onnx", "2", os.cpu_count())]
    for folder, model, seed, cores in runs:
        flags = ["-cpu=native", *COMMANDS[name]] if name != "cpu" else COMMANDS[name]
        line = [sys.executable, "-c", ON_SOME_CORES, str(cores), model, *flags, "-o", "out"]
        environment = {**os.environ, "PYTHONHASHSEED": seed, "TMPDIR": str(folder)}
        done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    assert (here / "out").read_bytes() == (there / "out").read_bytes()
