"""What every device's driver must do, checked the same way on the CPU, CUDA and Vulkan."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

import hexir
from hexir import DeviceArray
from hexir.dialect import ops
from hexir.dialect.types import BF16, F32, I32

from conformance.framework import Case, compile_cases, load

STORAGES = ["buffer", "texture2d"]


def noise(shape, dtype=np.uint8):
    """Any bits, NaNs of every kind among them."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(np.random.default_rng(size).bytes(size), dtype).reshape(shape)


def lookup(g, table, rows):
    """Three kernels, each of which needs all that the one before wrote."""
    sums = g(ops.Scan(), g(ops.Gather(0), table, rows))
    return g(ops.Sub(), g.slice(sums, 0, sums.shape[0] - 1, sums.shape[0], -1), 1)


@cache
def lookup_module(device):
    case = Case(lookup, [("n5", 4), ("n6",)], [F32, I32])
    return compile_cases({"y": case}, placement=f"*={device}")


def lookup_inputs(count, seed=0):
    generator = np.random.default_rng([count, seed])
    table, rows = generator.integers(0, 9, (5, 4)).astype(F32), generator.integers(0, 5, count)
    return {"y.0": table, "y.1": rows.astype(I32)}, table[rows].cumsum(-1)[::-1] - 1


@pytest.fixture
def module(device):
    return load(lookup_module(device), device)


def test_the_device_describes_itself(device):
    found = next(x for x in hexir.devices() if x.name.partition(":")[0] == device)
    assert not found.problem
    assert found.model
    assert 0 < found.free_bytes <= found.total_bytes
    assert found.max_threads >= 1
    assert device == "cpu" or found.max_texture_size >= 4096


@pytest.mark.parametrize("size", [0, 1, 255, 4099, (9 << 20) + 1])
def test_bytes_come_back(device, size):
    sent = noise([size])
    assert DeviceArray.from_numpy(sent, device).numpy().tobytes() == sent.tobytes()


@pytest.mark.parametrize("dtype", ["f4", "f2", BF16, "i4", "u2", "i1"], ids=str)
def test_textures_keep_every_bit(device, dtype):
    sent = noise([3, 5, 7, 4], dtype)
    assert DeviceArray.from_numpy(sent, device, "texture2d").numpy().tobytes() == sent.tobytes()


def test_a_large_texture_is_copied_in_parts(device):
    sent = noise([700, 999, 4], "u4")
    assert np.array_equal(DeviceArray.from_numpy(sent, device, "texture2d").numpy(), sent)


@pytest.mark.parametrize("target_storage", STORAGES)
@pytest.mark.parametrize("source_storage", STORAGES)
def test_copies_within_the_device(device, source_storage, target_storage):
    sent = noise([6, 5, 4], "i2")
    target = DeviceArray.empty(sent.shape, sent.dtype, device, target_storage)
    target.copy_from(DeviceArray.from_numpy(sent, device, source_storage))
    target.copy_from(target)
    assert np.array_equal(target.numpy(), sent)


@pytest.mark.parametrize("storage", STORAGES)
def test_copies_between_devices(cuda_sim, vulkan, storage):
    sent = array = noise([6, 5, 4], "u4")
    for device in ("cuda", "vulkan", "cpu", "vulkan", "cuda", "cpu"):
        array, source = DeviceArray.empty(sent.shape, sent.dtype, device, storage), array
        array.copy_from(source)
    assert np.array_equal(array.numpy(), sent)


def test_allocations_do_not_overlap(device):
    generator, alive = np.random.default_rng(0), {}
    for number in range(120):
        shape = [int(generator.integers(1, 40)), int(generator.integers(1, 40)), 4]
        sent = np.full(shape, number, np.uint8)
        array = DeviceArray.from_numpy(sent, device, STORAGES[number % 2])
        alive[int(generator.integers(30))] = array, sent
    assert all(np.array_equal(array.numpy(), sent) for array, sent in alive.values())


def test_too_much_memory_is_an_error(device):
    with pytest.raises(hexir.HexirError, match="out of memory"):
        DeviceArray.empty([1 << 50], "u1", device)
    assert DeviceArray.from_numpy([7], device).numpy() == 7


@pytest.mark.parametrize(
    ("shape", "dtype", "complaint"),
    [([1, 1 << 20, 4], "f4", "too large"), ([2, 2, 4], "f8", "no texture")],
)
@pytest.mark.parametrize("device", ["cuda", "vulkan"], indirect=True)
def test_impossible_textures_are_refused(device, shape, dtype, complaint):
    with pytest.raises(hexir.HexirError, match=complaint):
        DeviceArray.empty(shape, dtype, device, "texture2d")


def test_kernels_run_in_order_as_sizes_repeat_and_change(module):
    for seed, count in enumerate([6, 6, 6, 6, 700, 700, 700, 0, 6, 6, 6]):
        inputs, expected = lookup_inputs(count, seed)
        assert np.array_equal(module.run(inputs)["y"], expected)


def test_a_fault_is_reported_once(module):
    inputs, expected = lookup_inputs(6)
    for _ in range(3):
        with pytest.raises(hexir.HexirError, match="out of range"):
            module.run({**inputs, "y.1": np.full(6, 5, I32)})
        assert np.array_equal(module.run(inputs)["y"], expected)


@pytest.mark.parametrize("keep_on_device", [False, True])
def test_runs_need_not_wait(module, keep_on_device):
    cases = [lookup_inputs(6, seed) for seed in range(20)]
    pending = [module.run(x, wait=False, keep_on_device=keep_on_device)["y"] for x, _ in cases]
    for result, (_, expected) in zip(pending, cases, strict=True):
        result.wait()
        assert np.array_equal(result.numpy(), expected)


@pytest.mark.parametrize("storage", STORAGES)
def test_inputs_and_results_stay_on_the_device(module, device, storage):
    inputs, once = lookup_inputs(5)
    table = DeviceArray.from_numpy(inputs["y.0"], device, storage)
    for _ in range(2):
        table = module.run({**inputs, "y.0": table}, keep_on_device=True)["y"]
    assert table.device.partition(":")[0] == device
    assert np.array_equal(table.numpy(), once[inputs["y.1"]].cumsum(-1)[::-1] - 1)


def test_threads_share_a_module(module):
    def agrees(seed):
        inputs, expected = lookup_inputs(6 + seed % 3, seed)
        return np.array_equal(module.run(inputs)["y"], expected)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(agrees, range(48)))


def test_one_call_crosses_all_three_devices(cuda_sim, vulkan):
    @hexir.jit(placement="hexir.linear=cuda,hexir.tanh=vulkan,hexir.exp=cpu")
    def layers(x, w):
        return np.tanh(np.exp(np.tanh(x @ w)) @ w) @ w

    x, w = np.random.default_rng(0).standard_normal((2, 9, 9), F32)
    with pytest.warns(hexir.HexirWarning) as warned:
        found = layers(x, w)
    assert not [each for each in warned if "cannot be used" in str(each.message)]
    np.testing.assert_allclose(found, np.tanh(np.exp(np.tanh(x @ w)) @ w) @ w, atol=1e-4)
    assert cuda_sim.counters()["launches"] == 3
    assert [image.entries[0].kernel.partition("_")[0] for image in vulkan] == ["tanh"]
