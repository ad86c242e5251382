"""The operators that ONNX Runtime adds to the standard, and that its tools write into models."""
