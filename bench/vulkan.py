"""Times a matrix product and a convolution on the first Vulkan device, beside IREE.

Both get f32 operands that are already on the device, and wait for a result that stays there.
Each contender runs in a process of its own, and they take turns. IREE is compiled for each of
several targets, and its best time counts.
"""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

# A call, and what brings its result to the host.
Contender = tuple[Callable[[], Any], Callable[[Any], Any]]

IREE_TARGETS = "vp_android_baseline_2022,valhall4,adreno,rdna2,ampere"
# The shapes of two operands and of the result, and linalg's name for the op.
WORKLOADS = {
    "matmul": ((512, 512), (512, 512), (512, 512), "matmul"),
    "conv": ((1, 30, 30, 64), (3, 3, 64, 64), (1, 28, 28, 64), "conv_2d_nhwc_hwcf"),
}
IREE_SOURCE = """
func.func @main(%a: {0}, %b: {1}) -> {2} {{
  %zero = arith.constant dense<0.0> : {2}
  %c = linalg.{3} ins(%a, %b : {0}, {1}) outs(%zero : {2}) -> {2}
  return %c : {2}
}}"""


def reference(workload: str, a: Any, b: Any) -> Any:
    if workload == "matmul":
        return a.astype(np.float64) @ b
    windows = np.lib.stride_tricks.sliding_window_view(a.astype(np.float64), b.shape[:2], (1, 2))
    return np.tensordot(windows, b, ((4, 5, 3), (0, 1, 2)))


def with_hexir(workload: str, operands: list[Any]) -> Contender:
    import hexir
    from hexir import pipeline
    from hexir.dialect import ops
    from hexir.dialect.builder import Builder
    from hexir.dialect.context import ir_context
    from hexir.dialect.graph import Program
    from hexir.dialect.types import TensorType
    from hexir.options import Options

    conv = ops.Conv(strides=(1, 1), dilations=(1, 1), low=(0, 0), high=(0, 0), channels_last=True)
    named = dict(zip("ab", operands, strict=True))
    with ir_context():
        program = Program.create({name: TensorType(x.shape, x.dtype) for name, x in named.items()})
        op = ops.Linear() if workload == "matmul" else conv
        program.set_outputs({"c": Builder(program)(op, *program.main.inputs)})
        code = pipeline.compile_program(program, Options.parse(placement="*=vulkan", cpu="native"))
    module = hexir.load(code, device="vulkan")
    inputs = {name: hexir.DeviceArray.from_numpy(x, "vulkan") for name, x in named.items()}
    return lambda: module.run(inputs, keep_on_device=True)["c"], np.asarray


def with_iree(workload: str, operands: list[Any], target: str) -> Contender:
    from iree import compiler, runtime

    *shapes, op = WORKLOADS[workload]
    types = (f"tensor<{'x'.join(map(str, shape))}xf32>" for shape in shapes)
    flags = ["--iree-hal-target-device=vulkan", f"--iree-vulkan-target={target}"]
    code = compiler.compile_str(IREE_SOURCE.format(*types, op), extra_args=flags)
    config = runtime.Config("vulkan")
    module = runtime.load_vm_module(runtime.VmModule.copy_buffer(config.vm_instance, code), config)
    inputs = [runtime.asdevicearray(config.device, x) for x in operands]

    def download(result: Any) -> Any:
        """`to_host` gives the driver an array that is not aligned to a page, which it refuses."""
        source, device = result._buffer_view.get_buffer(), config.device
        kind = runtime.MemoryType.HOST_LOCAL | runtime.MemoryType.DEVICE_VISIBLE
        usage = runtime.BufferUsage.TRANSFER_TARGET | runtime.BufferUsage.MAPPING_SCOPED
        staging = device.allocator.allocate_buffer(int(kind), int(usage), source.byte_length())
        semaphore = device.create_semaphore(0)
        before, after = (runtime.HalFence.create_at(semaphore, value) for value in (0, 1))
        device.queue_copy(source, staging, wait_semaphores=before, signal_semaphores=after)
        after.wait()
        return staging.map().asarray(result.shape, result.dtype).copy()

    return lambda: module.main(*inputs), download


def measure(contender: str, workload: str, calls: int) -> tuple[float, float]:
    """The median seconds of a warm call, by the clock and of CPU, after checking its result."""
    generator = np.random.default_rng(0)
    operands = [generator.standard_normal(shape, np.float32) for shape in WORKLOADS[workload][:2]]
    if contender == "hexir":
        call, download = with_hexir(workload, operands)
    else:
        call, download = with_iree(workload, operands, contender)
    np.testing.assert_allclose(download(call()), reference(workload, *operands), atol=1e-3)
    times = []
    for _ in range(calls):
        start = time.perf_counter(), time.process_time()
        call()
        times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    wall, cpu = map(statistics.median, zip(*times, strict=True))
    return wall, cpu


def compare(options: argparse.Namespace, workload: str) -> None:
    pythons = {"hexir": sys.executable} | dict.fromkeys(options.targets.split(","), options.iree)
    times: dict[str, list[list[float]]] = {contender: [] for contender in pythons}
    for _ in range(options.rounds):
        for contender, python in pythons.items():
            flags = ["--calls", str(options.calls), "--only", contender, workload]
            printed = subprocess.check_output([python, __file__, *flags], text=True)
            times[contender].append([float(word) for word in printed.split()])
    best = {contender: min(rounds) for contender, rounds in times.items()}
    for contender, (wall, cpu) in best.items():
        label = contender if contender == "hexir" else f"IREE for {contender}"
        print(f"{workload:8}{label:36}{wall * 1e3:10.1f} ms{cpu * 1e3:10.1f} ms of CPU")
    ours = best.pop("hexir")[0]
    print(f"{workload:8}Hexir takes {ours / min(best.values())[0]:.2f} of IREE's best time\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--iree",
        default=sys.executable,
        help="a Python with iree-base-compiler and iree-base-runtime",
    )
    parser.add_argument("--targets", default=IREE_TARGETS)
    parser.add_argument("--calls", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--only", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        print(*measure(*options.only, options.calls))
        return
    for workload in WORKLOADS:
        compare(options, workload)


if __name__ == "__main__":
    main()
