"""Compiled modules, kept on disk between processes.

An entry appears by a rename and carries a checksum, so no process needs a lock. Any entry may
vanish at any time, and the least recently used do when the folder is full.
"""

from __future__ import annotations

import hashlib
import os
import platform
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import hexir
from hexir.errors import HexirError, warn
from hexir.files import replacing

_DEFAULT_MEGABYTES = 1024
_SUFFIX = ".hxb-cache"
_CHECKSUM_BYTES = 32


def cached(program: str, compile: Callable[[], bytes]) -> bytes:
    """The module for `program`, a text that determines it. It is compiled only if not at hand."""
    limit = _limit()
    if limit == 0:
        return compile()
    key = hashlib.sha256(f"{_compiler()} {_processor()} {program}".encode()).hexdigest()
    path = _folder() / (key + _SUFFIX)
    if (module := _read(path)) is None:
        module = compile()
        if len(module) + _CHECKSUM_BYTES <= limit:
            _write(path, module)
            _trim(path.parent, limit)
    return module


def _folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("HEXIR_CACHE_DIR") or Path(caches, "hexir"))


def _limit() -> int:
    text = os.environ.get("HEXIR_CACHE_MEGABYTES") or str(_DEFAULT_MEGABYTES)
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        raise HexirError(f"HEXIR_CACHE_MEGABYTES must be a number, not '{text}'")
    return int(float(text) * 1e6)


@cache
def _compiler() -> str:
    """The version, and the state of the source too, since a checkout changes under one version."""
    states = (path.stat() for path in sorted(Path(hexir.__file__).parent.rglob("*.py")))
    return repr((hexir.__version__, [(state.st_size, state.st_mtime_ns) for state in states]))


@cache
def _processor() -> str:
    """Different machines may share a home folder, and `native` code suits only one."""
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        return next((line for line in lines if line.startswith(("flags", "Features"))), "")
    return platform.machine()


def _read(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            checksum, module = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)
    return module if hashlib.sha256(module).digest() == checksum else None


def _write(path: Path, module: bytes) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path) as file:
            file.writelines([hashlib.sha256(module).digest(), module])
    except (OSError, HexirError):
        warn(f"cannot write to the cache {path.parent}; set HEXIR_CACHE_DIR to another folder")


def _trim(folder: Path, limit: int) -> None:
    entries = []
    for path in folder.glob(f"*{_SUFFIX}"):
        with suppress(OSError):
            state = path.stat()
            entries.append((state.st_mtime_ns, state.st_size, path))
    for _, size, path in sorted(entries, reverse=True):
        limit -= size
        if limit < 0:
            with suppress(OSError):
                path.unlink()
