"""Runs each of the simulator's own tests in a fresh process, with cuda-python as the client."""

import ctypes
import functools
import importlib
import inspect
import multiprocessing
import os
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from support import simulator

cu = pytest.importorskip("cuda.bindings.driver", reason="cuda-python is not installed")

KERNELS = Path(__file__).parent / "kernels"
NON_BLOCKING = 1


class DriverError(Exception):
    pass


def call(function, *arguments):
    """Calls a driver function, and returns what it gives besides its status."""
    status, *results = function(*arguments)
    if status != cu.CUresult.CUDA_SUCCESS:
        raise DriverError(int(status))
    return results[0] if len(results) == 1 else results


def fails_with(code):
    return pytest.raises(DriverError, match=f"^{code}$")


def violations():
    return "\n".join(simulator.counters()["violations"])


def ptx_kernel(body, *, parameters=1, directives="", version="8.0", target="sm_86"):
    """A kernel `k` around `body`, with its pointer arguments in %arg0... and %tid.x in %t."""
    formals = ", ".join(f".param .u64 p{i}" for i in range(parameters))
    loads = "".join(f"ld.param.u64 %arg{i}, [p{i}]; " for i in range(parameters))
    return f""".version {version}
        .target {target}
        .address_size 64
        .visible .entry k({formals}) {directives} {{
        .reg .b64 %arg<{parameters}>; .reg .b32 %t; {loads} mov.u32 %t, %tid.x;
        {body}
        ret; }}"""


class Buffer:
    """Device memory with the shape and type of an array."""

    def __init__(self, shape, dtype):
        self.like = np.empty(shape, dtype)
        self.nbytes = self.like.nbytes
        self.pointer = int(call(cu.cuMemAlloc, self.nbytes))

    def read(self):
        result = np.empty_like(self.like)
        call(cu.cuMemcpyDtoH, result.ctypes.data, self.pointer, self.nbytes)
        return result


class Gpu:
    """Device 0, with its context current and the test's kernels loaded."""

    def __init__(self, ptx):
        call(cu.cuInit, 0)
        self.ptx = ptx
        self.context = call(cu.cuDevicePrimaryCtxRetain, 0)
        call(cu.cuCtxPushCurrent, self.context)
        self.module = self.load(ptx) if ptx else None

    def load(self, ptx):
        self.module = call(cu.cuModuleLoadData, ptx.encode() + b"\0")
        return self.module

    def function(self, name):
        return call(cu.cuModuleGetFunction, self.module, name.encode())

    def empty(self, shape, dtype=np.float32):
        return Buffer(shape, dtype)

    def upload(self, array):
        array = np.ascontiguousarray(array)
        buffer = Buffer(array.shape, array.dtype)
        call(cu.cuMemcpyHtoD, buffer.pointer, array.ctypes.data, array.nbytes)
        return buffer

    def launch(self, name, *arguments, grid=1, block=32, shared=0, stream=0):
        """Buffers and Python integers are passed as 64 bits, NumPy scalars as they are."""
        values = [np.array(getattr(argument, "pointer", argument)) for argument in arguments]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        grid, block = ((*map(int, np.atleast_1d(size)), 1, 1)[:3] for size in (grid, block))
        function = self.function(name)
        address = ctypes.addressof(pointers)
        call(cu.cuLaunchKernel, function, *grid, *block, shared, stream, address, 0)

    def run(self, name, *arguments, **shape):
        self.launch(name, *arguments, **shape)
        call(cu.cuCtxSynchronize)


@functools.cache
def compile_kernels(name, *flags):
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not on PATH")
    command = ["nvcc", "-ptx", "-arch=sm_86", *flags, KERNELS / name, "-o", "/dev/stdout"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _run_here(module, name, settings, ptx, arguments):
    for variable in [variable for variable in os.environ if variable.startswith(simulator.PREFIX)]:
        del os.environ[variable]
    os.environ.update(simulator.variables(**settings))
    simulator.load()
    test = getattr(importlib.import_module(module), name).__wrapped__
    if "gpu" in inspect.signature(test).parameters:
        arguments["gpu"] = Gpu(ptx)
    try:
        test(**arguments)
    except pytest.fail.Exception as failure:  # It cannot be pickled.
        raise AssertionError(failure.msg) from failure


def isolated(kernels=None, *nvcc_flags, **settings):
    """Runs a test in its own process, since settings and sticky errors last as long as that does.

    A parameter named `gpu` gets a Gpu with the CUDA C file `kernels` loaded.
    """

    def decorate(test):
        @functools.wraps(test)
        def run(**arguments):
            if not simulator.library().exists():
                pytest.skip(f"{simulator.library()} is not built")
            ptx = compile_kernels(kernels, *nvcc_flags) if kernels else None
            all_settings = {"dir": simulator.directory(), **settings}
            context = multiprocessing.get_context("forkserver")
            context.set_forkserver_preload(["numpy", "pytest", "cuda.bindings.driver"])
            with ProcessPoolExecutor(1, context) as process:
                job = (test.__module__, test.__name__, all_settings, ptx, arguments)
                process.submit(_run_here, *job).result()

        fixtures = [p for p in inspect.signature(test).parameters.values() if p.name != "gpu"]
        run.__signature__ = inspect.Signature(fixtures)
        return run

    return decorate
