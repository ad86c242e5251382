"""Contract."""

from enum import Enum

INDEPENDENT = "independent"


class Role(str, Enum):
    """What an op is to the schedule. It stands in the op's `role` attribute."""

    CONTRACTION = "contraction"
    """A matrix product or a convolution."""
    REDUCTION = "reduction"
    WINDOW = "window"
    """A short reduction for each of many neighbouring results."""
    ROWS = "rows"
    """Elementwise, but for statistics of its row. Its first input is the rows."""
    STATISTIC = "statistic"
    """One number for each row."""
    SEQUENTIAL = "sequential"
    """An `scf.parallel` whose independent iterations write the result in place."""
    COLUMNS = "columns"
    """The same, where neighbouring iterations take the same path over neighbouring elements."""
