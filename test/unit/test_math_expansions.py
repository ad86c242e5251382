"""The expansions of `math` ops, run as machine code and compared with wider arithmetic."""

import ctypes
import itertools

import mpmath
import numpy as np
import pytest
from mlir import ir
from mlir.dialects import func
from mlir.execution_engine import ExecutionEngine
from mlir.passmanager import PassManager

from hexir.dialect.types import BF16, F16, F32, F64, U16
from hexir.kernel_lang.math import EXPANSIONS, exp_of_nonpositive, narrow_to_half, widen_half
from hexir.kernel_lang.scalar import Scalar, register_type

pytestmark = pytest.mark.usefixtures("ir_context")

LANES = 8
TO_LLVM = """builtin.module(convert-scf-to-cf, convert-vector-to-llvm, convert-to-llvm,
    reconcile-unrealized-casts)"""


def evaluate(function, arrays, result_dtype, fused=True):
    """Applies a function of Scalars to arrays, a vector at a time."""
    count = len(arrays[0])
    buffers = [np.resize(x, count + -count % LANES) for x in arrays]
    buffers.append(np.empty(len(buffers[0]), result_dtype))
    module = ir.Module.parse(loop_over("body", [x.dtype for x in buffers]))
    with ir.InsertionPoint(module.body):

        @func.FuncOp.from_py_func(*(register_type(x.dtype, LANES) for x in arrays))
        def body(*values):
            return function(*map(Scalar, values, (x.dtype for x in arrays))).value

    module.body.operations[0].erase()
    if not fused:
        unfuse(module)
    PassManager.parse(TO_LLVM).run(module.operation)
    engine = ExecutionEngine(module, opt_level=1)
    words = [len(buffers[0]) // LANES, *(x.ctypes.data for x in buffers)]
    engine.invoke("loop", *(ctypes.pointer(ctypes.c_int64(word)) for word in words))
    return buffers[-1][:count]


def loop_over(body, dtypes):
    *inputs, output = (str(register_type(dtype, LANES)) for dtype in dtypes)
    signature = f"({', '.join(inputs)}) -> {output}"
    pointers = "".join(f", %p{i}: !llvm.ptr" for i in range(len(dtypes)))
    lines = [
        f"%a{i} = llvm.getelementptr %p{i}[%i] : (!llvm.ptr, i64) -> !llvm.ptr, {kind}"
        for i, kind in enumerate([*inputs, output])
    ] + [
        f"%x{i} = llvm.load %a{i} {{alignment = 1}} : !llvm.ptr -> {kind}"
        for i, kind in enumerate(inputs)
    ]
    return f"""
    func.func private @{body}{signature}
    func.func @loop(%n: i64{pointers}) attributes {{llvm.emit_c_interface}} {{
      %zero = arith.constant 0 : i64
      %one = arith.constant 1 : i64
      scf.for %i = %zero to %n step %one : i64 {{
        {" ".join(lines)}
        %y = func.call @{body}({", ".join(f"%x{i}" for i in range(len(inputs)))}) : {signature}
        llvm.store %y, %a{len(inputs)} {{alignment = 1}} : {output}, !llvm.ptr
      }}
      return
    }}"""


def unfuse(module):
    """What a machine without a fused multiply-add does."""

    def split(op):
        if op.name == "llvm.intr.fmuladd":
            a, b, c = (Scalar(value, F32) for value in op.operands)
            with ir.InsertionPoint(op):
                op.result.replace_all_uses_with((a * b + c).value)
        return ir.WalkResult.ADVANCE

    module.operation.walk(split)


def by_mpmath(function, xs):
    with mpmath.workprec(80):
        digits = [mpmath.nstr(function(float(x)), 22) for x in np.clip(xs, -40, 40)]
    return np.array(digits, np.longdouble)


REFERENCES = {
    "arith.remf": np.fmod,
    "math.powf": np.power,
    "math.erf": lambda x: np.copysign(by_mpmath(mpmath.erf, x), x),
    "math.erfc": lambda x: by_mpmath(mpmath.erfc, x),
}
BINARY = {"arith.remf", "math.powf", "math.atan2", "math.copysign"}


def special_values(dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, limits.eps, 0.5, 1 - limits.epsneg, 1]
    sizes += [1 + limits.eps, 1.5, 2, 3, 2**limits.nmant + 1, limits.max, np.inf]
    return np.array([*sizes, *(-np.array(sizes, float)), np.nan], dtype)


def any_floats(rng, dtype, count):
    return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)


