"""The end of runs that were started without waiting."""

from collections.abc import Callable

from hexir.errors import HexirError


class Fence:
    """One context's runs in flight share a fence, and so they share a failure."""

    def __init__(self, settle: Callable[["Fence"], None], stream: int) -> None:
        self.stream = stream
        self.inputs: list[object] = []
        """Of each run, since they may be another library's memory."""
        self._settle: Callable[[Fence], None] | None = settle
        self._failure: str | None = None

    def end(self, failure: str | None) -> None:
        self._failure, self._settle, self.inputs = failure, None, []

    def reach(self) -> None:
        if settle := self._settle:
            settle(self)

    def wait(self) -> None:
        """Reaches the fence, and raises the failure."""
        self.reach()
        if self._failure:
            raise HexirError(self._failure)
