"""Records what a NumPy function does, as a `Tape`.

Only `replay`, which turns a tape into a program, imports MLIR. A tape is cheap to record and names
its program exactly, so a cached module can be found without loading the compiler.
"""
