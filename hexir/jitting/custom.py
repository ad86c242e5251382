"""`hexir.kernel`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hexir.frontend.tracing.launch import record_launch
from hexir.jitting.function import JitFunction, jit
from hexir.options import UsageError, device_name


def kernel(
    source: str | bytes,
    *,
    result: Any,
    grid: Any,
    block: Any = None,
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
    machines that lack the device. `name` chooses among several kernels. A block has 256
    threads by default.

    With `device="vulkan"` the source is a compute shader, as GLSL text or SPIR-V bytes. The pointers
    are then bindings, the sizes are push constants, and the shader sets its own block and shared
    memory.
    """
    is_shader = (device := device_name(device)).startswith("vulkan")
    if device == "cpu":
        raise UsageError("a kernel cannot run on cpu; give its NumPy equivalent as cpu=")
    if not isinstance(source, str | bytes if is_shader else str):
        kind = type(source).__name__
        raise UsageError(f"a kernel's source must be text, or SPIR-V bytes for vulkan, not {kind}")
    if is_shader and (block is not None or shared_bytes):
        raise UsageError("a shader declares its own block and shared memory: leave them out")
    if isinstance(source, str):
        source = source.removeprefix("\ufeff")  # `read_text` keeps a file's byte order mark.
    block = 256 if block is None else block
    code = {"source": source, "entry": name, "device": device}
    launch = {"grid": grid, "block": block, "sizes": sizes, "shared_bytes": shared_bytes}

    def custom_kernel(*operands: Any) -> Any:
        return record_launch(operands, cpu=cpu, result=result, **code, **launch)

    return jit(custom_kernel)
