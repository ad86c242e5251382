"""hexir.host on the CPU."""

import gc
import pickle
import resource
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import handmade
import ml_dtypes
import numpy as np
import pytest
from handmade import F32, I64, R1, identity, lookup, lookup_case, op

from hexir import host, hxb
from hexir.errors import HexirError, HexirWarning
from hexir.host import DeviceArray
from hexir.host.memory import address_of
from hexir.hxb.dtypes import DTYPES

pytestmark = pytest.mark.filterwarnings("error")
INPUTS, EXPECTED = lookup_case(6)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_type_goes_in_and_out(load, dtype):
    for shape in [(), (0,), (2, 3)]:
        x = (np.arange(np.prod(shape, dtype=int)) % 2).astype(dtype).reshape(shape)
        module = load(identity(dtype, len(shape)))
        np.testing.assert_array_equal(module.run({"x": x[()]})["y"], x, strict=True)


def test_a_module_describes_its_ports(load):
    module = load(lookup())
    (main,) = lookup().functions
    assert (module.inputs, module.results) == (tuple(main.inputs), tuple(main.results))
    assert (module.plan, module.notices) == (None, ())


def test_any_layout_counts_as_its_dense_copy(load):
    module = load(identity(F32, 2))
    x = np.arange(24, dtype=F32).reshape(4, 6)
    misaligned = np.frombuffer(b"\0" + x.tobytes(), F32, offset=1).reshape(4, 6)
    frozen = np.frombuffer(x.tobytes(), F32).reshape(4, 6)
    views = [
        x.T,
        x[::-1, ::2],
        np.asfortranarray(x),
        np.broadcast_to(x[0], (3, 6)),
        x.astype(">f4"),
    ]
    for view in [*views, misaligned, frozen, x.tolist()]:
        np.testing.assert_array_equal(module.run({"x": view})["y"], view)
    assert all(address_of(view) == view.ctypes.data for view in views)


def test_other_types_are_converted_with_a_warning_if_they_fit(load):
    floats, bytes_ = load(identity(F32)), load(identity(np.uint8))
    with pytest.warns(HexirWarning, match="input 'x' was converted from float64 to float32"):
        assert floats.run({"x": np.array([0.1])})["y"] == np.float32(0.1)
    with pytest.warns(HexirWarning, match="from int64 to uint8"):
        assert bytes_.run({"x": np.array([255])})["y"] == 255
    for x, message in [
        ([256], "input 'x': 256 does not fit in uint8"),
        ([-1], "-1 does not fit"),
        ([1.0], "input 'x': it must be uint8, but is float64"),
        (["a"], "it must be uint8"),
        (None, "it must be uint8, but is object"),
        ([[1], [1, 2]], "input 'x': .*inhomogeneous"),
        (np.broadcast_to(np.uint8(0), 1 << 60), "input 'x': Unable to allocate"),
        (np.zeros([1] * 20, np.uint8), "its rank is 20, but must be 1"),
    ]:
        with pytest.raises(HexirError, match=message):
            bytes_.run({"x": x})


def test_arrays_as_people_save_them(load, tmp_path):
    def through(x, dtype, version=None):
        with open(tmp_path / "x y.npy", "wb") as file:
            np.lib.format.write_array(file, x, version)
        saved = np.load(tmp_path / "x y.npy", mmap_mode="r")
        return load(identity(dtype, 2)).run({"x": saved})["y"]

    x = np.arange(-3, 3).reshape(2, 3)
    for version in [(1, 0), (2, 0), (3, 0)]:
        got = through(np.asfortranarray(x.astype(">f4")), F32, version)
        np.testing.assert_array_equal(got, x.astype(F32), strict=True)
    assert through(x.astype(ml_dtypes.bfloat16), ml_dtypes.bfloat16).tolist() == x.tolist()
    with pytest.warns(HexirWarning, match="input 'x' was converted from int32 to int64"):
        np.testing.assert_array_equal(through(x.astype(">i4"), np.int64), x, strict=True)
    with pytest.raises(HexirError, match="input 'x': 2147483648 does not fit in int32"):
        through(x + 2**31 - 2, np.int32)


def test_wrong_names_and_options_are_explained(load):
    module = load(lookup())
    for inputs, message in [
        (None, "missing inputs 'x', 'i'"),
        ({"x": INPUTS["x"]}, "missing input 'i'"),
        ({"xs": 0, "i": 0}, "unknown input 'xs'; did you mean 'x'?"),
        ({**INPUTS, "z": 0}, "unknown input 'z'; the inputs are 'x', 'i'"),
        (INPUTS["x"], "run takes a dict"),
        (list(INPUTS.values()), "run takes a dict"),
    ]:
        with pytest.raises(HexirError, match=message):
            module.run(inputs)
    for options in [{"threads": 0}, {"threads": 1.5}, {"threads": 5000}, {"device": "cuda:x"}]:
        with pytest.raises(HexirError, match=f"{next(iter(options))}"):
            load(lookup(), **options)


