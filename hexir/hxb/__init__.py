"""The .hxb module format. Nothing here imports MLIR."""

from hexir.hxb.code import Entry, Image, ImageFormat

__all__ = ["Entry", "Image", "ImageFormat"]
