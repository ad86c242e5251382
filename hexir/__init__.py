"""Compiles models for CPUs and GPUs, and runs them.

Names are imported on first use, so that running a compiled module never loads MLIR.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from hexir import errors
from hexir.errors import HexirError, HexirWarning

if TYPE_CHECKING:
    from hexir.api import compile
    from hexir.generation import generate
    from hexir.host import DeviceArray, Module, Stream, devices, load
    from hexir.jitting import conv2d, jit, kernel

__version__ = "0.1.0"
__all__ = [
    "DeviceArray",
    "HexirError",
    "HexirWarning",
    "Module",
    "Stream",
    "compile",
    "conv2d",
    "devices",
    "generate",
    "jit",
    "kernel",
    "load",
]

_HOMES = {
    "hexir.generation": ("generate",),
    "hexir.host": ("DeviceArray", "Module", "Stream", "devices", "load"),
}
_COMPILER_HOMES = {"hexir.api": ("compile",), "hexir.jitting": ("conv2d", "jit", "kernel")}


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(home), name)
            return globals()[name]
    for home, names in _COMPILER_HOMES.items():
        if name in names:
            try:
                with errors.needing_compiler():
                    globals()[name] = getattr(import_module(home), name)
            except HexirError as error:
                return _refusal(str(error))
            return globals()[name]
    raise AttributeError(f"module 'hexir' has no attribute '{name}'")


def _refusal(message: str) -> object:
    """Fails only when called, so that `help(hexir)` and `import *` need no compiler."""

    def refuse(*_: object, **__: object) -> None:
        raise HexirError(message)

    return refuse


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
