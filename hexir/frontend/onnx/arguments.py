"""What a rule may ask of an input, by annotating its parameter.

`Tensor` takes the input as it is. The kinds here turn it into Python values. An attribute of the
same name, as older opsets have, is passed to the parameter unchanged.
"""

from collections.abc import Callable
from typing import Annotated

from hexir.dialect import dims, folding
from hexir.dialect.builder import ir_builder
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.graph import Value
from hexir.dialect.limits import MAX_ITEMS
from hexir.dialect.op import require
from hexir.dialect.types import I64, Array, as_dims
from hexir.errors import HexirError
from hexir.frontend.tensorlib.sequences import TensorList
from hexir.frontend.tensorlib.tensor import Tensor, clip, maximum

# Beyond any size, and far enough from the limits of i64 that arithmetic on it is safe.
HUGE = 1 << 48


class NotConstantError(HexirError):
    """What the compiler must know is known only at run time."""

    def __init__(self, value: Value, cause: str = "it decides a rank, an axis or a mode") -> None:
        super().__init__(f"{cause}, so it must be known when compiling")
        self.value = value


def constant_array(x: Tensor) -> Array:
    array = folding.evaluate(ir_builder(x.g).program, x.value)
    if array is None:
        raise NotConstantError(x.value)
    return array


def require_few(count: Dim) -> None:
    """For a list whose items are handled one by one."""
    is_few = not isinstance(count, int) or count <= MAX_ITEMS
    require(is_few, f"a list of {count} items is too long; the limit is {MAX_ITEMS:,}")


def _ints(x: Tensor) -> tuple[int, ...]:
    require_few(x.size)
    return tuple(map(int, constant_array(x).flat))


def _int(x: Tensor) -> int:
    return _ints(_single(x))[0]


def _single(x: Tensor) -> Tensor:
    require(x.size == 1 or not x.type.is_static, f"needs one element, got {x}")
    return x.reshape(())


def _each(x: Tensor, read: Callable[[Tensor], Dim]) -> Shape:
    require_few(x.size)
    if (known := x.known) is not None:
        return as_dims(known)
    if not isinstance(count := x.size, int):
        raise NotConstantError(x.value, f"its length {count} decides a rank")
    return tuple(read(x.flatten().at(0, index).cast(I64)) for index in range(count))


def sizes(x: Tensor) -> Shape:
    return _each(x, Tensor.as_size)


def _size(x: Tensor) -> Dim:
    return sizes(_single(x))[0]


def offsets(x: Tensor, reach: Dim = HUGE) -> Shape:
    """Those that are read at run time are first brought within `reach` of 0."""

    def signed(offset: Tensor) -> Dim:
        offset = clip(offset, -reach, reach)
        return maximum(offset, 0).as_size() - maximum(-offset, 0).as_size()

    return _each(x, signed)


def is_negative(offset: Dim) -> Dim:
    """1 or 0."""
    return dims.minimum(dims.maximum(-offset, 0), 1)


# Constants.
Int = Annotated[int, _int]
Ints = Annotated[tuple[int, ...], _ints]

# Integers that may depend on sizes, or on data. Only offsets may be negative.
Size = Annotated[Dim, _size]
Sizes = Annotated[Shape, sizes]
Offsets = Annotated[Shape, offsets]

# One element, as a tensor of rank 0.
Single = Annotated[Tensor, _single]

# A graph attribute: calling it builds its nodes.
Subgraph = Callable[..., list[Tensor | TensorList]]
