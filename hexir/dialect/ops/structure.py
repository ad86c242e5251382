"""The upstream MLIR ops that a graph uses, as `Node.op` shows them."""

from __future__ import annotations

from dataclasses import dataclass

from hexir.dialect.dims import Dim, Shape
from hexir.dialect.op import Op


@dataclass(frozen=True)
class Control(Op):
    """An op with bodies, which may use any value from outside.

    A result whose size differs between branches or iterations has a name for it, listed in
    `defines`. The name takes its value from the tensor that enters or leaves a body.
    """

    defines: tuple[str, ...] = ()


class If(Control):
    """Runs the first body if the operand, a boolean scalar, is true, and else the second."""

    name = "scf.if"


class While(Control):
    """Repeats its body while the first carried value, a boolean scalar, is true.

    The operands, the body's inputs and outputs, and the results are all the carried values.
    """

    name = "scf.while"


class Region(Control):
    """A run of ops on one device."""

    name = "scf.execute_region"


@dataclass(frozen=True)
class Dispatch(Op):
    """A call of a kernel on the operands. `sizes` are its last arguments."""

    name = "func.call"

    kernel: str
    sizes: Shape = ()
    flops: Dim = 0
    writes: Shape = ()
    """An axis, a start and a count, if it stores only those places. The others must already hold
    the first operand, which the kernel does not read."""


class Boundary(Op):
    """What hands a value into or out of a body. It is seen only among a value's users."""

    name = "boundary"
