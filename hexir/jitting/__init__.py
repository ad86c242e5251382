"""NumPy functions, compiled on their first call. Only compiling imports MLIR."""

from hexir.frontend.tracing.rules import products
from hexir.jitting.custom import kernel
from hexir.jitting.function import jit

__all__ = ["conv2d", "jit", "kernel"]

conv2d = jit(products.conv2d, static=("stride", "padding", "dilation", "groups"))
