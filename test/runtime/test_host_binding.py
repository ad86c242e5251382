"""hexir.host on the CPU."""

import gc
import pickle
import resource
import subprocess
import sys
import weakref

import ml_dtypes
import numpy as np
import pytest
from handmade import F32, identity, lookup, lookup_case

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
    assert (module.inputs, module.results) == (tuple(lookup().inputs), tuple(lookup().results))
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
        (np.zeros([1] * 20, np.uint8), "its rank is 20, but must be 1"),
    ]:
        with pytest.raises(HexirError, match=message):
            bytes_.run({"x": x})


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

    def resident_bytes_after(loads):
        for _ in range(loads):
            module = host.load(data, threads=1)
            for _ in range(100):
                module.run(INPUTS)
        with open("/proc/self/statm") as sizes:
            return int(sizes.read().split()[1]) * resource.getpagesize()

    before = resident_bytes_after(20)
    assert resident_bytes_after(1000) - before < 1 << 20
