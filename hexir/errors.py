"""What Hexir raises and warns."""


class HexirError(Exception):
    """Anything that went wrong in compiling, loading or running a model."""


class RunTimeoutError(HexirError, TimeoutError):
    """A run was stopped at its `timeout`. Users catch it as either of its bases."""


class HexirWarning(UserWarning):
    """The work was done, but not as asked: a fallback to the CPU, say."""
