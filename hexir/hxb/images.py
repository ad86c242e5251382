"""Compiled kernels, as the targets hand them over and as a module stores them."""

from dataclasses import dataclass
from enum import IntEnum


class ImageFormat(IntEnum):
    ELF = 0
    CUBIN = 1
    PTX = 2
    SPIRV = 3


@dataclass(frozen=True)
class Entry:
    """One kernel in an image."""

    kernel: str
    """The function that `@main` calls."""
    symbol: str
    """Its name in the image."""
    scratch_bytes: int = 0
    """Per CPU thread, or the dynamic shared memory of a GPU block."""
    block: tuple[int, int, int] = (1, 1, 1)


@dataclass(frozen=True)
class Image:
    """Code for one target. A kernel may be in many images; the loader takes the best that runs."""

    format: ImageFormat
    target: str
    """Such as `x86-64-v3`, `aarch64`, `sm_86` (for PTX, the oldest chip) or `vulkan1.1`."""
    data: bytes
    entries: tuple[Entry, ...]
