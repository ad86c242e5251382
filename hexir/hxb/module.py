"""What an .hxb file holds, with names where the file has numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from hexir.hxb.bytecode import Instruction, Line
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
    may_round: bool = False
    """Whether the kernel's forms may each round its operands to 8 bits in their own way."""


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
    other_outputs: tuple[DType, ...] = ()
    """The types of any outputs before the last."""


@dataclass(frozen=True)
class State:
    """A tensor that a session keeps. Its shape is that of its full capacity."""

    port: Port
    length: str = ""
    """If it grows, the name of the number of places that are filled along `axis`."""
    axis: int = 0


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
class Function:
    """An entry of the module. All have equally many plans, and the loader takes the nth of each.

    It chooses by the first function's needs, which therefore count every function's memory.
    """

    plans: Sequence[Plan]
    """The best first."""
    inputs: Sequence[Port] = ()
    results: Sequence[Port] = ()
    dimensions: Sequence[Dimension] = ()
    name: str = "main"


@dataclass(frozen=True)
class Module:
    functions: Sequence[Function]
    kernels: Sequence[Kernel] = ()
    images: Sequence[Image] = ()
    weights: Sequence[Callable[[], Array]] = ()
    """Each is fetched when it is written, so that they need not all fit in memory."""
    states: Sequence[State] = ()
    metadata: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def version(self) -> int:
        """The oldest format that can hold it."""
        lines = (line for f in self.functions for plan in f.plans for line in plan.code)
        needs_more = (
            self.states
            or self.metadata
            or [function.name for function in self.functions] != ["main"]
            or any(kernel.other_outputs for kernel in self.kernels)
            or any(line.version > 1 for line in lines if isinstance(line, Instruction))
        )
        return 2 if needs_more else 1
