"""Kernels whose GPU code a user wrote.

Such a kernel is a function like those that `fuse` makes, and is called by a `Dispatch` from the
start. Its body is its CPU twin; with no body, it runs only on its device.
"""

from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func

from hexir.dialect import attributes
from hexir.dialect.dims import Shape
from hexir.dialect.op import Op

_KEY = "hexir.supplied"


@dataclass(frozen=True)
class SuppliedCode(Op):
    code: str
    """PTX, or SPIR-V in hexadecimal. It takes the same arguments as a generated kernel."""
    symbol: str
    grid: Shape
    block: tuple[int, ...]
    shared_bytes: int = 0

    def attach(self, function: func.FuncOp) -> None:
        function.attributes[_KEY] = ir.DictAttr.get(attributes.encode(self))


def supplied_code(function: func.FuncOp) -> SuppliedCode | None:
    if _KEY not in function.attributes:
        return None
    fields = {pair.name: pair.attr for pair in function.attributes[_KEY]}
    code = attributes.decode(SuppliedCode, fields)
    assert isinstance(code, SuppliedCode)
    return code
