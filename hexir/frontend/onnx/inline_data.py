"""Leaves large initializers in the model's file, where protobuf would copy them into memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from mmap import mmap
from typing import NamedTuple

from onnx import GraphProto, ModelProto, TensorProto

OWN_FILE = "\0"
"""The location of external data that is in the model's file. No other file has this name."""
LARGE_BYTES = 1 << 20

# Protobuf's wire types, and the bytes of those that have a fixed size.
_VARINT, _LENGTH = 0, 2
_FIXED = {1: 8, 5: 4}


class _Field(NamedTuple):
    tag: int
    start: int
    body: int
    """Where its value starts, after any length."""
    end: int


def without_large_data(file: mmap) -> bytes:
    """The model, with those initializers as external data. What is damaged stays so."""

    def rewritten(parent: _Field, number: int, rewrite: Callable[[_Field], bytes]) -> bytes:
        return b"".join(
            rewrite(field)
            if field.tag == number << 3 | _LENGTH and field.end - field.body >= LARGE_BYTES
            else file[field.start : field.end]
            for field in _fields(file, parent.body, parent.end)
        )

    def graph(field: _Field) -> bytes:
        return _encoded(field.tag, rewritten(field, GraphProto.INITIALIZER_FIELD_NUMBER, tensor))

    def tensor(field: _Field) -> bytes:
        last = TensorProto()  # Of two values for a field, the later counts.

        def leave(data: _Field) -> bytes:
            last.data_location = TensorProto.EXTERNAL
            where = {"location": OWN_FILE, "offset": data.body, "length": data.end - data.body}
            for key, value in where.items():
                last.external_data.add(key=key, value=str(value))
            return b""

        rest = rewritten(field, TensorProto.RAW_DATA_FIELD_NUMBER, leave)
        return _encoded(field.tag, rest + last.SerializeToString())

    return rewritten(_Field(0, 0, 0, len(file)), ModelProto.GRAPH_FIELD_NUMBER, graph)


def _fields(file: mmap, start: int, stop: int) -> Iterator[_Field]:
    """What cannot be read comes as one last field, with the tag 0."""
    while start < stop:
        tag, body = _read_varint(file, start)
        size, after = _read_varint(file, body)
        if tag & 7 == _LENGTH:
            body, end = after, after + size
        else:
            end = after if tag & 7 == _VARINT else body + _FIXED.get(tag & 7, stop)
        yield _Field(tag if end <= stop else 0, start, body, min(end, stop))
        start = end


def _read_varint(file: mmap, start: int) -> tuple[int, int]:
    """Its value, and where it ends: past the file, if it does not."""
    value = 0
    for place, byte in enumerate(file[start : start + 10]):
        value |= (byte & 127) << 7 * place
        if byte < 128:
            return value, start + place + 1
    return value, len(file) + 1


def _encoded(tag: int, body: bytes) -> bytes:
    head, size = bytearray([tag]), len(body)
    while size >= 128:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + body
