"""`hexir.kernel`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hexir.frontend.tracing.launch import record_launch
from hexir.jitting.function import JitFunction, jit
from hexir.options import UsageError, device_name


def kernel(
    source: str,
    *,
    result: Any,
    grid: Any,
    block: Any = 256,
    sizes: Any = (),
    shared_bytes: Any = 0,
    name: str | None = None,
    device: str = "cuda",
    cpu: Callable[..., Any] | None = None,
) -> JitFunction:
    """Makes an op of a kernel in CUDA C or PTX, to call on arrays or inside a `jit` function.

    The kernel takes a pointer to each operand, a pointer to the result, and then the integers in
    `sizes`. `result` is (shape, dtype), or an array that has them. It, `grid`, `block`, `sizes` and
    `shared_bytes` may each be a function of the operands. `cpu` computes the same with NumPy, for
    machines that lack the device. `name` chooses among several kernels.
    """
    if not isinstance(source, str):
        raise UsageError(f"a kernel's source must be text, not {type(source).__name__}")
    if not (device := device_name(device)).startswith("cuda"):
        raise UsageError(f"CUDA C and PTX cannot run on {device}")
    code = {"source": source, "name": name, "device": device}
    launch = {"grid": grid, "block": block, "sizes": sizes, "shared_bytes": shared_bytes}

    def custom_kernel(*operands: Any) -> Any:
        return record_launch(operands, cpu=cpu, result=result, **code, **launch)

    return jit(custom_kernel)
