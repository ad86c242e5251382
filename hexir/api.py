"""`hexir.compile`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hexir import host, hxb, pipeline
from hexir.dialect.context import ir_context
from hexir.errors import MAIN, HexirError, in_entry
from hexir.frontend import detect, text
from hexir.frontend.entries import Reader, read_entries
from hexir.options import Extent, Options, Words, entry_name

if TYPE_CHECKING:
    import onnx

_LOOKS_LIKE_TEXT = re.compile(r"\n|\bfunc\.func\b.*[({]")


def compile(
    source: str | os.PathLike[str] | bytes | onnx.ModelProto | Any,
    *,
    placement: str | None = None,
    dims: Mapping[str, Extent | str] | None = None,
    gpu_chip: Words = "sm_86",
    cpu: Words = "portable",
    precision: str = "f32",
    quantize: str | None = None,
    storage: str | None = None,
    weights: str | None = None,
    memory: Words = (),
    costs: str | os.PathLike[str] | None = None,
    state: Words | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> host.Module:
    """Compiles a path, MLIR text, an `onnx.ModelProto` or a `torch.export` program, and loads it.

    A dict of these gives a module with an entry for each name.
    The options are those of the command line, and `device` and `threads` are those of `load`.
    `dims` maps a dimension's name to its size, or to its least and greatest. `memory` is one
    budget, such as "cuda=2GiB", or a list of them.
    """
    options = Options.parse(
        placement=placement,
        dims=dims,
        gpu_chip=gpu_chip,
        cpu=cpu,
        precision=precision,
        quantize=quantize,
        storage=storage,
        weights=weights,
        memory=memory,
        costs=costs,
        state=state,
    )
    with ir_context():
        compiled = pipeline.compile_module(read_entries(_readers(source), options), options)
        with hxb.temporary(compiled) as path:
            return host.load(path, device=device, threads=threads)


def _readers(source: Any) -> dict[str, Reader]:
    sources = source if isinstance(source, Mapping) else {MAIN: source}
    if not sources:
        raise HexirError("a module needs at least one entry")
    readers = {}
    for name, model in sources.items():
        with in_entry(entry_name(name)):
            readers[name] = _reader(model)
    return readers


def _reader(source: Any) -> Reader:
    if isinstance(source, str) and _LOOKS_LIKE_TEXT.search(source):
        return partial(text.read_program, source, "<text>")
    if isinstance(source, str | os.PathLike):
        if "\0" in os.fsdecode(source):
            raise HexirError("compile takes a model's contents as bytes, and a path has no NUL")
        return partial(detect.read_file, Path(os.fsdecode(source)))
    if isinstance(source, bytes):
        return partial(detect.read_bytes, source, "<bytes>")

    if type(source).__module__.startswith("torch."):
        from hexir.frontend.pytorch.exported import import_exported

        return partial(import_exported, source)

    import onnx

    from hexir.frontend.onnx import import_model

    if not isinstance(source, onnx.ModelProto):
        given = type(source).__name__
        raise HexirError(
            f"compile takes a path, MLIR text, an onnx.ModelProto or a torch.export program, not {given}"
        )
    return partial(import_model, source)
