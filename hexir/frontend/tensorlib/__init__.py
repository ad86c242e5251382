"""The tensor library that front ends are written in: NumPy-like operations, as the dialect's ops.

`tensor`, `indexing` and `einsum` import no MLIR and work on any `AbstractBuilder`. Branches and
loops need MLIR's `Builder`.
"""
