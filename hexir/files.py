"""Output files that are never seen half written, and files in memory."""

import ctypes
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hexir.errors import HexirError

_OPEN_STREAM = re.compile(r"/dev/std(out|err)|(/dev|/proc/[^/]+)/fd/\d+")
_MFD_CLOEXEC = 1


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A seekable file that takes the place of `path` if the block ends well."""
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise HexirError(f"{path!r} is not a path")
    target = Path(os.fsdecode(path))
    try:
        is_stream = _OPEN_STREAM.fullmatch(str(target)) or (
            target.exists() and not target.is_file()
        )
        with _appended_to(target) if is_stream else _renamed_to(target) as file:
            yield file
    except OSError as error:
        raise HexirError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def in_memory() -> Iterator[tuple[BinaryIO, str]]:
    """A file on no disk, and a path that opens it. It lasts for as long as it is open or mapped."""
    # The Pythons of conda and uv may lack os.memfd_create.
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"hexir", _MFD_CLOEXEC)
    try:
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        with open(descriptor, "wb") as file:
            yield file, f"/proc/self/fd/{descriptor}"
    except OSError as error:
        raise HexirError(f"cannot write a file in memory: {error.strerror or error}") from error


@contextmanager
def _appended_to(target: Path) -> Iterator[BinaryIO]:
    """For a pipe, a device or a file that the shell opened, none of which may be replaced."""
    with target.open("ab") as output, tempfile.TemporaryFile() as draft:
        yield draft
        draft.seek(0)
        shutil.copyfileobj(draft, output)


@contextmanager
def _renamed_to(path: Path) -> Iterator[BinaryIO]:
    """Renaming also leaves the old file intact for a process that has it mapped."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".hexir-{secrets.token_hex(8)}")
    try:
        with _named_when_whole(draft) as file:
            yield file
        with suppress(OSError):
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def _named_when_whole(path: Path) -> Iterator[BinaryIO]:
    """Even a killed process leaves nothing, where the file system has nameless files."""
    descriptor = None
    if os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            descriptor = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
    with path.open("xb") if descriptor is None else open(descriptor, "wb") as file:
        yield file
        if descriptor is not None:
            file.flush()
            # Without a src_dir_fd, which an absolute path ignores, Python would not follow the link.
            os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)
