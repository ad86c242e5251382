"""The message of a check on sizes. If the check waits for the run, so do the numbers in it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from string import Formatter

from hexir.dialect.dims import Expr
from hexir.dialect.types import DTYPE_NAMES, TensorType


@dataclass(frozen=True, init=False)
class Complaint:
    """`Complaint("cannot reshape {} to {}", x, shape)`, where an item may hold symbolic sizes."""

    template: str
    items: tuple[object, ...]

    def __init__(self, template: str, *items: object) -> None:
        vars(self).update(template=template, items=items)

    def __str__(self) -> str:
        return "".join(map(str, self.parts()))

    def parts(self) -> Iterator[str | Expr]:
        """Text, and the symbolic sizes within it."""
        items = iter(self.items)
        for text, field, _, _ in Formatter().parse(self.template):
            yield text
            if field is not None:
                yield from _parts(next(items))

    def flattened(self) -> tuple[str, tuple[Expr, ...]]:
        """An equal template whose only items are sizes, and those."""
        parts = list(self.parts())
        texts = (
            "{}" if isinstance(x, Expr) else x.replace("{", "{{").replace("}", "}}") for x in parts
        )
        return "".join(texts), tuple(x for x in parts if isinstance(x, Expr))


def _parts(item: object) -> Iterator[str | Expr]:
    match item:
        case Complaint():
            yield from item.parts()
        case TensorType(shape, dtype):
            yield DTYPE_NAMES[dtype]
            yield from _parts(shape)
        case tuple() | list():
            yield "["
            for position, member in enumerate(item):
                yield ", " if position else ""
                yield from _parts(member)
            yield "]"
        case _:
            yield item if isinstance(item, Expr) else str(item)
