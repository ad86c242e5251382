"""Runs that would never end are stopped, on each device, and the module works afterwards."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import pytest

import hexir

FOREVER = np.iinfo(np.int64).max
# With the first, the host reads the device's answer at each step. With the second it never does.
CONDITIONS = {"computed": "Less(zero, total)", "constant": "Identity(go)"}
LOOP = """
<ir_version: 8, opset_import: ["": 17]>
count (int64 n, float[4] x) => (float[4] y) <bool yes = {1}, float zero = {0}, float one = {1}> {
  y = Loop(n, yes, x) <body = step (int64 i, bool go, float[4] a) => (bool more, float[4] b) {
    b = Add(a, one)
    total = ReduceSum<keepdims = 0>(b)
    more = %s
  }>
}
"""


@pytest.fixture(params=CONDITIONS)
def count(request, device):
    model = onnx.parser.parse_model(LOOP % CONDITIONS[request.param])
    module = hexir.compile(model, cpu="native", placement=f"*={device}", device=device)
    x = np.arange(4, dtype=np.float32)
    return lambda n, **options: np.asarray(module.run({"n": n, "x": x}, **options)["y"]).tolist()


def test_an_endless_loop_is_stopped(count):
    for options in [{}, {"wait": False}, {"keep_on_device": True}]:
        with pytest.raises(TimeoutError, match=r"timeout of 0\.02 s") as caught:
            count(FOREVER, timeout=0.02, **options)
        assert isinstance(caught.value, hexir.HexirError)
        assert count(3, **options) == [3, 4, 5, 6]

    with ThreadPoolExecutor(1) as pool:
        assert isinstance(pool.submit(count, FOREVER, timeout=0.02).exception(), TimeoutError)

    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        count(FOREVER)
    assert count(1100, timeout=600) == [1100, 1101, 1102, 1103]
