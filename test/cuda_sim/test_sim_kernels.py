"""CUDA C kernels, as nvcc compiles them, give NumPy's results."""

import math

import numpy as np
import pytest
from sim_client import call, cu, isolated, violations

from support import simulator

ordinary = isolated("ordinary.cu")
rng = np.random.default_rng(0)


@ordinary
def test_threads_know_their_positions(gpu):
    shape = (2, 3, 4, 3, 5, 7)
    out = gpu.empty(shape, np.int32)
    gpu.run("positions", out, grid=(4, 3, 2), block=(7, 5, 3))
    expected = np.tensordot(10 ** np.arange(5, -1, -1), np.indices(shape), 1)
    np.testing.assert_array_equal(out.read(), expected)


def check_matmul(gpu):
    a, b = rng.standard_normal((2, 70, 70), np.float32)
    c = gpu.empty((70, 70))
    gpu.run("matmul", gpu.upload(a), gpu.upload(b), c, np.int32(70), grid=(2, 2), block=(16, 16))
    np.testing.assert_allclose(c.read(), a @ b, atol=2e-5)


@ordinary
def test_tiled_matmul(gpu):
    check_matmul(gpu)


@isolated("ordinary.cu", "-G")
def test_unoptimised_code_with_debug_information(gpu):
    check_matmul(gpu)


@ordinary
def test_lanes_reconverge_after_a_divergent_loop(gpu):
    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    starts = np.arange(1, 129, dtype=np.int32)
    sums = gpu.empty(4, np.int32)
    gpu.run("collatz_warp_sums", gpu.upload(starts), sums, grid=2, block=64)
    expected = np.reshape([steps(int(n)) for n in starts], (4, 32)).sum(axis=1)
    np.testing.assert_array_equal(sums.read(), expected)


@ordinary
def test_warp_operations(gpu):
    values = rng.integers(-100, 100, 32, np.int32)
    out = gpu.empty((8, 32), np.int32)
    gpu.run("warp_operations", gpu.upload(values), out)
    lane = np.arange(32)
    expected = [
        values[np.where(lane % 8 >= 3, lane - 3, lane)],
        values[np.where(lane % 16 < 13, lane + 3, lane)],
        values[lane ^ 5],
        values[lane // 4 * 4 + 2],
        np.packbits(values > 0, bitorder="little").view(np.int32).repeat(32),
        np.ones(32),
        values.reshape(2, 16).max(axis=1).repeat(16),
        np.full(32, (values > 0).sum()),
    ]
    np.testing.assert_array_equal(out.read(), expected)


@ordinary
def test_atomics(gpu):
    values = rng.integers(0, 256, 512, np.uint8)
    counts, total = gpu.upload(np.zeros(16, np.int32)), gpu.upload(np.zeros(1, np.float32))
    gpu.run("histogram", gpu.upload(values), counts, total, grid=4, block=128)
    np.testing.assert_array_equal(counts.read(), np.bincount(values % 16))
    assert total.read()[0] == values.sum()


@ordinary
def test_dynamic_shared_memory_follows_the_static(gpu):
    values = rng.standard_normal((100, 4), np.float32)
    buffer = gpu.upload(values)
    gpu.run("reverse_in_dynamic_shared", buffer, block=100, shared=values.nbytes)
    np.testing.assert_array_equal(buffer.read(), values[::-1])


@ordinary
def test_calls_generic_pointers_and_module_variables(gpu):
    values = rng.integers(-1000, 1000, 32, np.int32)
    out, count = gpu.empty(32, np.int64), np.zeros(1, np.int32)
    gpu.run("spreads", gpu.upload(values), out)
    spread = np.maximum.accumulate(values) - np.minimum.accumulate(values)
    np.testing.assert_array_equal(out.read(), spread * np.resize([1, 200, 30000], 32))
    call(cu.cuMemcpyDtoH, count, *call(cu.cuModuleGetGlobal, gpu.module, b"call_count"))
    assert count[0] == 32


@pytest.mark.parametrize(("kernel", "dtype"), [("library_f32", "f4"), ("library_f64", "f8")])
@ordinary
def test_nvidias_math_library(gpu, kernel, dtype):
    values = rng.uniform(-5, 5, 256).astype(dtype)
    out = gpu.empty((8, 256), dtype)
    gpu.run(kernel, gpu.upload(values), out, block=256)
    x, angle = values.astype(np.float64), (values * 1e6).astype(np.float64)
    expected = [np.exp(x), np.log(abs(x)), np.sin(angle), np.tanh(x), np.vectorize(math.erf)(x)]
    expected += [abs(x) ** x, np.fmod(x, 0.75), np.arctan2(x, 2)]
    np.testing.assert_allclose(out.read(), expected, rtol=4 * np.finfo(dtype).eps)


@ordinary
def test_sectors_show_coalescing(gpu):
    values, out = gpu.empty(1024), gpu.empty(32)
    for stride, sectors, used in [(0, 1, 4), (1, 4, 128), (2, 8, 128), (32, 32, 128)]:
        simulator.reset_counters()
        gpu.run("strided_load", values, out, np.int32(stride))
        counted = simulator.counters()["kernels"]["strided_load"]
        assert (counted["global_sectors_fetched"], counted["global_bytes_used"]) == (sectors, used)


@ordinary
def test_cycles_show_bank_conflicts(gpu):
    out = gpu.empty((32, 4))
    cases = [(4, 0, 1, 0), (4, 1, 1, 0), (4, 2, 2, 1), (4, 32, 32, 31), (4, 33, 1, 0)]
    for size, stride, cycles, extra in [*cases, (16, 1, 4, 0), (16, 2, 8, 4), (16, 8, 32, 28)]:
        simulator.reset_counters()
        gpu.run(f"strided_shared_{size}", out, np.int32(stride))
        counted = simulator.counters()
        assert (counted["shared_cycles"], counted["shared_conflict_cycles"]) == (cycles, extra)
    assert not violations()