def arguments(name, dtype):
    rng = np.random.default_rng(0)
    count = 200 if "erf" in name else 20_000
    largest_log = np.log(np.finfo(dtype).max)
    reaches = (1e-3, 1, 4, 10, 28, 1.2 * largest_log, 1e4, 1e7)
    x = np.concatenate([rng.uniform(-reach, reach, count).astype(dtype) for reach in reaches])
    x = np.concatenate([x, any_floats(rng, dtype, count), 1 + x[:count], special_values(dtype)])
    if name in ("math.sin", "math.cos", "math.tan"):
        turns = np.concatenate([np.arange(10_000), rng.integers(0, 10**7, count)])
        hardest = 6381956970095103 * 2.0**797 if dtype == F64 else 16367173 * 2.0**72
        x = np.concatenate([x, np.append(turns * np.pi / 2, hardest).astype(dtype)])
    if name not in BINARY:
        return [x]
    pairs = [(x, rng.permutation(x)), (x, x[::-1].round()), (x[1:], x[:-1])]
    pairs.append(np.array(list(itertools.product(special_values(dtype), repeat=2))).T)
    if name == "math.powf":
        pairs.append((abs(x), rng.uniform(-largest_log, largest_log, len(x)) / np.log(abs(x))))
    return [np.concatenate(side).astype(dtype) for side in zip(*pairs, strict=True)]


def assert_within(ulps, got, expected, inputs):
    """Subnormal results may be off by the smallest normal number."""
    limits = np.finfo(got.dtype)
    rounded = expected.astype(got.dtype)
    error = abs(got - expected) / abs(expected) / limits.eps
    is_close = (error <= ulps) | ((abs(expected) < limits.tiny) & (abs(got) <= limits.tiny))
    is_right = (is_close | (got == rounded)) & (np.signbit(got) == np.signbit(rounded))
    wrong = ~(is_right | (np.isnan(got) & np.isnan(expected)))
    assert not wrong.any(), [column[wrong][:5] for column in (*inputs, got, rounded)]


def allowed_ulps(name, dtype, fused):
    if name == "math.erfc" and not fused:
        return 40 if dtype == F32 else 300  # The square of the argument is rounded.
    if name == "math.powf":
        return 5 if dtype == F32 else 40
    return 5


@pytest.mark.parametrize("fused", [True, False], ids=["fused", "unfused"])
@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize("name", EXPANSIONS)
def test_accuracy(name, dtype, fused):
    short = name.removeprefix("math.")
    reference = REFERENCES.get(name) or getattr(np, short)
    with np.errstate(all="ignore"):
        inputs = arguments(name, dtype)
        quiet = [np.where(np.isnan(x), np.nan, x) for x in inputs]
        expected = reference(*(x.astype(F64 if dtype == F32 else np.longdouble) for x in quiet))
        got = evaluate(EXPANSIONS[name], quiet, dtype, fused)
        if name == "arith.remf":
            np.testing.assert_array_equal(got, expected.astype(dtype))
        assert_within(allowed_ulps(name, dtype, fused), got, expected, quiet)


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_exp_of_nonpositive(dtype, fused):
    x = np.concatenate([-np.geomspace(1e-9, 1e4, 50_000), [np.nan, -1e30, -np.inf, 0]]).astype(
        dtype
    )
    got = evaluate(exp_of_nonpositive, [x], dtype, fused)
    np.testing.assert_allclose(got, np.exp(x.astype(F64)), 1e-5, np.finfo(dtype).tiny)
    assert list(got[-3:]) == [0, 0, 1]


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_tanh_and_erf_end_at_exactly_one(dtype):
    x = np.geomspace(1, 1e30, 50_000).astype(dtype)
    for name in ("math.tanh", "math.erf"):
        got = evaluate(EXPANSIONS[name], [x], dtype)
        assert (got <= 1).all()
        assert (got[x > 20] == 1).all()


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_small_powers_of_integers_are_exact(dtype):
    pairs = [(x, y) for x in range(-40, 41) for y in range(20) if abs(x**y) < 2**20]
    got = evaluate(EXPANSIONS["math.powf"], list(np.array(pairs, dtype).T.copy()), dtype)
    assert got.tolist() == [x**y for x, y in pairs]


@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
def test_halves_convert_as_numpy_does(dtype):
    every = np.arange(1 << 16).astype(U16)
    with np.errstate(all="ignore"):
        values = every.view(dtype).astype(F32)
        assert_same(evaluate(lambda bits: widen_half(bits, dtype), [every], F32), values)
        ties = (values[1:].astype(F64) / 2 + values[:-1] / 2).astype(F32)
        beside = [np.nextafter(ties, np.float32(end)) for end in (-np.inf, np.inf)]
        others = any_floats(np.random.default_rng(0), F32, 100_000)
        x = np.concatenate([values, ties, *beside, others, np.float32([65519.996, 65520])])
        got = evaluate(lambda x: narrow_to_half(x, dtype), [x], U16)
        assert_same(got.view(dtype).astype(F32), x.astype(dtype).astype(F32))


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected)
    assert (np.signbit(got) == np.signbit(expected))[~np.isnan(got)].all()
