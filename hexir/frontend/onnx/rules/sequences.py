"""Sequences and optional values. A sequence is a Python list while its length is a constant."""

from typing import Literal

from hexir.dialect import dims
from hexir.dialect.builder import Builder
from hexir.dialect.dims import Dim
from hexir.dialect.op import require
from hexir.dialect.types import BOOL
from hexir.errors import HexirError
from hexir.frontend.onnx.arguments import Single, is_negative, offsets, require_few, sizes
from hexir.frontend.onnx.registry import Item, onnx_rule
from hexir.frontend.onnx.rules.slicing import split_by_sizes
from hexir.frontend.onnx.stored import dtype_from_onnx
from hexir.frontend.tensorlib.sequences import PackedList, TensorList
from hexir.frontend.tensorlib.tensor import Tensor, concat, constant, from_sizes, stack


@onnx_rule("SequenceEmpty")
def sequence_empty(*, g: Builder, dtype: int = 1) -> TensorList:
    return PackedList.empty(g, dtype_from_onnx(dtype))


@onnx_rule("SequenceConstruct")
def sequence_construct(*tensors: Tensor) -> TensorList:
    return list(tensors)


@onnx_rule("SequenceLength")
def sequence_length(sequence: TensorList, *, g: Builder) -> Tensor:
    return from_sizes(g, [_length(sequence)]).reshape(())


@onnx_rule("SequenceAt")
def sequence_at(sequence: TensorList, position: Single) -> Tensor:
    index = _index(sequence, position)
    if isinstance(sequence, list) and isinstance(index, int):
        return sequence[index]
    return PackedList.of(sequence).at(index)


@onnx_rule("SequenceInsert")
def sequence_insert(sequence: TensorList, x: Tensor, position: Single | None = None) -> TensorList:
    index = _length(sequence) if position is None else _index(sequence, position, past_end=1)
    if _length(sequence) == 0:
        return [x]
    if isinstance(sequence, list) and isinstance(index, int):
        return [*sequence[:index], x, *sequence[index:]]
    return PackedList.of(sequence).insert(index, x)


@onnx_rule("SequenceErase")
def sequence_erase(
    sequence: TensorList, position: Single | None = None, *, g: Builder
) -> TensorList:
    index = _index(sequence, constant(g, -1) if position is None else position)
    if isinstance(sequence, list) and isinstance(index, int) and len(sequence) > 1:
        return sequence[:index] + sequence[index + 1 :]
    return PackedList.of(sequence).erase(index)


def _length(sequence: TensorList) -> Dim:
    return len(sequence) if isinstance(sequence, list) else sequence.count


def _index(sequence: TensorList, position: Tensor, past_end: int = 0) -> Dim:
    """The position, checked and counted from the start."""
    (offset,), length = offsets(position), _length(sequence)
    require(length + past_end != 0, "the sequence is empty")
    for slack in (length + offset, length + past_end - 1 - offset):
        position.g.require(slack, "a position lies outside its sequence")
    return offset + length * is_negative(offset)


@onnx_rule("SplitToSequence")
def split_to_sequence(
    x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: int = 1
) -> TensorList:
    if split is not None and split.rank:
        return split_by_sizes(x, axis, sizes(split)) or PackedList.empty(x.g, x.dtype)
    axis = x.axis(axis)
    size, chunk = x.shape[axis], 1 if split is None else split.as_size()
    x.g.require(chunk - 1, "cannot split into parts of less than 1")
    # The standard ignores `keepdims` beside a `split`. PyTorch's `unbind` needs it, as does ORT.
    keeps = bool(keepdims) or chunk != 1
    if not isinstance(size, int) or not isinstance(chunk, int) or size == 0:
        return PackedList.split(x, axis, dims.maximum(chunk, 1), keeps)
    require_few(-(-size // chunk))
    parts = [x.slice(axis, start, min(chunk, size - start)) for start in range(0, size, chunk)]
    return parts if keeps else [part.squeeze(axis) for part in parts]


@onnx_rule("ConcatFromSequence")
def concat_from_sequence(
    sequence: TensorList, *, g: Builder, axis: int, new_axis: Literal[0, 1] = 0
) -> Tensor:
    g.require(_length(sequence) - 1, "cannot join the items of an empty sequence")
    if isinstance(sequence, list):
        return stack(sequence, axis) if new_axis else concat(sequence, axis)
    return sequence.stack(axis) if new_axis else sequence.concat(axis)


@onnx_rule("Optional")
def optional(item: Tensor | TensorList | None = None, *, type: object = None) -> Item:
    return item


@onnx_rule("OptionalHasElement")
def optional_has_element(item: Tensor | TensorList | None = None, *, g: Builder) -> Tensor:
    return constant(g, item is not None, BOOL)


@onnx_rule("OptionalGetElement")
def optional_get_element(item: Tensor | TensorList | None = None) -> Item:
    if item is None:
        raise HexirError("the optional value is empty")
    return item
