"""Attention's operands in a CPU kernel."""

from __future__ import annotations

from collections.abc import Callable

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.hardware import CACHE_LINE
from hexir.kernel_lang import heads
from hexir.kernel_lang.loops import Index
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.cpu.frame import Frame

Operand = Callable[[Index, Dim, Dim], Scalar]
"""`Heads.key` or `Heads.value`."""


class Heads(heads.Heads):
    def __init__(self, frame: Frame, group: int = 1) -> None:
        super().__init__(frame.elements, group)
        self.frame = frame

    def prefetch(self, operand: Operand, size: int, batch: Index, position: Dim) -> None:
        """Of one key or value, of `size` elements, if they are neighbours in memory."""
        ends = []
        for item in (0, size - 1):
            with self.elements.probe() as probe:
                operand(batch, position, item)
            ends.append(probe.accesses)
        for (tensor, first), (_, last) in zip(*ends, strict=False):
            is_known = all(dims.from_atom(name) in self.loops.known for name in dims.symbols(first))
            if is_known and last - first == size - 1:
                for offset in range(0, size, CACHE_LINE // tensor.dtype.itemsize):
                    # Into L2: fetches into L1 would hold up the loads of the block at hand.
                    self.frame.buffers[tensor].prefetch(first + offset, locality=2)
