"""Text in and text out, on a language model's module. Nothing here imports MLIR."""

from hexir.generation.decoding import generate

__all__ = ["generate"]
