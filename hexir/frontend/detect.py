"""Tells an ONNX model from MLIR text by its content."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from hexir.dialect.graph import Program
from hexir.dialect.op import require
from hexir.errors import HexirError
from hexir.frontend import text
from hexir.hxb.writer import MAGIC
from hexir.options import Extent

_HEAD_BYTES = 1024
_MLIR_BYTECODE = b"ML\xefR"
_TEXT_START = re.compile(r'\ufeff?\s*(//|module\b|func\.|"builtin\.|"func\.|#)')


def read_file(path: Path, dims: Mapping[str, Extent]) -> Program:
    require("\0" not in str(path), f"{str(path)!r} is not a file name")
    try:
        with path.open("rb") as file:
            content = file.read(_HEAD_BYTES)
            is_model = _is_model(content)
            if not is_model:
                _require_text(content, str(path))  # Before reading what may be many gigabytes.
            if not (is_model and path.is_file()):
                return read_bytes(content + file.read(), str(path), dims)
    except OSError as error:
        raise HexirError(f"cannot read {path}: {error.strerror}") from None
    from hexir.frontend.onnx import import_model

    return import_model(path, dims)


def read_bytes(content: bytes, name: str, dims: Mapping[str, Extent]) -> Program:
    if _is_model(content):
        from hexir.frontend.onnx import import_model

        return import_model(content, dims)
    return text.read_program(_require_text(content, name), name, dims)


def _require_text(content: bytes, name: str) -> str:
    if content.startswith(_MLIR_BYTECODE):
        raise HexirError(f"{name} is MLIR bytecode; Hexir reads MLIR as text")
    if content.startswith(MAGIC):
        raise HexirError(f"{name} is a compiled module; run it with hexir-run")
    source = text.decode(content)
    if "\0" in source:
        raise HexirError(f"{name} is neither an ONNX model nor MLIR text")
    return source


def _is_model(content: bytes) -> bool:
    head = content[:_HEAD_BYTES]
    if _TEXT_START.match(text.decode(head)):
        return False  # Without importing onnx, which takes longer than compiling a small text.
    from hexir.frontend.onnx import is_model_file

    return is_model_file(head)