def test_results_belong_to_the_caller_and_their_memory_is_reused(load):
    module = load(lookup())
    kept = module.run(INPUTS)["y"]
    kept += 1
    addresses = {address_of(module.run(INPUTS)["y"]) for _ in range(10)}
    assert len(addresses - {address_of(kept)}) == 1
    gone = weakref.ref(module)
    del module
    gc.collect()
    assert gone() is None
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(kept)), EXPECTED + 1)


def test_a_module_pickles_and_saves(load, tmp_path):
    module = pickle.loads(pickle.dumps(load(lookup(), threads=3)))
    np.testing.assert_array_equal(module.run(INPUTS)["y"], EXPECTED)
    module.save(tmp_path / "m.hxb")
    assert (tmp_path / "m.hxb").read_bytes() == hxb.to_bytes(lookup())


class Exporter:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_dlpack_on_the_host(load):
    x = np.arange(24, dtype=F32).reshape(4, 6)
    module = load(identity(F32, 2))
    for view in (x, x.T, x[1:, ::-2], x[:0]):
        np.testing.assert_array_equal(module.run({"x": Exporter(view)})["y"], view)
    result = module.run({"x": x}, keep_on_device=True)["y"]
    np.from_dlpack(result)[0, 0] = 7
    assert result.numpy()[0, 0] == 7

    halves = DeviceArray.from_numpy(x.astype(ml_dtypes.bfloat16), "cpu")
    got = load(identity(ml_dtypes.bfloat16, 2)).run({"x": Exporter(halves)})["y"]
    np.testing.assert_array_equal(got, x.astype(ml_dtypes.bfloat16), strict=True)


def test_eight_threads_are_inside_one_module_at_once(load):
    """Each waits in its kernel for the others, which could not come if it held the GIL."""
    code = [op("INPUT", 0, 1), op("LOAD", R1, 0, I64), op("INPUT", 0, 0)]
    code += [op("RESULT", 1, 0, "cpu", ()), handmade.dispatch("meet", (0, 1), (R1,))]
    inputs = [hxb.Port("present", I64, ()), hxb.Port("own", I64, ())]
    module = load(handmade.module(code, inputs=inputs, results=[hxb.Port("seen", I64, ())]))
    present = np.zeros((), I64)
    with ThreadPoolExecutor(8) as pool:
        runs = pool.map(lambda own: module.run({"present": present, "own": own}), range(8))
        assert [run["seen"].tobytes() for run in runs] == [b"\1" * 8] * 8


def test_running_imports_no_compiler_and_survives_a_fork(tmp_path):
    hxb.write(lookup(), tmp_path / "m.hxb")
    script = """if True:
        import os, sys, numpy as np
        from hexir.host import load
        module = load(sys.argv[1], threads=3)
        inputs = {"x": np.ones(999, "f4"), "i": np.ones(999, "i8")}
        assert module.run(inputs)["y"].sum() == 21 * 999
        if (child := os.fork()) == 0:
            is_right = module.run(inputs)["y"].sum() == 21 * 999
            os._exit(0 if is_right and len(os.listdir("/proc/self/task")) >= 3 else 1)
        assert os.waitpid(child, 0)[1] == 0
        assert not {"mlir", "onnx"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script, tmp_path / "m.hxb"], check=True, timeout=60)


@pytest.mark.slow
def test_many_calls_and_loads_do_not_grow_memory():
    data = hxb.to_bytes(lookup())
    module = host.load(data, threads=1)

    def footprint():
        gc.collect()
        with open("/proc/self/statm") as sizes:
            resident = int(sizes.read().split()[1]) * resource.getpagesize()
        return np.array([sys.getallocatedblocks(), resident])

    for count, action in [
        (100_000, lambda: module.run(INPUTS)),
        (1000, lambda: host.load(data, threads=1).run(INPUTS)),
    ]:
        for repeats in (count // 10, count):  # The first round warms up.
            before = footprint()
            for _ in range(repeats):
                action()
            blocks, resident = footprint() - before
        print(f"{count} times: {blocks} more blocks of Python's, {resident} more bytes resident")
        assert blocks < 500 and resident < 1 << 20
