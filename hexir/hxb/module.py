"""What an .hxb file holds, with names where the file has numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum

from hexir.hxb.bytecode import Line
from hexir.hxb.dtypes import Array, DType

UNBOUNDED = (1 << 63) - 1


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


@dataclass(frozen=True)
class Dimension:
    """A size that the inputs decide. The module's first dimension is in register 0, and so on."""

    name: str
    low: int = 0
    high: int = UNBOUNDED


@dataclass(frozen=True)
class Port:
    """An input or a result. A string is an input's dimension, or the formula of a result's size."""

    name: str
    dtype: DType
    shape: tuple[int | str, ...]


@dataclass(frozen=True)
class Kernel:
    """The arguments that a kernel has on every device."""

    name: str
    dtype: DType
    """Of its output, which is the last buffer."""
    buffer_count: int
    size_count: int = 0


@dataclass(frozen=True)
class Arena:
    device: str
    peak_bytes: int | None = None


@dataclass(frozen=True)
class Need:
    """The memory that a plan takes on a device, for the smallest shapes and for the largest."""

    device: str
    least_bytes: int = 0
    peak_bytes: int | None = None


@dataclass(frozen=True)
class Plan:
    """One way to run the model. `needs` lists every GPU that `code` uses."""

    code: Sequence[Line]
    arenas: Sequence[Arena] = ()
    needs: Sequence[Need] = ()
    name: str = ""


@dataclass(frozen=True)
class Module:
    plans: Sequence[Plan]
    """The best first."""
    inputs: Sequence[Port] = ()
    results: Sequence[Port] = ()
    dimensions: Sequence[Dimension] = ()
    kernels: Sequence[Kernel] = ()
    images: Sequence[Image] = ()
    weights: Sequence[Callable[[], Array]] = ()
    """Each is fetched when it is written, so that they need not all fit in memory."""
