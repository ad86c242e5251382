"""What Hexir raises and warns."""


class HexirError(Exception):
    """Anything that went wrong in compiling, loading or running a model."""


class HexirWarning(UserWarning):
    """The work was done, but not as asked: a fallback to the CPU, say."""
