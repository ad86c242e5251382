"""Tensors whose elements stay in their file until the module is written."""

from hexir.dialect.builder import Builder
from hexir.dialect.types import DType, TensorType
from hexir.dialect.weights import Loader
from hexir.frontend.tensorlib.tensor import Tensor


def stored(g: Builder, name: str, shape: tuple[int, ...], dtype: DType, load: Loader) -> Tensor:
    return Tensor(g, g.deferred(TensorType(shape, dtype), load, f"{name}#"))
