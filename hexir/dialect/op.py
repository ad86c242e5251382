"""What every op is: a frozen dataclass whose fields are its attributes."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, TypeVar

from typing_extensions import Self, dataclass_transform

from hexir.dialect import dims
from hexir.dialect.complaints import Complaint
from hexir.dialect.dims import Dim
from hexir.dialect.types import DTYPE_NAMES, Array, DType, TensorType
from hexir.errors import HexirError

Conditions: TypeAlias = Iterable[tuple[Dim, Complaint]]
"""Sizes that must not be negative, each with its complaint."""


@dataclasses.dataclass(frozen=True)
class Op:
    """An op defines two methods, each with one parameter per operand.

    `infer` gives the result's type, or None if there is no result, and rejects bad operands.
    `reference` is its meaning in NumPy, against which every target is tested.
    """

    name: ClassVar[str]
    has_effect: ClassVar[bool] = False

    if TYPE_CHECKING:  # Declared like this so that each op may have its own number of operands.

        def infer(self, *operands: Any, **_: Any) -> TensorType | None: ...
        def reference(self, *operands: Any, **_: Any) -> Array: ...

    def conditions(self, *operands: Any, **_: Any) -> Conditions:
        """What must hold of the sizes, where `infer` cannot tell."""
        return ()

    @property
    def symbols(self) -> set[dims.Symbol]:
        """The named sizes that the attributes use."""
        groups = (value if isinstance(value, tuple) else (value,) for value in vars(self).values())
        sizes = (item for group in groups for item in group if isinstance(item, dims.Expr))
        return set().union(*map(dims.symbols, sizes))

    def with_sizes(self, sizes: Mapping[str, Dim]) -> Self:
        """This op with named sizes in its attributes replaced."""

        def replace(value: object) -> object:
            if isinstance(value, tuple):
                return tuple(map(replace, value))
            return dims.substitute(value, sizes) if isinstance(value, dims.Expr) else value

        changes: dict[str, Any] = {key: replace(value) for key, value in vars(self).items()}
        return dataclasses.replace(self, **changes)


OPS: dict[str, type[Op]] = {}

_OpClass = TypeVar("_OpClass", bound=type[Op])


@dataclass_transform(frozen_default=True)
def op(name: str) -> Callable[[_OpClass], _OpClass]:
    """Adds the class to the dialect."""

    def register(definition: _OpClass) -> _OpClass:
        definition.name = name
        OPS[name] = definition
        # Making a dataclass is slow, and every use of `jit` imports all ops. Most add no field.
        if definition.__annotations__ or len(definition.__bases__) > 1:
            dataclasses.dataclass(frozen=True)(definition)
        return definition

    return register


def infer(op: Op, operands: Sequence[TensorType]) -> TensorType | None:
    """The op's shape rule, with those of its conditions that are sure to fail."""
    result = op.infer(*operands)
    for size, complaint in op.conditions(*operands):
        if dims.at_most(size, -1):
            raise HexirError(str(complaint))
    return result


def require(condition: object, complaint: str | Complaint) -> None:
    if not condition:
        raise HexirError(str(complaint))


def require_dtype(allowed: frozenset[DType], *operands: TensorType) -> None:
    """All operands have one element type, among those allowed."""
    found = " and ".join(map(str, operands))
    require(len({x.dtype for x in operands}) == 1, f"needs one element type, got {found}")
    names = ", ".join(name for dtype, name in DTYPE_NAMES.items() if dtype in allowed)
    require(operands[0].dtype in allowed, f"takes {names}, got {found}")


def require_axis(axis: int, operand: TensorType) -> None:
    require(0 <= axis < operand.rank, f"{operand} has no axis {axis}")


def broadcast_shapes(*shapes: dims.Shape) -> dims.Shape:
    """NumPy's rule. A symbolic size matches only itself and 1."""
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    sizes = [set(column) - {1} for column in columns]
    if any(len(column) > 1 for column in sizes):
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise HexirError(f"shapes {listed} do not match")
    return tuple(column.pop() if column else 1 for column in sizes)
