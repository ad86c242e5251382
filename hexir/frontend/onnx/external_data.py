"""Tensors whose bytes lie in a file beside the model."""

from pathlib import Path, PurePosixPath

import numpy as np
import onnx

from hexir.dialect.op import require
from hexir.dialect.types import Array
from hexir.errors import HexirError
from hexir.frontend.onnx.model_file import LFS_POINTER, LFS_START


class ExternalData:
    """Maps each side file once, and only from the model's own folder."""

    def __init__(self, model_path: Path | None) -> None:
        self._model_path = model_path
        self._mapped: dict[str, Array] = {}

    def bytes_of(self, tensor: onnx.TensorProto, length: int) -> Array:
        fields = {entry.key: entry.value for entry in tensor.external_data}
        location = fields.get("location", "")
        try:
            require(all(isinstance(text, str) for text in fields.values()), "that is not UTF-8")
            offset, declared = fields.get("offset", "0"), fields.get("length", str(length))
            require(offset.isdecimal() and len(offset) < 32, f"the offset '{offset}' is not valid")
            require(declared == str(length), f"its shape needs {length} bytes, not {declared}")
            if location not in self._mapped:
                self._mapped[location] = _map(self._find(location))
            data, end = self._mapped[location], int(offset) + length
            require(
                end <= data.size,
                f"the file is cut off: it has {data.size} bytes, and the tensor ends at {end}",
            )
        except (HexirError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise HexirError(
                f"cannot read the tensor '{tensor.name}' from '{location}': {cause}"
            ) from None
        return data[int(offset) : end]

    def _find(self, location: str) -> Path:
        if self._model_path is None:
            raise HexirError("the model has no folder; give its path, or load it with its data")
        relative = PurePosixPath(location.replace("\\", "/"))
        outside = "the file is outside the model's folder"
        require("\0" not in location, "the name is not valid")
        require(not relative.is_absolute() and ".." not in relative.parts, outside)
        folder = self._model_path.parent
        require((folder / relative).is_file(), f"there is no such file in {folder}")
        # In Hugging Face's cache the model and its data are both links, into one other folder.
        homes = folder.resolve(), self._model_path.resolve().parent
        path = (folder / relative).resolve()
        require(path.is_relative_to(homes[0]) or path.parent == homes[1], outside)
        return path


def _map(path: Path) -> Array:
    if path.stat().st_size == 0:
        return np.empty(0, np.uint8)
    data = np.asarray(np.memmap(path, np.uint8, "r"))
    require(not data[:64].tobytes().startswith(LFS_START), f"the file is {LFS_POINTER}")
    return data
