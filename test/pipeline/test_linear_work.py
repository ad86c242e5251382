"""Work grows linearly with the graph. It is counted in lines of Python; bench/scaling.py has times."""

import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest

import hexir
from bench.growing_graphs import SHAPES
from hexir import pipeline, plan
from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Program
from hexir.dialect.syntax import format_program
from hexir.dialect.types import F32, TensorType
from hexir.frontend import detect
from hexir.options import Options
from hexir.passes.rewriting import operands_of, rewrite
from hexir.plan import allocation

pytestmark = [
    pytest.mark.usefixtures("ir_context"),
    pytest.mark.filterwarnings("ignore:values bounce"),
]

PACKAGE = str(Path(hexir.__file__).parent)


def lines_run(action):
    """By function, so that the linear work of the rest cannot hide a quadratic one."""
    counts = Counter()

    def count(frame, *_):
        counts[frame.f_code] += 1
        return count

    previous = sys.gettrace()
    sys.settrace(lambda frame, *_: count if frame.f_code.co_filename.startswith(PACKAGE) else None)
    try:
        action()
    finally:
        sys.settrace(previous)
    return counts


def plan_module(path, shape):
    """All that sees the whole graph. A target sees one kernel at a time."""
    options = Options.parse(**dict(flag[1:].split("=", 1) for flag in shape.flags))
    (placed,) = pipeline.make_plans([detect.read_file(path, {})], options)
    pipeline.run_to_linalg(placed.program, options)
    plan.build_module([[plan.CompiledPlan(placed.program, [], defaultdict(lambda: (1, 1, 1)))]])


def case(name, suffix):
    is_quick = suffix == ".onnx" and name in ("all-live", "many-users")
    return pytest.param(name, suffix, marks=() if is_quick else pytest.mark.slow)


@pytest.mark.parametrize(
    ("name", "suffix"),
    [
        *(case(name, ".onnx") for name in SHAPES),
        *(case(name, ".mlir") for name in ("layers", "branches", "symbolic")),
    ],
)
def test_no_function_outgrows_the_graph(name, suffix, tmp_path, monkeypatch):
    # The planner compares pairs up to these limits, which only far larger graphs would reach.
    monkeypatch.setattr(allocation, "_MOST_ALIVE", 2)
    monkeypatch.setattr(allocation, "_MOST_TRIED", 2)
    shape, size = SHAPES[name], 200 if name == "elementwise" else 60

    def write(nodes):
        model = tmp_path / f"{nodes}.onnx"
        model.write_bytes(shape.model(nodes).SerializeToString())
        text = format_program(detect.read_file(model, {}), self_contained=True)
        model.with_suffix(".mlir").write_text(text)
        return model.with_suffix(suffix)

    small, large = write(size), write(4 * size)
    for path in (small, large):
        plan_module(path, shape)  # Fills the caches.
    before = lines_run(lambda: plan_module(small, shape))
    after = lines_run(lambda: plan_module(large, shape))
    assert after.total() > 2 * before.total()
    # Four times the nodes; a quadratic function would do sixteen times the work.
    assert {
        code: (before[code], n) for code, n in after.items() if n > 6 * before[code] + 500
    } == {}


def start(*shape):
    program = Program.create({"x": TensorType(shape, F32)})
    return program, Builder(program), *program.main.inputs


def test_a_rewrite_settles_a_chain_in_one_sweep():
    program, g, y = start(4)
    y = g(ops.Abs(), y)
    for _ in range(100):
        y = g(ops.Sin(), y)
    program.set_outputs({"y": y})
    visits = []

    def rule(g, node):
        """A link takes two steps, and cannot start until the one before it has taken both."""
        visits.append(node.op)
        (x,) = node.operands
        following = {ops.Sin(): ops.Cos(), ops.Cos(): ops.Abs()}.get(node.op)
        return g(following, x) if following and operands_of(x, ops.Abs) else None

    rewrite(program, rule)
    assert [node.op for node in program.main.nodes] == [ops.Abs()] * 101
    assert len(visits) < 5 * 100


def test_a_long_chain_of_views_is_cut_into_kernels():
    """In one kernel, the formula for an index would double with each link."""
    program, g, y = start(16, 16)
    x = expected = np.arange(256, dtype=F32).reshape(16, 16)
    for _ in range(30):
        y = g.transpose(g.reshape(y, (8, 32)), (1, 0))
        expected = expected.reshape(8, 32).T
    program.set_outputs({"y": y})
    trial = program.copy()
    pipeline.run_to_fused(pipeline.make_plans([trial], Options())[0].program, Options())
    assert len(trial.main.find(ops.Dispatch)) > 5
    module = hexir.load(pipeline.compile_program(program, Options.parse(cpu="native")))
    np.testing.assert_array_equal(module.run({"x": x})["y"], expected)


def test_no_pass_recurses_along_a_chain_of_views():
    program, g, y = start(16, 16)
    for _ in range(sys.getrecursionlimit() // 2):
        y = g.transpose(g.reshape(y, (32, 8)), (1, 0))
    program.set_outputs({"y": g(ops.Linear(), g.constant(np.ones((16, 8), F32).cumsum(0)), y)})
    options = Options.parse(placement="*=cuda", precision="f16")
    pipeline.run_to_fused(pipeline.make_plans([program], options)[0].program, options)
    assert program.main.find(ops.Dispatch)[-1].op.kernel.startswith("linear")
