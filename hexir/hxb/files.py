"""Output files that are never seen half written."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from hexir.errors import HexirError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A seekable file that takes the place of `path` if the block ends well."""
    target = Path(path)
    try:
        is_special = target.exists() and not target.is_file()
        with _copied_to(target) if is_special else _renamed_to(target.resolve()) as file:
            yield file
    except OSError as error:
        raise HexirError(f"cannot write {path}: {error.strerror or error}") from None


@contextmanager
def _renamed_to(target: Path) -> Iterator[BinaryIO]:
    """Renaming also leaves the old file intact for a process that has it mapped."""
    draft = target.with_name(f".hexir-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            yield file
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _copied_to(target: Path) -> Iterator[BinaryIO]:
    """For a pipe or a device, which must not be replaced."""
    with target.open("wb") as output, tempfile.TemporaryFile() as draft:
        yield draft
        draft.seek(0)
        shutil.copyfileobj(draft, output)
