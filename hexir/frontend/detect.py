"""Tells what kind of model a file holds by its content."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from hexir.dialect.graph import Program
from hexir.dialect.op import require
from hexir.errors import HexirError, naming, needing
from hexir.frontend import text
from hexir.hxb.writer import MAGIC
from hexir.options import Extent

_HEAD_BYTES = 1024
_GGUF = b"GGUF"
_MLIR_BYTECODE = b"ML\xefR"
_ADVICE = {
    ".gguf": "does not start as GGUF does; it is damaged, or is a web page or a Git LFS pointer",
    ".safetensors": "holds only weights; name the folder that has it and config.json",
}
_TEXT_START = re.compile(r'\ufeff?\s*(//|module\b|func\.|"builtin\.|"func\.|#)')


def read_file(path: Path, dims: Mapping[str, Extent]) -> Program:
    """`path` may also be a language model's folder, or `hf:OWNER/NAME[/FILE]`."""
    name = str(path)
    require("\0" not in name, f"{name!r} is not a file name")
    if name.startswith("hf:"):
        with needing('"hexir[text]"', "downloading a model"):
            from hexir.frontend.language.hub import fetch
        with naming(name):
            path = fetch(name)
    try:
        if (path / "config.json").exists():
            return _read_language_model(path, name, dims)
        require(not path.is_dir(), f"cannot read {name}: it is a directory with no config.json")
        with path.open("rb") as file:
            content = file.read(_HEAD_BYTES)
            if content.startswith(_GGUF) and path.is_file():
                return _read_language_model(path, name, dims)
            if path.suffix in _ADVICE and not content.startswith(_GGUF):
                raise HexirError(f"{name} {_ADVICE[path.suffix]}")
            is_model = _is_model(content)
            if not is_model and not content.startswith(_GGUF):
                _require_text(content, str(path))  # Before reading what may be many gigabytes.
            if not (is_model and path.is_file()):
                return read_bytes(content + file.read(), str(path), dims)
    except OSError as error:
        raise HexirError(f"cannot read {path}: {error.strerror}") from None
    from hexir.frontend.onnx import import_model

    return import_model(path, dims)


def read_bytes(content: bytes, name: str, dims: Mapping[str, Extent]) -> Program:
    require(not content.startswith(_GGUF), f"{name} is GGUF, which Hexir reads only from a file")
    if _is_model(content):
        from hexir.frontend.onnx import import_model

        return import_model(content, dims)
    return text.read_program(_require_text(content, name), name, dims)


def _read_language_model(path: Path, name: str, dims: Mapping[str, Extent]) -> Program:
    with needing('"hexir[text]"', "reading a language model"):
        from hexir.frontend.language.importer import import_model
    with naming(name):
        return import_model(path, dims)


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
