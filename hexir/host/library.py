"""The C runtime, as ctypes sees it. The declarations follow hexir.h."""

import ctypes as c
import os
from functools import cache
from pathlib import Path
from typing import Any

from hexir.errors import HexirError
from hexir.hxb.dtypes import MAX_RANK

KEEP_ON_DEVICE = 1
NO_WAIT = 2


class Error(c.Structure):
    _fields_ = (("message", c.c_char * 512),)

    def exception(self) -> HexirError:
        return HexirError(text(self.message))


class Tensor(c.Structure):
    _fields_ = (
        ("data", c.c_size_t),
        ("buffer", c.c_size_t),
        ("dtype", c.c_int),
        ("rank", c.c_uint32),
        ("shape", c.c_int64 * MAX_RANK),
    )


class Port(c.Structure):
    _fields_ = (
        ("name", c.c_char_p),
        ("dtype", c.c_int),
        ("rank", c.c_uint32),
        ("shape", c.c_int64 * MAX_RANK),
        ("dimensions", c.c_char_p * MAX_RANK),
        ("reserved", c.c_uint64 * 4),
    )


class LoadOptions(c.Structure):
    _fields_ = (("device", c.c_char_p), ("threads", c.c_uint32), ("reserved", c.c_uint32 * 13))


class DeviceInfo(c.Structure):
    _fields_ = (
        ("name", c.c_char * 16),
        ("model", c.c_char * 128),
        ("type", c.c_char * 16),
        ("chip", c.c_char * 32),
        ("features", c.c_char * 64),
        ("problem", c.c_char * 512),
        ("total_bytes", c.c_uint64),
        ("free_bytes", c.c_uint64),
        ("max_buffer_bytes", c.c_uint64),
        ("max_threads", c.c_uint32),
        ("max_shared_bytes", c.c_uint32),
        ("max_grid", c.c_uint32 * 3),
        ("max_texture_size", c.c_uint32),
        ("reserved", c.c_uint64 * 16),
    )


Printer = c.CFUNCTYPE(None, c.c_void_p, c.c_void_p, c.c_size_t)
Poll = c.CFUNCTYPE(None, c.c_void_p)

_POINTER, _STATUS, _ERROR, _TENSOR = c.c_void_p, c.c_int, c.POINTER(Error), c.POINTER(Tensor)
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "list_devices": (c.c_size_t, _POINTER, c.c_size_t),
    "tensor_allocate": (_STATUS, _TENSOR, c.c_char_p, c.c_int, _ERROR),
    "tensor_wrap": (_STATUS, _TENSOR, c.c_char_p, c.c_uint64, _ERROR),
    "tensor_copy": (_STATUS, _TENSOR, _TENSOR, _ERROR),
    "tensor_device": (c.c_char_p, _TENSOR),
    "tensor_address": (c.c_uint64, _TENSOR),
    "tensor_release": (None, _TENSOR),
    "module_load": (_STATUS, c.c_char_p, c.POINTER(LoadOptions), _POINTER, _ERROR),
    "module_load_bytes": (_STATUS, _POINTER, c.c_size_t, c.POINTER(LoadOptions), _POINTER, _ERROR),
    "module_free": (None, _POINTER),
    "module_bytes": (_POINTER, _POINTER, c.POINTER(c.c_size_t)),
    "module_notice": (c.c_char_p, _POINTER, c.c_size_t),
    "module_plan": (c.c_char_p, _POINTER),
    "module_metadata": (_POINTER, _POINTER, c.c_char_p, c.POINTER(c.c_size_t)),
    "module_capacity": (c.c_int64, _POINTER),
    "module_entry": (c.c_char_p, _POINTER, c.c_size_t),
    "entry_input": (c.c_bool, _POINTER, c.c_size_t, c.c_size_t, c.POINTER(Port)),
    "entry_result": (c.c_bool, _POINTER, c.c_size_t, c.c_size_t, c.POINTER(Port)),
    "entry_context_create": (_STATUS, _POINTER, c.c_size_t, _POINTER, _ERROR),
    "context_free": (None, _POINTER),
    "context_set_stream": (_STATUS, _POINTER, c.c_size_t, _ERROR),
    "context_set_printer": (None, _POINTER, Printer, _POINTER),
    "context_set_poll": (None, _POINTER, Poll, _POINTER, c.c_uint32),
    "cancel": (None, _POINTER),
    "wait": (_STATUS, _POINTER, _ERROR),
    "session_create": (_STATUS, _POINTER, _POINTER, _ERROR),
    "session_free": (None, _POINTER),
    "session_length": (c.c_int64, _POINTER),
    "session_rewind": (_STATUS, _POINTER, c.c_int64, _ERROR),
    "session_reset": (None, _POINTER),
    "session_seed": (c.c_uint64, _POINTER),
    "session_set_seed": (None, _POINTER, c.c_uint64),
    # The two that run are left out: their caller passes C values, which saves converting them.
}


@cache
def runtime() -> c.CDLL:
    """Calls into it release the GIL."""
    path = _library_path()
    try:
        library = c.CDLL(str(path))
    except OSError as error:
        raise HexirError(f"cannot load Hexir's runtime; build or reinstall it: {error}") from None
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, f"hexir_{name}")
        function.restype, function.argtypes = result, arguments
    library.hx_tensor_lend.restype, library.hx_tensor_lend.argtypes = None, (_TENSOR, c.c_size_t)
    return library


def call(function: Any, *arguments: object) -> None:
    """Calls a function whose last parameter is the error, and raises that."""
    error = Error()
    if function(*arguments, error):
        raise error.exception()


def text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def _library_path() -> Path:
    if chosen := os.environ.get("HEXIR_LIBRARY"):
        return Path(chosen)
    here = Path(__file__).resolve().parent
    # An editable install keeps built files in another folder of the package.
    from hexir.host import __path__ as package_folders

    folders = [*map(Path, package_folders), here.parents[1] / "build"]
    candidates = [folder / "libhexir.so" for folder in folders]
    return next((path for path in candidates if path.exists()), candidates[0])
