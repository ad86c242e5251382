"""Where an op came from: a place in a text, or the names of nodes in a model."""

from collections.abc import Iterator, Sequence

from mlir import ir


def merged(parts: Sequence[ir.Location]) -> ir.Location:
    return ir.Location.fused(list(parts)) if parts else ir.Location.unknown()


def first(location: ir.Location) -> ir.Location:
    """Of those that were merged."""
    return next(_parts(location), location)


def names(location: ir.Location) -> list[str]:
    """Names of source nodes; an op that was written as text goes by its file, line and column."""
    return list(dict.fromkeys(_name(part) for part in _parts(location)))


def describe(location: ir.Location) -> str:
    """The place as an error message begins with it, or nothing if it is unknown."""
    for part in _parts(location):
        if part.is_a_name() and part.child_loc.is_a_file():
            return _name(part.child_loc)
        return f"node '{_name(part)}'" if part.is_a_name() else _name(part)
    return ""


def _parts(location: ir.Location) -> Iterator[ir.Location]:
    if location.is_a_fused():
        for part in location.locations:
            yield from _parts(part)
    elif location.is_a_name() or location.is_a_file():
        yield location


def _name(part: ir.Location) -> str:
    if part.is_a_name():
        return str(part.name_str)
    return f"{part.filename}:{part.start_line}:{part.start_col}"
