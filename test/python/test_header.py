"""Exported headers, built by C, C++ and CUDA compilers."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest
from numpy_agreement import assert_agrees, by_numpy

import hexir

STRICT = ["-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic", "-Werror"]
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


@hexir.jit
def shade(x, y):
    r = np.hypot(x, y)
    return np.where(r < 2, np.sin(5 * r) * np.exp(-r), np.tanh(x) % 0.75) - np.maximum(y, -1) ** 2


@hexir.jit
def mixed(exp, t1, unused, int, flag):
    """Awkward names, and each kind of integer and conversion."""
    small, wide = t1.astype(np.uint16), t1.astype(np.int64)
    return (
        np.nan_to_num(np.arcsin(exp) / np.rint(exp)) + np.signbit(exp),
        t1 // int + t1 % int - (t1 >> 2) + np.minimum(abs(t1), int) + (int << 1),
        small * small + np.maximum(small // 3, 5) + ~small,
        (wide * -(2**40)) ** 2 + (exp * 100).astype(np.int8),
        (~flag & (small >= 0)) ^ (exp != exp) | (wide < int),
        np.float64(0.1) * t1 + small + flag,
    )


MIXED = (
    np.array([0.3, -0.9, 1.25, -0.0, 1], np.float32),
    np.array([7, -7, 127, -128, 0], np.int8),
    np.zeros(5),
    np.array([2, 2, 0, -1, -3], np.int32),
    np.array([1, 0, 1, 0, 0], bool),
)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "shade.h").write_text(shade.header())
    (tmp_path / "mixed.h").write_text(mixed.header(*MIXED))
    return tmp_path


def build(folder, command, name, source):
    (folder / name).write_text(
        '#include "shade.h"\n#include "mixed.h"\n#include "shade.h"\n' + source
    )
    done = subprocess.run([*command, name], cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(("compiler", "standard"), [("cc", "c99"), ("g++", "c++11")])
def test_host_compilers_are_silent_and_give_numpys_values(folder, compiler, standard):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    source = """
    #ifdef __cplusplus
    extern "C"
    #endif
    void all(float *a, signed char *b, double *c, int *d, bool *e, float *f, int *g,
             unsigned short *h, long long *k, bool *m, double *n, float *s) {
      for (int i = 0; i < 5; i++) {
        mixed(a[i], b[i], c[i], d[i], e[i], f + i, g + i, h + i, k + i, m + i, n + i);
        s[i] = shade(a[i], (float)d[i]);
      }
    }
    """
    command = [compiler, f"-std={standard}", *STRICT, "-O2", "-shared", "-fPIC", "-o", "all.so"]
    build(folder, command, "all.c", source)
    expected = [*by_numpy(mixed.__wrapped__, *MIXED)]
    expected.append(shade.__wrapped__(MIXED[0], MIXED[3].astype(np.float32)))
    got = [np.empty_like(x) for x in expected]
    ctypes.CDLL(str(folder / "all.so")).all(*(x.ctypes for x in (*MIXED, *got)))
    assert_agrees(got, expected)


KERNEL = """
extern "C" __global__ void draw(const float *x, const float *y, float *result) {
  result[threadIdx.x] = shade(x[threadIdx.x], y[threadIdx.x]);
}
"""


def assert_draws(source):
    x, y = np.random.default_rng(0).uniform(-3, 3, (2, 200)).astype(np.float32)
    draw = hexir.kernel(source, result=lambda x, y: x, grid=1, block=200)
    assert_agrees(draw(x, y), shade.__wrapped__(x, y))
    assert_agrees(draw(x, y), shade(x, y))


@needs_nvcc
def test_a_kernel_built_by_nvcc_gives_the_same_values(folder, cuda_sim):
    nvcc = ["nvcc", "-arch=sm_75", "-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra,-Werror"]
    build(folder, [*nvcc, "-c"], "draw.cu", KERNEL)
    build(folder, [*nvcc, "-ptx"], "draw.cu", KERNEL)
    assert_draws((folder / "draw.ptx").read_text())
    assert cuda_sim.counters()["launches"] == 2


def test_nvrtc_takes_a_header_too(cuda_sim):
    assert_draws(shade.header() + mixed.header(*MIXED) + KERNEL)


def test_the_command_line_names_the_function_after_the_file(tmp_path, hexir_cli):
    (tmp_path / "soft-step.mlir").write_text("""
        func.func @main(%x: tensor<4xf64>) -> tensor<4xf64> {
          %y = hexir.tanh %x : tensor<4xf64>
          return %y : tensor<4xf64>
        }""")
    header = hexir_cli(tmp_path / "soft-step.mlir", "-emit=header").stdout
    assert "inline double soft_step(double arg0) {\n  double t1 = tanh(arg0);" in header


def test_any_name_stays_an_identifier(tmp_path):
    names = ["../a/b", '"; */ #error', "it's\n{x}", "a.b", "a/b", "1st", "größe", "M_PI", "NAN", ""]

    def function(**inputs):
        return {f"{name}/": x + place for place, (name, x) in enumerate(inputs.items())}

    function.__name__ = '../"finite"'
    header = hexir.jit(function).header(**dict.fromkeys(names, np.float32(0)))
    (tmp_path / "names.h").write_text(header, "ascii")
    arguments = [*(["10"] * len(names)), *(f"y + {place}" for place in range(len(names)))]
    source = f'#include "names.h"\nvoid all(float *y) {{ finite_({", ".join(arguments)}); }}\n'
    (tmp_path / "all.c").write_text(source)
    command = ["cc", *STRICT, "-shared", "-fPIC", "-o", "all.so", "all.c"]
    subprocess.run(command, cwd=tmp_path, check=True)
    got = np.empty(len(names), np.float32)
    ctypes.CDLL(str(tmp_path / "all.so")).all(got.ctypes)
    assert got.tolist() == list(range(10, 10 + len(names)))


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda x: x - x.sum(), "hexir.reduce: a header can hold only elementwise ops"),
        (lambda x: x[:, None] * x, "only elementwise ops"),
        (lambda x: x * np.arange(3), "constants of one number"),
        (lambda x: x.astype(np.float16), "C has no type for float16"),
    ],
)
def test_what_a_header_cannot_hold(function, complaint):
    with pytest.raises(hexir.HexirError, match=complaint):
        hexir.jit(function).header(np.ones(3))
