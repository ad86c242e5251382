"""A language model's files as a program. Call this inside `ir_context()`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from hexir.dialect.graph import Program
from hexir.errors import HexirError, UnknownDimensionError, warn
from hexir.frontend.language.gguf_file import read_gguf
from hexir.frontend.language.hf_folder import read_folder
from hexir.frontend.language.llama import build_program
from hexir.options import Extent

_DEFAULT_CONTEXT = 4096


def import_model(path: Path, dims: Mapping[str, Extent]) -> Program:
    """`path` is a GGUF file, or a folder with `config.json`."""
    try:
        checkpoint = read_folder(path) if path.is_dir() else read_gguf(path)
    except OSError as error:
        raise HexirError(
            f"cannot read {error.filename or path}: {error.strerror or error}"
        ) from None
    context = _context(dims, checkpoint.config.context_limit)
    program = build_program(checkpoint, context)
    program.metadata |= checkpoint.text.to_metadata()
    return program


def _context(dims: Mapping[str, Extent], limit: int) -> int:
    for name in (name for name in dims if name != "context"):
        message = f"a language model has the dimension 'context', not '{name}'"
        raise UnknownDimensionError(message, name)
    context = dims.get("context", min(limit, _DEFAULT_CONTEXT))
    if not isinstance(context, int) or context < 1:
        raise HexirError("'context' must be one positive number, as in -dim=context=8192")
    if context > limit:
        warn(f"the model was made for a context of {limit} tokens, and may do badly beyond that")
    return context
