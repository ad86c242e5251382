"""The largest program that Hexir takes, as docs/ops.md lists it. The rank is the runtime's."""

MAX_TENSOR_BYTES = 64 << 30
# A run holds all of its inputs and results at once.
MAX_INTERFACE_BYTES = 256 << 30
# Constants that take a few bytes in the source, but all of theirs in a module: splat and sparse.
MAX_ABRIDGED_BYTES = 4 << 30
MAX_FORMULA_LENGTH = 10_000
MAX_OPS = 200_000
# Of a sequence, or of a list of sizes: each item is built by ops of its own.
MAX_ITEMS = 4_096
# Of bodies and calls of functions. Printed, a program this deep stays within MAX_BRACKET_NESTING.
MAX_NESTING = 32
# A loop's body is built at least twice, so the work doubles with each level.
MAX_LOOP_NESTING = 6
# MLIR's parser recurses on brackets, and has no limit of its own.
MAX_BRACKET_NESTING = 64
