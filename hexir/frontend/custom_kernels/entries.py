"""Choosing among the kernels of one source."""

from collections.abc import Collection

from hexir.dialect.op import require
from hexir.spelling import suggest


def choose_entry(names: Collection[str], wanted: str | None) -> str:
    require(names, "the source has no kernel")
    if wanted is None:
        require(len(names) == 1, f"choose one of the kernels {', '.join(names)} with name=")
        return next(iter(names))
    require(wanted in names, f"the source has no kernel '{wanted}'{suggest(wanted, names)}")
    return wanted
