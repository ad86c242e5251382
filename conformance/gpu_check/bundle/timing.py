"""Times Hexir beside cuBLAS and eager PyTorch. Inputs and results stay on the GPU."""

from __future__ import annotations

import ctypes as c
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

import driver
import layers
import numpy as np
from layers import Array, random
from report import Report
from results import load, require_close, widened

import hexir
from hexir.hxb.dtypes import BFLOAT16

# For each kind of product: the tolerance, and cuBLAS's numbers for the data and compute types.
KINDS = {"f32": (2e-5, 0, 68), "tf32": (2e-3, 0, 77), "f16": (2e-3, 2, 68), "bf16": (2e-2, 14, 68)}
LAYER_TOLERANCES = {"f32": 1e-4, "f16": 1e-2}
CHECKED_ROWS = slice(None, None, 61)
ROUNDS = 3


def time_products(report: Report, entries: list[dict[str, Any]], seconds: float) -> None:
    report.table("Matrix products", "Hexir, TFLOP/s", "cuBLAS, TFLOP/s", "Hexir / cuBLAS")
    for entry in entries:
        title = "{kind}, size {size}, tile {tile}".format(**entry)
        report.check(title, partial(_product, entry["name"], entry["kind"], entry["size"], seconds))


def time_layers(report: Report, entries: list[dict[str, Any]], seconds: float) -> None:
    report.table("Layers", "Hexir, ms", "eager PyTorch, ms", "PyTorch / Hexir")
    for entry in entries:
        title = "{layer} of {shape}, {precision}".format(**entry)
        report.check(title, partial(_layer, **entry, seconds=seconds))


def _time(start: Callable[[], Any], wait: Callable[[Any], object], seconds: float) -> float:
    """The time of one run, in the best of a few rounds of runs that are queued back to back."""

    def round_of(count: int) -> float:
        begin = time.perf_counter()
        for _ in range(count):
            last = start()
        wait(last)
        return (time.perf_counter() - begin) / count

    count = max(int(seconds / ROUNDS / min(round_of(1) for _ in range(ROUNDS))), 1)
    return min(round_of(min(count, 200)) for _ in range(ROUNDS))


def _time_module(module: hexir.Module, arrays: list[Array], seconds: float) -> tuple[float, Array]:
    given = (hexir.DeviceArray.from_numpy(array, "cuda") for array in arrays)
    inputs = dict(zip((port.name for port in module.inputs), given, strict=True))
    start = partial(module.run, inputs, keep_on_device=True, wait=False)
    return _time(start, lambda last: last["y"].wait(), seconds), np.asarray(start()["y"])


def _product(name: str, kind: str, size: int, seconds: float) -> tuple[str, ...]:
    module = load(name)
    a, b = (_narrowed(random(seed, size, size), module.inputs[0].dtype) for seed in (0, 1))
    expected = widened(a[CHECKED_ROWS]) @ widened(b)

    def speed(duration: float, found: Array) -> float:
        require_close(found[CHECKED_ROWS], expected, KINDS[kind][0])
        return 2 * size**3 / duration / 1e12

    ours = speed(*_time_module(module, [a, b], seconds))
    if _cublas() is None:
        return f"{ours:.3g}", "not installed"
    return _beside(ours, lambda: speed(*_time_cublas(a, b, kind, seconds)), lambda x: ours / x)


def _beside(
    ours: float, peer: Callable[[], float], ratio: Callable[[float], float]
) -> tuple[str, ...]:
    """A peer's failure is not Hexir's, and does not cost the report Hexir's own figure."""
    try:
        theirs = peer()
    except (RuntimeError, ValueError) as error:
        return f"{ours:.3g}", f"failed: {error}"
    return f"{ours:.3g}", f"{theirs:.3g}", f"{ratio(theirs):.2f}"


def _narrowed(array: Array, dtype: np.dtype[Any]) -> Array:
    if dtype == BFLOAT16:
        return (array.view(np.uint32) >> np.uint32(16)).astype(np.uint16).view(dtype)
    return array.astype(dtype)


@cache
def _cublas() -> c.CDLL | None:
    driver.torch_with_cuda()  # It loads the cuBLAS of its own wheels.
    for version in (13, 12, 11):
        with suppress(OSError):
            return c.CDLL(f"libcublas.so.{version}")
    return None


def _time_cublas(a: Array, b: Array, kind: str, seconds: float) -> tuple[float, Array]:
    def call(function: str, *arguments: Any) -> None:
        if status := getattr(_cublas(), function)(*arguments):
            raise RuntimeError(f"{function} gave {status}")

    (_, data, compute), size, handle = KINDS[kind], len(a), c.c_void_p()
    # cuBLAS's matrices are column-major, so it is given b first.
    arrays = [hexir.DeviceArray.from_numpy(x, "cuda") for x in (b, a, np.zeros_like(a))]
    first, second, result = ((driver.address_of(array), data, size) for array in arrays)
    one, zero, plain, any_algorithm = c.byref(c.c_float(1)), c.byref(c.c_float(0)), 0, -1
    with driver.first_device():
        call("cublasCreate_v2", c.byref(handle))
        shape, operands = (plain, plain, size, size, size), (one, *first, *second, zero, *result)
        start = partial(call, "cublasGemmEx", handle, *shape, *operands, compute, any_algorithm)
        duration = _time(start, lambda _: driver.call("cuCtxSynchronize"), seconds)
        call("cublasDestroy_v2", handle)
    return duration, arrays[2].numpy()


def _layer(
    name: str, layer: str, shape: list[int], precision: str, seconds: float
) -> tuple[str, ...]:
    x, tolerance = random(7, *shape), LAYER_TOLERANCES[precision]
    expected = load(f"{layer}-f32", "cpu").run({"y.0": x})["y"]
    duration, found = _time_module(load(name), [x], seconds)
    require_close(found, expected, tolerance)
    ours, torch = duration * 1e3, driver.torch_with_cuda()
    if torch is None:
        return f"{ours:.3g}", "not installed for CUDA"

    def in_pytorch() -> float:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        dtype = torch.float16 if precision == "f16" else torch.float32
        with torch.inference_mode():
            run = layers.IN_PYTORCH[layer](torch.from_numpy(x).to("cuda", dtype))
            require_close(run().cpu().numpy(), expected, tolerance)
            return _time(run, lambda _: torch.cuda.synchronize(), seconds) * 1e3

    return _beside(ours, in_pytorch, lambda theirs: theirs / ours)
