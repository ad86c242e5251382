"""`hexir.compile`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hexir import host, hxb, pipeline
from hexir.dialect.context import ir_context
from hexir.dialect.graph import Program
from hexir.errors import HexirError
from hexir.frontend import detect, text
from hexir.frontend.state import bind_state
from hexir.options import Extent, Options, Words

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
    memory: Words = (),
    costs: str | os.PathLike[str] | None = None,
    state: Words | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> host.Module:
    """Compiles a path, MLIR text, an `onnx.ModelProto` or a `torch.export` program, and loads it.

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
        memory=memory,
        costs=costs,
        state=state,
    )
    with ir_context():
        program = _read(source, options)
        bind_state(program, options)
        compiled = pipeline.compile_module(program, options)
        with hxb.temporary(compiled) as path:
            return host.load(path, device=device, threads=threads)


def _read(source: Any, options: Options) -> Program:
    if isinstance(source, str) and _LOOKS_LIKE_TEXT.search(source):
        return text.read_program(source, "<text>", options.dims)
    if isinstance(source, str | os.PathLike):
        if "\0" in os.fsdecode(source):
            raise HexirError("compile takes a model's contents as bytes, and a path has no NUL")
        return detect.read_file(Path(os.fsdecode(source)), options.dims)
    if isinstance(source, bytes):
        return detect.read_bytes(source, "<bytes>", options.dims)

    import onnx

    from hexir.frontend.onnx import import_model

    if type(source).__module__.startswith("torch."):
        from hexir.frontend.pytorch import to_onnx

        source = to_onnx(source)
    if not isinstance(source, onnx.ModelProto):
        given = type(source).__name__
        raise HexirError(
            f"compile takes a path, MLIR text, an onnx.ModelProto or a torch.export program, not {given}"
        )
    return import_model(source, options.dims)
