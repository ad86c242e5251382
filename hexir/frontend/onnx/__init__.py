"""ONNX models as programs in the hexir dialect. Call these inside `ir_context()`."""

from hexir.frontend.onnx.importer import import_model
from hexir.frontend.onnx.model_file import is_model_file
from hexir.frontend.onnx.references import resolve_weights

__all__ = ["import_model", "is_model_file", "resolve_weights"]
