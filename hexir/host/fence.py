"""A fence marks the completion of runs that were started with `wait=False`."""

from collections.abc import Callable

from hexir.errors import HexirError


class Fence:
    """One context's runs in flight share a fence, and so they share a failure."""

    def __init__(self, drain: Callable[["Fence"], None], stream: int) -> None:
        self.stream = stream
        self.inputs: list[object] = []
        """Each run's inputs, kept alive until it ends: they may be another library's memory."""
        self._drain: Callable[[Fence], None] | None = drain
        self._failure: str | None = None

    def signal(self, failure: str | None) -> None:
        self._failure, self._drain, self.inputs = failure, None, []

    def synchronize(self) -> None:
        if drain := self._drain:
            drain(self)

    def wait(self) -> None:
        """Like `synchronize`, but raises the error of a run that failed."""
        self.synchronize()
        if self._failure:
            raise HexirError(self._failure)
