"""Whether streams, graphs, threads and several GPUs give the right results."""

from __future__ import annotations

import ctypes as c
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import hexir

from conformance.gpu_check.bundle import driver, peer
from conformance.gpu_check.bundle.data import Array, random
from conformance.gpu_check.bundle.folder import load
from conformance.gpu_check.bundle.report import Report, Skipped
from conformance.gpu_check.bundle.results import hexir_run, require_close, run_demo

VARIABLE = "HEXIR_CUDA_PER_THREAD_DEFAULT_STREAM"
WEIGHTS = random("weights", 64, 64)
# Enough for a run of launches to be recorded as a graph, and replayed.
RUNS = 4


def check_streams(report: Report) -> None:
    report.table("Streams")
    for stream in hexir.Stream:
        report.check(f"Stream.{stream.name}", partial(_on_named_stream, stream))
    report.check("after the caller's work on its stream", _after_other_work)
    report.check("PyTorch's tensors, on its current stream", _torch_tensors)
    report.check("eight threads with their own streams", _eight_threads)
    report.check("a module on two GPUs", _two_gpus)
    report.check(f"{VARIABLE}=1", partial(run_demo, "demo", "--device=cuda", **{VARIABLE: "1"}))
    report.check(f"{VARIABLE}=maybe", _no_boolean)


def _verify(found: Any, x: Array) -> None:
    require_close(np.asarray(found), np.maximum(x.astype(np.float64) @ WEIGHTS, 0) @ WEIGHTS, 1e-5)


def _run_often(module: hexir.Module, stream: Any = None, seed: int = 0) -> None:
    for run in range(RUNS):
        x = random(f"{seed} {run}", 40, 64)
        _verify(module.run({"y.0": x, "y.1": WEIGHTS}, stream=stream)["y"], x)


def _on_named_stream(stream: hexir.Stream) -> None:
    _run_often(load("streams"), stream)


def _after_other_work() -> None:
    """The input is right only once a copy that the caller has queued is done."""
    module, x = load("streams"), random("x", 40, 64)
    source, given = (hexir.DeviceArray.from_numpy(array, "cuda") for array in (x, 0 * x))
    with driver.own_stream() as stream:
        ends = map(driver.address_of, (given, source))
        driver.call("cuMemcpyDtoDAsync_v2", *ends, c.c_size_t(x.nbytes), stream)
        _verify(module.run({"y.0": given, "y.1": WEIGHTS}, stream=stream.value, wait=False)["y"], x)


def _torch_tensors() -> None:
    """As under `torch.compile`. The input is right only once PyTorch's queued work is done."""
    if not peer.has_gpu():
        raise Skipped("PyTorch is not installed for CUDA")
    torch = peer.torch
    module, x = load("streams"), random("x", 40, 64)
    for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            halved, weights = (torch.from_numpy(array).cuda() for array in (x / 2, WEIGHTS))
            inputs = {"y.0": halved * 2, "y.1": weights}
            y = module.run(inputs, stream=torch.cuda.current_stream(), keep_on_device=True)["y"]
            _verify(torch.from_dlpack(y).cpu(), x)


def _eight_threads() -> None:
    module = load("streams")

    def work(seed: int) -> None:
        with driver.own_stream() as stream:
            _run_often(module, stream.value, seed)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def _two_gpus() -> None:
    if "cuda:1" not in [device.name for device in hexir.devices()]:
        raise Skipped("there is no second GPU")
    _run_often(load("two-gpus"))


def _no_boolean() -> None:
    done = hexir_run("demo.hxb", **{VARIABLE: "maybe"})
    if done.returncode != 1 or "no boolean" not in done.stderr:
        raise ValueError(f"it was not refused: {done.stderr}")
