"""Single instructions, on edge values and random ones, against NumPy and Python's integers."""

import itertools

import numpy as np
import pytest
from sim_client import isolated, ptx_kernel

bfloat16 = pytest.importorskip("ml_dtypes").bfloat16

COUNT = 1024
DTYPES = {
    **{f"{kind}{bits}": f"u{bits // 8}" for kind in "ub" for bits in (8, 16, 32, 64)},
    **{f"s{bits}": f"i{bits // 8}" for bits in (8, 16, 32, 64)},
    "f16": "f2",
    "f32": "f4",
    "f64": "f8",
    "bf16": bfloat16,
}
FLOAT_EDGES = [0.0, -0.0, 1, -1.5, 2.5, 1e-7, 1e-40, 65520, 3e38, np.inf, -np.inf, np.nan]
rng = np.random.default_rng(0)


def is_float(name):
    return "f" in name


def edges_of(name):
    if is_float(name):
        return FLOAT_EDGES
    limits = np.iinfo(DTYPES[name])
    return [0, 1, 7, 32, 70, limits.max, limits.max - 1, limits.min, limits.max // 2 + 1]


def samples(names):
    """Every pair of edge values, then random ones."""
    edges = list(itertools.product(*map(edges_of, names[:2])))
    for index, name in enumerate(names):
        if is_float(name):
            values = rng.standard_normal(COUNT) * 2.0 ** rng.integers(-20, 20, COUNT)
        else:
            values = np.frombuffer(rng.bytes(8 * COUNT), DTYPES[name])[:COUNT].copy()
            values[::2] >>= rng.integers(0, values.itemsize * 8, COUNT // 2).astype(values.dtype)
        if index < 2:
            values[: len(edges)] = [edge[index] for edge in edges]
        yield values.astype(DTYPES[name])


def execute(gpu, code, names, inputs):
    """Runs `code` with the inputs in a, b and c, and returns d."""
    lines = [".reg .pred p, q; .reg .b16 x, y; .reg .b32 v, w;"]
    for index, (register, name) in enumerate(zip("dabc", names, strict=False)):
        size = np.dtype(DTYPES[name]).itemsize
        lines.append(f".reg .b{max(8 * size, 16)} {register};")
        lines.append(f"mad.wide.u32 %arg{index}, %t, {size}, %arg{index};")
        if index:
            lines.append(f"ld.global.b{8 * size} {register}, [%arg{index}];")
    out = gpu.empty(COUNT, DTYPES[names[0]])
    lines.append(f"{code}; st.global.b{8 * out.like.itemsize} [%arg0], d;")
    gpu.load(ptx_kernel("\n".join(lines), parameters=len(names), version="8.6", target="sm_100"))
    gpu.run("k", out, *map(gpu.upload, inputs), block=COUNT)
    return out.read()


def check_integers(gpu, code, types, meaning):
    """`meaning` works on Python's integers, and gives None where PTX promises nothing."""
    names = types.split()
    inputs = list(samples(names[1:]))
    results = execute(gpu, code, names, inputs)
    for result, *values in zip(results.tolist(), *(x.tolist() for x in inputs), strict=True):
        expected = meaning(*values)
        if expected is not None:
            assert (result - expected) % 256**results.itemsize == 0, (code, values, result)


def check_floats(gpu, code, types, meaning):
    """`meaning` works on arrays of doubles, and is rounded to the result's type."""
    names = types.split()
    with np.errstate(all="ignore"):
        inputs = list(samples(names[1:]))
        results = execute(gpu, code, names, inputs)
        expected = meaning(*(x.astype(np.float64) if is_float(names[1]) else x for x in inputs))
        expected = expected.astype(results.dtype).astype(np.float64)
        np.testing.assert_array_equal(results.astype(np.float64), expected, err_msg=code)


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def signed(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def byte(value, index):
    return value >> 8 * index & 255


@pytest.mark.parametrize("t", ["s16", "u16", "s32", "u32", "s64", "u64"])
@isolated(chip="sm_100")
def test_integer_arithmetic(gpu, t):
    bits = int(t[1:])
    for opcode, meaning in {
        "add": lambda a, b: a + b,
        "sub": lambda a, b: a - b,
        "mul.lo": lambda a, b: a * b,
        "mul.hi": lambda a, b: a * b >> bits,
        "div": lambda a, b: quotient(a, b) if b else None,
        "rem": lambda a, b: a - quotient(a, b) * b if b else None,
        "min": min,
        "max": max,
    }.items():
        check_integers(gpu, f"{opcode}.{t} d, a, b", f"{t} {t} {t}", meaning)
    check_integers(gpu, f"mad.lo.{t} d, a, b, c", f"{t} {t} {t} {t}", lambda a, b, c: a * b + c)
    check_integers(gpu, f"shr.{t} d, a, b", f"{t} {t} u32", lambda a, b: a >> b)
    check_integers(gpu, f"shl.b{bits} d, a, b", f"{t} {t} u32", lambda a, b: a << min(b, 64))
    check_integers(gpu, f"setp.lt.{t} p, a, b; selp.{t} d, a, b, p", f"{t} {t} {t}", min)
    if bits < 64:
        wide = f"{t[0]}{2 * bits}"
        code = f"mad.wide.{t} d, a, b, c"
        check_integers(gpu, code, f"{wide} {t} {t} {wide}", lambda a, b, c: a * b + c)


@isolated(chip="sm_100")
def test_bit_operations(gpu):
    def permute(a, b, c):
        picks = [(byte(b << 32 | a, c >> 4 * i & 7), c >> 4 * i & 8) for i in range(4)]
        return sum((x // 128 * 255 if sign else x) << 8 * i for i, (x, sign) in enumerate(picks))

    def dot(p, q):
        def bytes_of(value, kind):
            return [signed(byte(value, i), 8) if kind == "s" else byte(value, i) for i in range(4)]

        return lambda a, b, c: c + int(np.dot(bytes_of(a, p), bytes_of(b, q)))

    for code, types, meaning in [
        ("not.b64 d, a", "u64 u64", lambda a: ~a),
        ("abs.s32 d, a", "s32 s32", abs),
        ("popc.b64 d, a", "u32 u64", lambda a: a.bit_count()),
        ("clz.b32 d, a", "u32 u32", lambda a: 32 - a.bit_length()),
        ("bfind.s64 d, a", "u32 s64", lambda a: max(a, ~a).bit_length() - 1),
        ("brev.b32 d, a", "u32 u32", lambda a: int(f"{a:032b}"[::-1], 2)),
        ("bfe.u32 d, a, 28, 8", "u32 u32", lambda a: a >> 28),
        ("bfe.s32 d, a, 5, 9", "s32 s32", lambda a: signed(a >> 5, 9)),
        ("bfi.b32 d, a, b, 8, 12", "u32 u32 u32", lambda a, b: b & ~0xFFF00 | a << 8 & 0xFFF00),
        ("shf.l.wrap.b32 d, a, b, c", "u32 " * 4, lambda a, b, c: (b << 32 | a) << c % 32 >> 32),
        ("shf.r.clamp.b32 d, a, b, c", "u32 " * 4, lambda a, b, c: (b << 32 | a) >> min(c, 32)),
        ("lop3.b32 d, a, b, c, 0x6a", "u32 " * 4, lambda a, b, c: a & b ^ c),
        ("prmt.b32 d, a, b, c", "u32 " * 4, permute),
        *((f"dp4a.{p}32.{q}32 d, a, b, c", "s32 " * 4, dot(p, q)) for p in "su" for q in "su"),
        ("prefetch.global.L2 [%arg1]; st.volatile.global.u32 [%arg1], b; fence.acq_rel.gpu;"
         "ld.global.cg.u32 v, [%arg1]; membar.gl; ld.relaxed.gpu.global.u32 w, [%arg1];"
         "ld.volatile.global.u32 d, [%arg1]; mad.lo.u32 d, v, w, d", "u32 " * 3,
         lambda a, b: b * b + b),
        ("atom.acq_rel.gpu.global.inc.u32 v, [%arg1], b; atom.relaxed.sys.global.add.u32 d, [%arg1], 1",
         "u32 " * 3, lambda a, b: 0 if a >= b else a + 1),
        ("mul24.lo.s32 d, a, b", "s32 " * 3, lambda a, b: signed(a, 24) * signed(b, 24)),
        ("add.sat.s32 d, a, b", "s32 " * 3, lambda a, b: max(-(2**31), min(a + b, 2**31 - 1))),
        ("add.cc.u32 v, a, b; addc.u32 d, 0, 0", "u32 " * 3, lambda a, b: (a + b) >> 32),
        ("sub.cc.u32 v, a, b; subc.u32 d, 0, 0", "u32 " * 3, lambda a, b: (a - b) >> 32),
        ("mov.b64 {v, w}, a; mov.b64 d, {w, v}", "u64 u64", lambda a: a << 32 | a >> 32),
        ("add.u16x2 d, a, b", "u32 " * 3, lambda a, b: (a >> 16) + (b >> 16) << 16 | a + b & 0xFFFF),
        ("min.s16x2 v, a, b; mov.b32 {x, d}, v", "s16 s32 s32", lambda a, b: min(a, b) >> 16),
        ("and.b32 v, a, 1; mov.b32 d, 5; T: .branchtargets B, A; brx.idx v, T; A: mov.b32 d, 9; B: mov.b32 v, 0",
         "u32 u32", lambda a: 9 if a % 2 else 5),
        ("ld.global.s8 d, [%arg1]", "s64 s8", lambda a: a),
        ("setp.eq.u32 p, a, 0; set.lt.or.u32.u32 d, a, b, p", "s32 u32 u32",
         lambda a, b: -(a < b or a == 0)),
        ("setp.lt.s32 p|q, a, b; mov.b32 d, a; @!q mov.b32 d, b", "s32 " * 3, max),
    ]:  # fmt: skip
        check_integers(gpu, code, types, meaning)


@isolated(chip="sm_100")
def test_integer_conversions(gpu):
    for to, source in itertools.permutations(["s8", "u8", "s16", "u32", "s32", "s64", "u64"], 2):
        limits = np.iinfo(DTYPES[to])
        check_integers(gpu, f"cvt.{to}.{source} d, a", f"{to} {source}", lambda a: a)
        check_integers(
            gpu,
            f"cvt.sat.{to}.{source} d, a",
            f"{to} {source}",
            lambda a, limits=limits: max(limits.min, min(a, limits.max)),
        )


@pytest.mark.parametrize("t", ["f16", "bf16", "f32", "f64"])
@isolated(chip="sm_100")
def test_float_arithmetic(gpu, t):
    binary = {"add.rn": np.add, "sub": np.subtract, "mul": np.multiply, "max": np.fmax}
    unary = {"neg": np.negative, "abs": np.abs}
    if t in ("f32", "f64"):
        binary |= {"div.rn": np.divide, "copysign": lambda a, b: np.copysign(b, a)}
        unary |= {"sqrt.rn": np.sqrt, "rcp.rn": np.reciprocal, f"cvt.rmi.{t}": np.floor}
    if t != "f64":
        binary |= {"min.NaN": np.minimum}
        check_floats(gpu, f"fma.rn.{t} d, a, b, c", f"{t} " * 4, lambda a, b, c: a * b + c)
    for opcode, meaning in binary.items():
        check_floats(gpu, f"{opcode}.{t} d, a, b", f"{t} " * 3, meaning)
    for opcode, meaning in unary.items():
        check_floats(gpu, f"{opcode}.{t} d, a", f"{t} " * 2, meaning)
    for comparison, meaning in {
        "le": np.less_equal,
        "ne": lambda a, b: (a < b) | (a > b),
        "gtu": lambda a, b: ~(a <= b),
        "nan": lambda a, b: np.isnan(a) | np.isnan(b),
    }.items():
        code = f"setp.{comparison}.{t} p, a, b; selp.u32 d, 1, 0, p"
        check_floats(gpu, code, f"u32 {t} {t}", meaning)


def rounded(values, dtype, mode):
    nearest = values.astype(dtype)
    direction = {"rm": -np.inf, "rp": np.inf, "rz": -np.sign(values) * np.inf}[mode]
    overshot = np.where(direction > 0, nearest < values, nearest > values)
    return np.where(overshot, np.nextafter(nearest, np.asarray(direction, dtype)), nearest)


@isolated(chip="sm_100")
def test_float_modifiers_and_conversions(gpu):
    def flushed(x):
        return np.where(abs(x) < 2.0**-126, 0, x)

    def to_s32(x):
        return np.clip(np.nan_to_num(x), -(2**31), 2**31 - 1)

    def to_tf32(x):
        last_place = 2.0 ** np.maximum(np.frexp(x)[1] - 11, -136)
        return np.trunc(x / last_place + np.copysign(0.5, x)) * last_place

    for code, types, meaning in [
        ("mul.ftz.f32 d, a, b", "f32 " * 3, lambda a, b: flushed(flushed(a) * flushed(b))),
        ("mul.rm.f32 d, a, b", "f32 " * 3, lambda a, b: rounded(a * b, "f4", "rm")),
        ("add.sat.f32 d, a, b", "f32 " * 3, lambda a, b: np.clip(np.nan_to_num(a + b), 0, 1)),
        ("mov.b32 v, {a, b}; mov.b32 w, {b, a}; sub.f16x2 v, v, w; mov.b32 {x, d}, v",
         "f16 " * 3, lambda a, b: b - a),
        (".reg .b64 z; mov.b64 z, {a, b}; mul.rn.f32x2 z, z, z; mov.b64 {v, d}, z",
         "f32 " * 3, lambda a, b: b * b),
        ("fma.rn.f32.f16 d, a, b, c", "f32 f16 f16 f32", lambda a, b, c: a * b + c),
        ("cvt.rn.f16x2.f32 v, a, b; mov.b32 {d, x}, v", "f16 f32 f32", lambda a, b: b),
        ("cvt.rn.bf16x2.f32 v, a, b; mov.b32 {x, d}, v", "bf16 f32 f32", lambda a, b: a),
        *((f"mov.b32 v, {{a, b}}; mov.b32 w, {{b, c}}; {code}; mov.b32 {{x, d}}, v", f"{t} " * 4, meaning)
          for t in ("f16", "bf16")
          for code, meaning in [(f"fma.rn.{t}x2 v, v, w, v", lambda a, b, c: b * c + b),
                                (f"mul.rn.{t}x2 v, v, w", lambda a, b, c: b * c),
                                (f"sub.rn.{t}x2 v, v, w", lambda a, b, c: b - c)]),
        ("cvt.rni.sat.s8.f32 d, a", "s8 f32", lambda a: np.clip(to_s32(np.rint(a)), -128, 127)),
        ("cvt.rn.relu.f16.f32 d, a", "f16 f32", lambda a: np.maximum(a, 0)),
        ("cvt.rn.f16.f64 d, a", "f16 f64", lambda a: a),
        ("cvt.rn.bf16.f32 d, a", "bf16 f32", lambda a: a),
        ("cvt.f32.f16 d, a", "f32 f16", lambda a: a),
        ("cvt.rz.f16.f32 d, a", "f16 f32", lambda a: rounded(a, "f2", "rz")),
        ("cvt.rp.f16.f32 d, a", "f16 f32", lambda a: rounded(a, "f2", "rp")),
        ("cvt.rm.f32.f64 d, a", "f32 f64", lambda a: rounded(a, "f4", "rm")),
        ("cvt.rna.tf32.f32 d, a", "f32 f32", to_tf32),
        ("cvt.rni.s32.f32 d, a", "s32 f32", lambda a: to_s32(np.rint(a))),
        ("cvt.rzi.s32.f32 d, a", "s32 f32", to_s32),
        ("cvt.rn.f32.u64 d, a", "f32 u64", lambda a: a),
        ("cvt.rp.f32.s32 d, a", "f32 s32", lambda a: rounded(a.astype("f8"), "f4", "rp")),
        ("testp.finite.f32 p, a; selp.u32 d, 1, 0, p", "u32 f32", np.isfinite),
    ]:  # fmt: skip
        check_floats(gpu, code, types, meaning)


@isolated(chip="sm_100")
def test_approximate_instructions(gpu):
    x = rng.uniform(-20, 20, COUNT).astype(np.float32)
    for opcode, meaning in [
        ("ex2.approx", np.exp2),
        ("ex2.approx.ftz", np.exp2),
        ("rcp.approx.ftz", np.reciprocal),
        ("tanh.approx", np.tanh),
    ]:
        found = execute(gpu, f"{opcode}.f32 d, a", ["f32", "f32"], [x])
        np.testing.assert_allclose(found, meaning(x.astype(float)), rtol=1e-6)
