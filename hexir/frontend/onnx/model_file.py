"""Reading a model's file, and naming what it is when it is something else."""

import mmap
import os
import re
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from hexir.errors import HexirError
from hexir.frontend.onnx.inline_data import LARGE_BYTES, without_large_data

LFS_START = b"version https://git-lfs"
LFS_POINTER = "a Git LFS pointer, not the data; run `git lfs pull`"

# Every writer begins a model with its first field, the IR version.
_MODEL_START = b"\x08"
_HEAD_BYTES = 256
_MOST_BYTES = 1 << 31  # Protobuf's limit.
_EXPORT = "export the model to ONNX first"
_LOOKALIKES = {
    LFS_START: LFS_POINTER,
    rb"PK\x03\x04.{26}[^/]*/(data\.pkl|data/|version)|\x80\x02\x8a\nl\xfc": (
        "a PyTorch checkpoint; export the model with torch.onnx.export first"
    ),
    rb"PK\x03\x04|\x1f\x8b": "a compressed archive; unpack it first",
    rb"\x80[\x02-\x05]": f"a Python pickle, such as a PyTorch checkpoint; {_EXPORT}",
    rb'.{4}\0{4}\{\s*"': f"a safetensors file, which holds only weights; {_EXPORT}",
    rb"GGUF": f"a GGUF file; {_EXPORT}",
    rb"\x89HDF": f"an HDF5 file, such as a Keras model; {_EXPORT}",
    rb".{4}TFL3": f"a TensorFlow Lite model; {_EXPORT}",
    rb".{4}ORTM": "a model in ONNX Runtime's own format; use the .onnx file that it was made from",
    rb"(?i)\s*<(!doctype html|html)": "a web page; download the raw file, not the page about it",
}


def _lookalike(content: bytes) -> str | None:
    """What a file is, if it is of a kind that people mistake for a model."""
    found = (
        what for start, what in _LOOKALIKES.items() if re.match(start, content[:_HEAD_BYTES], re.S)
    )
    return next(found, None)


def _refuse_lookalike(content: bytes, name: str) -> None:
    if not content.startswith(_MODEL_START) and (what := _lookalike(content)):
        raise HexirError(f"{name} is {what}")


def is_model_file(content: bytes) -> bool:
    """Whether `import_model` should read, or explain, a file that begins like this."""
    return content.startswith(_MODEL_START) or _lookalike(content) is not None


def read_model(path: Path) -> onnx.ModelProto:
    """The model, without its external data, which its large initializers become too."""
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
            _refuse_lookalike(head, str(path))  # Before reading what may be many gigabytes.
            if (size := os.fstat(file.fileno()).st_size) >= _MOST_BYTES:
                raise HexirError(
                    f"{path} is over 2 GiB, which no ONNX file is; "
                    "export the model with its weights as external data"
                )
            if size < LARGE_BYTES:
                return parse_model(head + file.read(), str(path))
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
                return parse_model(without_large_data(mapped), str(path), size)
    except OSError as error:
        raise HexirError(f"cannot read {path}: {error.strerror}") from None


def parse_model(content: bytes, name: str, size: int | None = None) -> onnx.ModelProto:
    """`size` is that of the file, if `content` is not all of it."""
    _refuse_lookalike(content, name)
    model = onnx.ModelProto()
    try:
        model.ParseFromString(content)
        # The opsets follow the graph, so a file that ends between two fields lacks them.
        if model.HasField("graph") and model.opset_import:
            return model
    except DecodeError:
        pass
    if content.startswith(_MODEL_START):
        raise HexirError(
            f"{name} is cut off or damaged: it begins as an ONNX model, but its "
            f"{size or len(content)} bytes are not a whole one; download or copy it again"
        )
    raise HexirError(f"{name} is {'not an ONNX model' if content else 'empty'}")
