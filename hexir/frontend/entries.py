"""Reads the entries of a module, each a program of its own."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from hexir.dialect.graph import Program
from hexir.dialect.op import require
from hexir.errors import UnknownDimensionError, in_entry
from hexir.frontend.state import bind_state
from hexir.options import Extent, Options

# Given the sizes to fix or bound, it imports one model.
Reader = Callable[[Mapping[str, Extent]], Program]


def read_entries(readers: Mapping[str, Reader], options: Options) -> list[Program]:
    """A dimension applies to each entry that has it, and must be in one."""
    programs, used = [], set[str]()
    for name, read in readers.items():
        dims = dict(options.dims)
        with in_entry(name):
            program = _read_leniently(read, dims) if len(readers) > 1 else read(dims)
        program.entry = name
        programs.append(program)
        used.update(dims)
    for key in options.dims:
        require(key in used, f"no input of any entry has a dynamic dimension '{key}'")
    bind_state(programs, options)
    return programs


def _read_leniently(read: Reader, dims: dict[str, Extent]) -> Program:
    """Removes from `dims` those that the model lacks."""
    while True:
        try:
            return read(dims)
        except UnknownDimensionError as error:
            del dims[error.dimension]
