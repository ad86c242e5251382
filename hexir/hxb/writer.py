"""Writes the container: a header, a table of sections, and the sections."""

import hashlib
import io
import os
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np

from hexir.files import in_memory, replacing
from hexir.hxb.dtypes import Array
from hexir.hxb.module import Module
from hexir.hxb.tables import ALIGNMENT, encode_tables
from hexir.progress import progress

MAGIC = b"\x89HXB\r\n\x1a\n"
_HEADER_SIZE = 32
_SECTION = struct.Struct("<4sIQQ")
_PAGE = 4096
_FEW_WEIGHTS = 32


def write(module: Module, path: str | os.PathLike[str]) -> None:
    """Either the whole module appears at `path`, or what was there stays."""
    with replacing(path) as file:
        _write_sections(module, file)


@contextmanager
def temporary(module: Module) -> Iterator[str]:
    """A path from which the runtime can map the module, which is then in memory only once."""
    with in_memory() as (file, path):
        _write_sections(module, file)
        file.flush()
        yield path


def to_bytes(module: Module) -> bytes:
    file = io.BytesIO()
    _write_sections(module, file)
    return file.getvalue()


def _write_sections(module: Module, file: BinaryIO) -> None:
    tables = encode_tables(module)
    count = len(tables) + len(("DATA", "WGHT"))
    file.write(bytes(_HEADER_SIZE + count * _SECTION.size))

    start = _align(file, _PAGE)
    checksum, tables["WGHT"] = _stream_weights(module.weights, file)
    directory = _SECTION.pack(b"DATA", checksum, start, file.tell() - start)
    for tag, data in tables.items():
        start = _align(file, ALIGNMENT)
        directory += _SECTION.pack(tag.encode(), zlib.crc32(data), start, file.write(data))

    header = struct.pack("<8sIIQ4x", MAGIC, module.version, count, file.tell())
    file.seek(0)
    file.write(header + struct.pack("<I", zlib.crc32(header + directory)) + directory)


def _align(file: BinaryIO, alignment: int) -> int:
    file.write(bytes(-file.tell() % alignment))
    return file.tell()


def _stream_weights(weights: Sequence[Callable[[], Array]], file: BinaryIO) -> tuple[int, bytes]:
    """Writes equal weights once. Returns the data's checksum and the table of weights."""
    start = file.tell()
    offsets: dict[bytes, int] = {}
    checksum, table = 0, bytearray()
    with progress("Writing weights", len(weights), is_long=len(weights) > _FEW_WEIGHTS) as advance:
        for fetch in weights:
            data = np.ascontiguousarray(fetch()).reshape(-1).view(np.uint8).data
            digest = hashlib.sha256(data).digest()
            if digest not in offsets:
                offsets[digest] = file.tell() - start
                for piece in (data, bytes(-len(data) % ALIGNMENT)):
                    file.write(piece)
                    checksum = zlib.crc32(piece, checksum)
            table += struct.pack("<QQ", offsets[digest], len(data))
            data.release()  # Before the next is fetched.
            advance()
    return checksum, bytes(table)
