"""A checkpoint's tensors as the weights of a program. Each is checked against what its layer needs."""

from __future__ import annotations

from collections.abc import Mapping

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.op import require
from hexir.dialect.types import BF16, F16, F32
from hexir.frontend.language import ggml
from hexir.frontend.language.checkpoint import EMBEDDING, FLOAT_KINDS, HEAD, StoredTensor
from hexir.frontend.tensorlib.tensor import Tensor
from hexir.frontend.tensorlib.weights import stored

_PRODUCTS = {F32: ops.Linear(), F16: ops.Linear(half="f16"), BF16: ops.Linear(half="bf16")}


class Parameters:
    def __init__(self, g: Builder, tensors: Mapping[str, StoredTensor]) -> None:
        self._g = g
        self._unused = dict(tensors)

    def embedding(self, vocabulary: int, width: int) -> Tensor:
        """[width, vocabulary], which is how the head reads it if the two are tied."""
        self._embedding = self._matrix(EMBEDDING, vocabulary, width)
        return self._embedding

    def product(self, x: Tensor, name: str, width: int) -> Tensor:
        is_tied = name == HEAD and HEAD not in self._unused
        matrix = self._embedding if is_tied else self._matrix(name, width, x.shape[-1])
        return x.apply(_PRODUCTS[matrix.dtype], matrix)

    def vector(self, name: str, size: Dim) -> Tensor:
        tensor = self._take(name, (size,), list(FLOAT_KINDS))
        return stored(self._g, name, tensor.shape, F32, lambda: tensor.load().astype(F32))

    def require_all_used(self) -> None:
        names = list(map(repr, self._unused))
        listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
        require(not names, f"this architecture has no use for the tensors {listed}")

    def _matrix(self, name: str, rows: Dim, columns: Dim) -> Tensor:
        """The transpose of what is stored."""
        tensor = self._take(name, (rows, columns), [*FLOAT_KINDS, *ggml.KINDS])
        n, k = tensor.shape
        if tensor.kind in FLOAT_KINDS:
            return stored(self._g, name, (k, n), FLOAT_KINDS[tensor.kind], lambda: tensor.load().T)
        return ggml.ggml_matrix(self._g, name, tensor.kind, n, k, tensor.load)

    def _take(self, name: str, shape: Shape, kinds: list[str]) -> StoredTensor:
        require(name in self._unused, f"the tensor '{name}' is missing")
        tensor = self._unused.pop(name)
        require(
            tensor.kind in kinds,
            f"the tensor '{name}' has the type {tensor.kind}; Hexir takes {', '.join(kinds)}",
        )
        require(
            tensor.shape == shape,
            f"the tensor '{name}' has the shape {list(tensor.shape)}, "
            f"but the model's sizes make it {list(shape)}",
        )
        return tensor
