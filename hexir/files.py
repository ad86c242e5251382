"""Writing a file so that a failure leaves the old one, and nothing half-written."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from hexir.errors import HexirError

Chunk = bytes | bytearray | memoryview


def write_atomically(path: Path, content: Chunk | Iterable[Chunk]) -> None:
    chunks = [content] if isinstance(content, Chunk) else content
    try:
        if path.exists() and not path.is_file():  # Such as /dev/null, which must not be replaced.
            with path.open("wb") as stream:
                stream.writelines(chunks)
        else:
            _replace(Path(os.path.realpath(path)), chunks)
    except OSError as error:
        raise HexirError(f"cannot write {path}: {error.strerror}") from None


def _replace(path: Path, chunks: Iterable[Chunk]) -> None:
    draft = path.with_name(f".hexir-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            file.writelines(chunks)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
