"""NumPy's functions as ops on the tape. Importing this package registers them all."""

from hexir.frontend.tracing.rules import (  # noqa: F401
    dispatch,
    indexing,
    joining,
    pointwise,
    products,
    reductions,
    shapes,
)
