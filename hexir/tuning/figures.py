"""Measures the cost model's figures, by timing a small program for each on each device."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hexir import host, hxb, pipeline
from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import HOST, Program, Value
from hexir.dialect.types import F32, F64, I8, U8, DType, TensorType
from hexir.errors import HexirError, warn
from hexir.frontend.tensorlib.tensor import Tensor
from hexir.hardware import chip_for
from hexir.host.timing import hardware_of, transfer_figures, wall_microseconds
from hexir.measurements import section_of
from hexir.options import Options

# A probe grows until a run takes about this long, and is then run for this long.
_RUN_US, _TIMING_US = 3000, 150_000
_FEWEST_RUNS = 3
_ROW = 4096
_LAUNCHES = 256
_COPIED_BYTES = 16 << 20


@dataclass(frozen=True)
class _Probe:
    """A program with one input, whose work grows with a size."""

    build: Callable[[int], Program]
    work: Callable[[int], int]
    sizes: tuple[int, ...]
    quantize: str | None = None


def describe_hardware() -> dict[str, str]:
    return {name: hardware_of(device) for name, device in _devices().items()}


def measure_figures() -> dict[str, Any]:
    """A section for each device that differs from the first of its kind, and one for transfers."""
    devices, sections = _devices(), {}
    for name, device in devices.items():
        if ":" not in name or hardware_of(device) != hardware_of(devices[name.partition(":")[0]]):
            sections[name] = section_of(_device_figures(device))
    if gpu := next((device for device in devices.values() if device.name != HOST), None):
        size = min(_COPIED_BYTES, _room(gpu))
        sections["transfer"] = section_of(transfer_figures(gpu.name, size))
    return sections


def chip_of(device: host.Device) -> str:
    """The `-gpu-chip` that suits a CUDA card best."""
    return chip_for(int(device.chip.removeprefix("sm_")))


def _devices() -> dict[str, host.Device]:
    """By the names of their sections. The first of a kind stands for them all."""
    found: dict[str, host.Device] = {}
    for device in host.devices():
        kind = device.name.partition(":")[0]
        if device.available:
            found[device.name if kind in found else kind] = device
    return found


def _device_figures(device: host.Device) -> dict[str, float | None]:
    def fitting(sizes: list[int], nbytes: Callable[[int], int]) -> tuple[int, ...]:
        return (sizes[0], *(size for size in sizes[1:] if nbytes(size) <= _room(device)))

    def product(dtype: DType, quantize: str | None = None) -> _Probe:
        sides = [64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096]
        sizes = fitting(sides, lambda side: 3 * side**2 * dtype.itemsize)
        return _Probe(partial(_product, dtype), lambda side: 2 * side**3, sizes, quantize)

    def row_bytes(rows: int) -> int:
        return rows * _ROW * F32.itemsize

    # Its sizes are far apart, so that a quick device goes on to one that no cache holds.
    memory = _Probe(_row_sums, row_bytes, fitting([16, 256, 4096, 16384, 32768], row_bytes))
    launches = _Probe(_tiny_kernels, lambda count: count, (16, _LAUNCHES))

    def rate(name: str, probe: _Probe) -> float | None:
        try:
            return _work_per_nanosecond(probe, device)
        except HexirError as error:
            warn(f"{name} is not measured on {device.name}, and keeps its default: {error}")
            return None

    has_f64 = not device.name.startswith("vulkan") or "f64" in device.features
    launch_rate = rate("launch_us", launches)
    return {
        "gflops": rate("gflops", product(F32)),
        "f64_gflops": rate("f64_gflops", product(F64)) if has_f64 else None,
        "quantized_gflops": rate("quantized_gflops", product(F32, "q4_0")),
        "int8_gflops": rate("int8_gflops", product(U8)),
        "gb_per_s": rate("gb_per_s", memory),
        "launch_us": launch_rate and 1e-3 / launch_rate,
    }


def _work_per_nanosecond(probe: _Probe, device: host.Device) -> float:
    """Each size's speed says how large the next may be. Devices differ by a factor of millions."""
    size = probe.sizes[0]
    while True:
        run = _loaded(probe.build(size), device, probe.quantize)
        run()
        time = min(wall_microseconds(run) for _ in range(_FEWEST_RUNS))
        affordable = probe.work(size) * 2 * _RUN_US / time
        larger = [x for x in probe.sizes if x > size and probe.work(x) <= affordable]
        if not larger or time > _RUN_US / 2:
            break
        size = larger[-1]
    # Some short runs go undisturbed even on a busy machine.
    times = [wall_microseconds(run) for _ in range(min(math.ceil(_TIMING_US / time), 200))]
    return probe.work(size) / float(np.quantile([time, *times], 0.1)) / 1e3


def _loaded(program: Program, device: host.Device, quantize: str | None) -> Callable[[], object]:
    """A function that runs it, with no copy to or from the device."""
    chip = chip_of(device) if device.name.startswith("cuda") else Options.gpu_chips
    placement = f"*={device.name}"
    options = Options.parse(placement=placement, gpu_chip=chip, cpu="native", quantize=quantize)
    (port,) = (value.type for value in program.main.inputs)
    with hxb.temporary(pipeline.compile_module([program], options)) as path:
        module = host.load(path, device=device.name)
    ones = np.broadcast_to(np.ones((), port.dtype), port.static_shape)
    x = host.DeviceArray.from_numpy(ones, device.name)
    return partial(module.run, {"x": x}, keep_on_device=True)


def _room(device: host.Device) -> int:
    return min((device.free_bytes or device.total_bytes) // 4, device.max_buffer_bytes or 1 << 62)


def _program(kind: TensorType, body: Callable[[Builder, Value], Value]) -> Program:
    program = Program.create({"x": kind}, imported=True)
    program.set_outputs({"y": body(Builder(program), program.main.inputs[0])})
    return program


def _product(dtype: DType, side: int) -> Program:
    """With weights, which are packed ahead, as most of a model's products have."""
    square = TensorType((side, side), dtype)
    numbers = np.linspace(-100, 100, 1021).astype(I8 if dtype == U8 else dtype)
    weights = np.resize(numbers, (side, side))
    return _program(square, lambda g, x: g(ops.Linear(), x, g.constant(weights)))


def _row_sums(rows: int) -> Program:
    return _program(TensorType((rows, _ROW), F32), lambda g, x: Tensor(g, x).sum(1).value)


def _tiny_kernels(count: int) -> Program:
    def chain(g: Builder, x: Value) -> Value:
        for _ in range(count):
            x = g(ops.Softmax(), x)
        return x

    return _program(TensorType((1, 8), F32), chain)
