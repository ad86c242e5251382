"""Shaders compute with 64-bit integers exactly, and yet need no device that has them."""

import numpy as np
import onnx
import pytest

import hexir
from hexir.dialect import ops
from hexir.dialect.types import F32, I8, I32, I64, U32, U64

from conformance.framework import Case, check_cases
from support.vulkan import disassemble


def numbers(dtype):
    """Some of every length, and those around the powers of two and the ties of f32."""
    generator = np.random.default_rng(0)
    lengths = [int(generator.integers(1 << 64, dtype=U64)) >> n for n in range(64)]
    edges = [1 << n for n in (0, 16, 31, 32, 33, 48, 63, 64)]
    edges += [((1 << 24) + tie) << n for tie in (1, 3) for n in (0, 8, 23, 24, 38)]
    near = [sign * (x + step) for x in edges for step in (-1, 0, 1) for sign in (1, -1)]
    return np.array([x % (1 << 64) for x in lengths + near], U64).astype(dtype)


def exactly(dtype, largest):
    return 0, 0


def need_int64(images):
    return [x.entries[0].kernel for x in images if "OpCapability Int64" in disassemble(x)]


@pytest.mark.parametrize("dtype", [I64, U64], ids=str)
def test_arithmetic(vulkan, dtype):
    x = numbers(dtype)
    binary = ops.Add(), ops.Sub(), ops.Mul(), ops.Div(), ops.Rem(), ops.Less(), ops.Max()
    cases = {str(op): Case(op, [x[:-1, None], x[:-1]]) for op in binary}
    for op in (ops.ShiftLeft(), ops.ShiftRight()):
        cases[str(op)] = Case(op, [x[:, None], np.arange(68, dtype=dtype)])
    for other in (F32, I8, I32, U32):
        fitting = x // 2 if other == F32 else x
        cases[f"to {other}"] = Case(ops.Cast(other), [x], tolerance=exactly)
        cases[f"from {other}"] = Case(ops.Cast(dtype), [fitting.astype(other)])
    check_cases(cases, "vulkan")
    assert not need_int64(vulkan)


def test_loops_branches_and_workgroup_memory(vulkan):
    x = numbers(I64).reshape(4, -1)
    cases = {
        "sums": Case(ops.Reduce("sum", (1,)), [np.tile(x, 8)]),
        "scan": Case(ops.Scan(), [x]),
        "sort": Case(ops.ArgSort(), [(2, 70)]),
        "gather": Case(ops.Gather(0), [("n100", 3), (7,)], [F32, I32]),
    }
    check_cases(cases, "vulkan")
    assert not need_int64(vulkan)


def test_a_model_in_f32_needs_no_other_type_for_its_sizes_and_positions(vulkan):
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 19]>
        sizes (float[1, n] x) => (mean, doubled, peak) {
          mean = ReduceMean(x)
          scales = Constant<value = float[2] {1, 2}>()
          doubled = Resize(x, , scales)
          peak = Hardmax(x)
        }""")
    x = np.float32([[1, 5, 3]])
    found = hexir.compile(model, placement="*=vulkan", device="vulkan", cpu="native").run({"x": x})
    assert [y.tolist() for y in found.values()] == [[[3]], [[1, 1, 5, 5, 3, 3]], [[0, 1, 0]]]
    assert not need_int64(vulkan)
    assert "Float64" not in "".join(map(disassemble, vulkan))
