"""Records what a NumPy function does, as a `Tape`.

`rules` add NumPy's promotion, views and messages to the tensor library. Only `replay`, which turns
a tape into a program, imports MLIR. A tape is cheap to record and names its program exactly, so a
cached module can be found without loading the compiler.
"""
