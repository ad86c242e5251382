"""Tensors whose bytes lie in a file beside the model."""

import ctypes
import mmap
import os
import weakref
from ctypes import c_int, c_long, c_size_t, c_void_p
from pathlib import Path, PurePosixPath

import numpy as np
import onnx

from hexir.dialect.op import require
from hexir.dialect.types import Array
from hexir.errors import HexirError
from hexir.frontend.onnx.inline_data import OWN_FILE
from hexir.frontend.onnx.model_file import LFS_POINTER, LFS_START

_LIBC = ctypes.CDLL(None, use_errno=True)
_LIBC.mmap.argtypes = c_void_p, c_size_t, c_int, c_int, c_int, c_long
_LIBC.mmap.restype = c_void_p
_LIBC.munmap.argtypes = c_void_p, c_size_t
_MAP_FAILED = c_void_p(-1).value


class ExternalData:
    """Maps each side file once, and only from the model's own folder."""

    def __init__(self, model_path: Path | None) -> None:
        self._model_path = model_path
        self._mapped: dict[str, Array] = {}

    def bytes_of(self, tensor: onnx.TensorProto, length: int) -> Array:
        fields = {entry.key: entry.value for entry in tensor.external_data}
        location = fields.get("location", "")
        try:
            require(all(isinstance(text, str) for text in fields.values()), "that is not UTF-8")
            offset, declared = fields.get("offset", "0"), fields.get("length", str(length))
            require(offset.isdecimal() and len(offset) < 32, f"the offset '{offset}' is not valid")
            require(declared == str(length), f"its shape needs {length} bytes, not {declared}")
            if location not in self._mapped:
                self._mapped[location] = _map(self._find(location))
            data, end = self._mapped[location], int(offset) + length
            require(
                end <= data.size,
                f"the file is cut off: it has {data.size} bytes, and the tensor ends at {end}",
            )
        except (HexirError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            place = "" if location == OWN_FILE else f" from '{location}'"
            raise HexirError(f"cannot read the tensor '{tensor.name}'{place}: {cause}") from None
        return data[int(offset) : end]

    def _find(self, location: str) -> Path:
        if self._model_path is None:
            raise HexirError("the model has no folder; give its path, or load it with its data")
        if location == OWN_FILE:
            return self._model_path
        relative = PurePosixPath(location.replace("\\", "/"))
        outside = "the file is outside the model's folder"
        require("\0" not in location, "the name is not valid")
        require(not relative.is_absolute() and ".." not in relative.parts, outside)
        folder = self._model_path.parent
        require((folder / relative).is_file(), f"there is no such file in {folder}")
        path = (folder / relative).resolve()
        is_beside = path.is_relative_to(folder.resolve())
        require(is_beside or _is_in_same_cache(path, self._model_path), outside)
        return path


def _is_in_same_cache(path: Path, model: Path) -> bool:
    """In Hugging Face's cache, the model and its data are both links into REPOSITORY/blobs.

    Either may link on from there to CACHE/blobs/XX, which all repositories share.
    """
    if not model.is_symlink():
        return False
    linked, final = (model.parent / model.readlink()).parent.resolve(), model.resolve().parent
    is_shared = path.parent.match("blobs/[0-9a-f][0-9a-f]")
    return path.parent in (linked, final) or (is_shared and final.is_relative_to(path.parents[2]))


def _map(path: Path) -> Array:
    """Before Python 3.13 an `mmap.mmap` keeps its file open, and a model may have thousands."""
    size = path.stat().st_size
    if size == 0:
        return np.empty(0, np.uint8)
    with path.open("rb") as file:
        require(file.read(len(LFS_START)) != LFS_START, f"the file is {LFS_POINTER}")
        address = _LIBC.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
    if address == _MAP_FAILED:
        raise HexirError(os.strerror(ctypes.get_errno()))
    pages = (ctypes.c_ubyte * size).from_address(address)
    weakref.finalize(pages, _LIBC.munmap, address, size).atexit = False
    return np.frombuffer(memoryview(pages).toreadonly(), np.uint8)
