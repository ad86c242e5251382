"""The inputs on which a model is timed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from hexir.dialect import dims
from hexir.dialect.graph import Program
from hexir.dialect.types import Array
from hexir.errors import HexirError
from hexir.explain.verify import given_sizes
from hexir.passes.variants import input_dimensions, spread

# For the product of the dynamic sizes: the one that each variant is tuned for.
_GOALS = 1, 16, 128, 1024, 4096


def sample_sizes(program: Program, given: Mapping[str, Array]) -> Iterator[dict[str, int]]:
    """The dynamic sizes of each sample, the smallest first. Given inputs decide those they have."""
    known = given_sizes(program, given)
    free = [name for name in input_dimensions(program) if name not in known]
    for name, port in zip(program.input_names, program.main.inputs, strict=True):
        inner = {symbol.name for size in port.shape[1:] for symbol in dims.symbols(size)}
        if len(inner.intersection(free)) > 1:  # Such as an image's sides, whose ratio is unknown.
            raise HexirError(
                f"cannot guess the sizes of '{name}' to tune for; give it with -input, or fix them "
                "with -dim"
            )
    total = dims.product(map(dims.symbol, free))
    spreads = (tuple(spread(program, total, goal).items()) for goal in _GOALS)
    return (dict(sizes) | known for sizes in dict.fromkeys(spreads))
