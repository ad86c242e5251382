"""The largest program that Hexir takes. Checked first, so that a refusal is quick."""

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Program, Value
from hexir.errors import HexirError
from hexir.options import format_size

MAX_RANK = 16
MAX_OPS = 200_000
MAX_TENSOR_BYTES = 64 << 30


def check_limits(program: Program) -> None:
    least: dict[str, Dim] = {name: low for name, (low, _) in program.bounds.items()}
    for name, value in zip(program.input_names, program.main.inputs, strict=True):
        if complaint := _excess(value, least):
            raise HexirError(f"the input '{name}': {complaint}")
    for count, node in enumerate(program.main.walk(), 1):
        if count > MAX_OPS:
            raise HexirError(f"the program has more than {MAX_OPS:,} ops, which is the limit")
        for result in node.results:
            if complaint := _excess(result, least):
                raise node.error(complaint)


def _excess(value: Value, least: dict[str, Dim]) -> str | None:
    kind = value.type
    if kind.rank > MAX_RANK:
        return f"{kind} has {kind.rank} axes; the limit is {MAX_RANK}"
    try:
        size = dims.substitute(kind.nbytes, least)
    except ZeroDivisionError:
        return None
    if isinstance(size, int) and size > MAX_TENSOR_BYTES:
        return f"{kind} takes {format_size(size)}; the limit is {format_size(MAX_TENSOR_BYTES)}"
    return None
