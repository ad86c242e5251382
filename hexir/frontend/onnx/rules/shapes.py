"""Operators that change a tensor's shape or the order of its axes."""

from typing import Literal

from hexir.dialect import dims
from hexir.dialect.builder import ir_builder
from hexir.dialect.dims import Shape
from hexir.dialect.op import require
from hexir.dialect.types import BOOL, as_dims
from hexir.errors import HexirError
from hexir.frontend.onnx.arguments import Int, Ints, Sizes, constant_array, require_few, sizes
from hexir.frontend.onnx.registry import Item, onnx_rule
from hexir.frontend.onnx.signature import how_to_fix
from hexir.frontend.tensorlib.tensor import (
    Tensor,
    broadcast_size,
    concat,
    constant,
    from_sizes,
    where,
)


@onnx_rule("Identity")
def identity(x: Tensor | list[Tensor] | None = None) -> Item:
    return x


@onnx_rule("Dropout")
def dropout_by_attribute(x: Tensor, *, ratio: float = 0.5) -> tuple[Tensor, Tensor]:
    return x, x.like(1).broadcast(x.shape)


@onnx_rule("Dropout", since=10)
def dropout(
    x: Tensor, ratio: Tensor | None = None, training_mode: Int = 0, *, seed: int = 0
) -> tuple[Tensor, Tensor]:
    if training_mode and (ratio is None or constant_array(ratio) != 0):
        raise HexirError("in training mode its result is random; export the model for inference")
    return x, constant(x.g, True, BOOL).broadcast(x.shape)


@onnx_rule("Reshape")
def reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    require(shape.rank == 1, f"needs a vector of sizes, got {shape}")
    require_few(shape.size)
    if (known := shape.known) is None:
        return x.reshape(_shape_from_data(x, shape, allowzero))
    wanted = as_dims(known)
    result = [x.shape[i] if n == 0 and not allowzero else n for i, n in enumerate(wanted)]
    if -1 in result:
        rest = dims.product(size for size in result if size != -1)
        require(result.count(-1) == 1 and rest != 0, f"cannot reshape {x} to {list(wanted)}")
        result[result.index(-1)] = x.size // rest
    return x.reshape(result)


def _shape_from_data(x: Tensor, shape: Tensor, allowzero: int) -> Shape:
    rank = shape.shape[0]
    if isinstance(rank, int) and not allowzero:
        shape = where(shape.equals(0), from_sizes(x.g, (*x.shape, *[0] * rank)[:rank]), shape)
    rest = abs(shape).reduce("product", [0])
    return sizes(where(shape.equals(-1), rest.like(x.size) / rest, shape))


@onnx_rule("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    require(-x.rank <= axis <= x.rank, f"{x} has no axis {axis}")
    return x.reshape((dims.product(x.shape[:axis]), dims.product(x.shape[axis:])))


@onnx_rule("Squeeze")
def squeeze(x: Tensor, axes: Ints = ()) -> Tensor:
    if axes:
        return x.squeeze(*axes)
    # The rank is fixed when compiling, so a dynamic size is taken not to be 1, and checked.
    for size in x.shape:
        if not isinstance(size, int):
            advice = how_to_fix(ir_builder(x.g).program, dims.symbols(size))
            complaint = "cannot squeeze {} when {} is 1, as its rank would change; {}"
            x.g.require(dims.maximum(size - 2, -size), complaint, x.type, str(size), advice)
    return x.reshape([size for size in x.shape if size != 1])


@onnx_rule("Unsqueeze")
def unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    return x.unsqueeze(*axes)


@onnx_rule("Transpose")
def transpose(x: Tensor, *, perm: tuple[int, ...] = ()) -> Tensor:
    return x.transpose(*(perm or reversed(range(x.rank))))


@onnx_rule("Expand")
def expand(x: Tensor, shape: Sizes) -> Tensor:
    rank = max(x.rank, len(shape))
    x = x.unsqueeze(*range(rank - x.rank))
    target = [*[1] * (rank - len(shape)), *shape]
    return x.broadcast([broadcast_size(x.g, pair) for pair in zip(x.shape, target, strict=True)])


@onnx_rule("Tile")
def tile(x: Tensor, repeats: Sizes) -> Tensor:
    require(len(repeats) == x.rank, f"needs a count for each axis of {x}")
    for axis, count in enumerate(repeats):
        if count != 1:
            copies = x.unsqueeze(axis).broadcast((*x.shape[:axis], count, *x.shape[axis:]))
            x = copies.flatten(axis, axis + 2)
    return x


@onnx_rule("Concat")
def concat_(*parts: Tensor, axis: int) -> Tensor:
    return concat(parts, axis)


@onnx_rule("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    batch, depth, height, width = x.shape
    channels = depth // blocksize**2
    if mode == "DCR":
        blocks = x.unflatten(1, (blocksize, blocksize, channels)).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.unflatten(1, (channels, blocksize, blocksize)).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape((batch, channels, height * blocksize, width * blocksize))


@onnx_rule("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    blocks = x.reshape(
        (batch, channels, height // blocksize, blocksize, width // blocksize, blocksize)
    )
    perm = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return blocks.transpose(*perm).flatten(1, 4)
