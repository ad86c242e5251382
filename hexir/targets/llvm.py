"""Runs LLVM in child processes, side by side, which also contains a crash in it."""

import importlib.util
import os
import subprocess
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from hexir.errors import HexirError

# Starting LLVM takes about as long as compiling a small kernel.
_KERNELS_PER_BATCH = 4
# Batches grow if there would be more than this, which is enough for the cores to end together.
_MOST_BATCHES = 24

_Kernel = TypeVar("_Kernel")


def batches(kernels: Sequence[_Kernel]) -> list[Sequence[_Kernel]]:
    """The kernels that each run of LLVM gets."""
    size = max(_KERNELS_PER_BATCH, -(-len(kernels) // _MOST_BATCHES))
    return [kernels[start : start + size] for start in range(0, len(kernels), size)]


@contextmanager
def workers() -> Iterator[ThreadPoolExecutor]:
    """Threads that wait for the child processes, while the next kernels are built."""
    name = f"hexir-{threading.get_ident()}"
    try:
        with ThreadPoolExecutor(len(os.sched_getaffinity(0)), name) as pool:
            yield pool
    finally:
        # The pool does not wait for a thread if Ctrl-C came just as it was starting that one.
        for thread in threading.enumerate():
            if thread.name.startswith(f"{name}_") and thread.is_alive():
                thread.join()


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
