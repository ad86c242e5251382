"""Sequences and optional values. They exist only while importing, so their length is constant."""

from typing import Literal

from hexir.dialect.builder import Builder
from hexir.dialect.op import require
from hexir.dialect.types import BOOL
from hexir.errors import HexirError
from hexir.frontend.compose.tensor import Tensor, concat, constant, stack
from hexir.frontend.onnx.arguments import Int, NotConstantError, constant_array, require_few, sizes
from hexir.frontend.onnx.registry import Item, onnx_rule
from hexir.frontend.onnx.rules.slicing import split_by_sizes


@onnx_rule("SequenceEmpty")
def sequence_empty(*, dtype: int = 1) -> list[Tensor]:
    return []


@onnx_rule("SequenceConstruct")
def sequence_construct(*tensors: Tensor) -> list[Tensor]:
    return list(tensors)


@onnx_rule("SequenceLength")
def sequence_length(sequence: list[Tensor], *, g: Builder) -> Tensor:
    return constant(g, len(sequence))


@onnx_rule("SequenceAt")
def sequence_at(sequence: list[Tensor], position: Int) -> Tensor:
    return sequence[_checked(position, len(sequence))]


@onnx_rule("SequenceInsert")
def sequence_insert(sequence: list[Tensor], x: Tensor, position: Int | None = None) -> list[Tensor]:
    if position is None or position == len(sequence):
        return [*sequence, x]
    position = _checked(position, len(sequence))
    return [*sequence[:position], x, *sequence[position:]]


@onnx_rule("SequenceErase")
def sequence_erase(sequence: list[Tensor], position: Int = -1) -> list[Tensor]:
    position = _checked(position, len(sequence))
    return sequence[:position] + sequence[position + 1 :]


def _checked(position: int, length: int) -> int:
    require(-length <= position < length, f"a sequence of {length} has no position {position}")
    return position % length


@onnx_rule("SplitToSequence")
def split_to_sequence(
    x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: int = 1
) -> list[Tensor]:
    if split is not None and split.rank:
        return split_by_sizes(x, axis, sizes(split))
    size = x.shape[x.axis(axis)]
    if not isinstance(size, int):
        raise NotConstantError(x.value, f"the size {size} decides the sequence's length")
    chunk = 1 if split is None else int(constant_array(split))
    require(chunk > 0, f"cannot split into parts of {chunk}")
    require_few(-(-size // chunk))
    parts = [x.slice(axis, start, min(chunk, size - start)) for start in range(0, size, chunk)]
    return parts if keepdims or split is not None else [part.squeeze(axis) for part in parts]


@onnx_rule("ConcatFromSequence")
def concat_from_sequence(
    sequence: list[Tensor], *, axis: int, new_axis: Literal[0, 1] = 0
) -> Tensor:
    require(sequence, "the sequence is empty")
    return stack(sequence, axis) if new_axis else concat(sequence, axis)


@onnx_rule("Optional")
def optional(item: Tensor | list[Tensor] | None = None, *, type: object = None) -> Item:
    return item


@onnx_rule("OptionalHasElement")
def optional_has_element(item: Tensor | list[Tensor] | None = None, *, g: Builder) -> Tensor:
    return constant(g, item is not None, BOOL)


@onnx_rule("OptionalGetElement")
def optional_get_element(item: Tensor | list[Tensor] | None = None) -> Item:
    if item is None:
        raise HexirError("the optional value is empty")
    return item
