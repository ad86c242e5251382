"""What -emit=llvm prints is a whole program: it is linked with a shim and run on the simulator."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from hexir import pipeline
from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Program
from hexir.dialect.types import F16, F32, I64
from hexir.exports import mgpu
from hexir.options import Options
from hexir.targets.cpu.codegen import run_llvm


@pytest.fixture
def run_ir(cuda_sim, tmp_path):
    def run(llvm_ir):
        code = run_llvm("llc", ["-filetype=obj", "-relocation-model=pic"], llvm_ir.encode())
        (tmp_path / "program.o").write_bytes(code)
        parts = [
            tmp_path / "program.o",
            Path(__file__).with_name("mgpu_shim.c"),
            cuda_sim.library(),
        ]
        subprocess.run(["cc", *parts, "-o", tmp_path / "program"], check=True)
        env = cuda_sim.environment(report=tmp_path / "report.json")
        done = subprocess.run([tmp_path / "program"], env=env, capture_output=True, text=True)
        return done, cuda_sim.read_report(tmp_path / "report.json")

    return run


def llvm_ir_of(build, placement):
    program, options = Program.create({}), Options.parse(placement=placement)
    build(Builder(program))
    program.set_outputs({})
    (plan,) = pipeline.make_plans([program], options)
    pipeline.run_to_linalg(plan.program, options)
    return mgpu.export_llvm_ir(plan.program, Options())


def test_the_demo(run_ir, hexir_cli):
    done, counters = run_ir(hexir_cli("-emit=llvm").stdout)
    assert (done.returncode, done.stdout) == (0, "8.000000 17.000000\n12.000000 14.000000\n")
    assert (counters["launches"], counters["leaks"], counters["violations"]) == (1, {}, [])


def test_a_loop_whose_tensor_grows_and_a_branch(run_ir, ir_context):
    def build(g):
        def double(carried):
            count, x = g(ops.Add(), carried[1], 1), carried[2]
            return [g(ops.Less(), count, 2), count, g.concat([x, g(ops.Mul(), x, 10)], 0)]

        start = [g.constant(np.array(True)), g.scalar(0, I64), g.constant(np.array([1, 2], F32))]
        again, count, x = g.loop(start, double)
        (y,) = g.branch(again, lambda: [x], lambda: [g.slice(x, 0, 0, g.bind(count))])
        for value in (x, g.cast(y, F16), count):
            g.effect(ops.Print(), value)

    done, counters = run_ir(llvm_ir_of(build, "*=cuda,hexir.less=cpu"))
    lines = [list(map(float, line.split())) for line in done.stdout.splitlines()]
    assert lines == [[1, 2, 10, 20, 10, 20, 100, 200], [1, 2], [2]]
    assert counters["launches"] >= 4
    assert (counters["leaks"], counters["violations"]) == ({}, [])


def test_a_bad_index_fails_the_program(run_ir, ir_context):
    def build(g):
        table, rows = g.constant(np.array([1, 2], F32)), g.constant(np.array([0, 5]))
        g.effect(ops.Print(), g(ops.Gather(), table, rows))

    done, _ = run_ir(llvm_ir_of(build, "*=cuda"))
    assert (done.returncode, done.stderr) == (1, "error: an index is out of range\n")
