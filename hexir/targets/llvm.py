"""Runs LLVM in child processes, side by side, which also contains a crash in it."""

import importlib.util
import os
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from hexir.errors import HexirError

# Starting LLVM takes about as long as compiling a small kernel.
_KERNELS_PER_BATCH = 4

_Kernel = TypeVar("_Kernel")


def batches(kernels: Sequence[_Kernel]) -> list[Sequence[_Kernel]]:
    """The kernels that each run of LLVM gets."""
    starts = range(0, len(kernels), _KERNELS_PER_BATCH)
    return [kernels[start : start + _KERNELS_PER_BATCH] for start in starts]


def workers() -> ThreadPoolExecutor:
    """Threads that wait for the child processes, while the next kernels are built."""
    return ThreadPoolExecutor(len(os.sched_getaffinity(0)))


def run_llvm(tool: str, arguments: list[str], source: bytes) -> bytes:
    package = importlib.util.find_spec("llvm")
    assert package and package.origin
    command = [str(Path(package.origin).parent / "bin" / tool), *arguments]
    done = subprocess.run(command, input=source, capture_output=True, check=False)
    if done.returncode:
        raise HexirError(
            f"internal error: {tool} failed: {done.stderr.decode(errors='replace')[:2000]}"
        )
    return done.stdout
