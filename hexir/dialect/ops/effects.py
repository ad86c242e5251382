"""Ops that the host runs for their effect. They have no result, and keep their order."""

from __future__ import annotations

import re

from hexir.dialect.complaints import Complaint
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.op import Op, op, require
from hexir.dialect.types import I64, Array, TensorType


class Effect(Op):
    has_effect = True


@op("hexir.print")
class Print(Effect):
    def infer(self, x: TensorType) -> None:
        return None


@op("hexir.require")
class Require(Effect):
    """Fails the run with `message` if `size` is negative. Each `{}` in it is one of `shown`."""

    size: Dim
    message: str
    shown: Shape = ()

    @property
    def complaint(self) -> Complaint:
        return Complaint(self.message, *self.shown)

    def infer(self) -> None:
        bare = re.sub(r"{{|}}|({})|([{}])|.", r"\1\2", self.message, flags=re.DOTALL)
        require(bare == "{}" * len(self.shown), "its message needs a {} for each size shown")


@op("hexir.bind")
class Bind(Effect):
    """Names a size that depends on data. Later ops may use `symbol` like any other size.

    The run fails unless the value is at least 0 and, if `limit` is not -1, at most `limit`.
    """

    symbol: str
    limit: Dim = -1

    def infer(self, x: TensorType) -> None:
        require(x == TensorType((), I64), f"needs an i64 scalar, got {x}")


@op("hexir.transfer")
class Transfer(Op):
    """A copy on the device that this op's `device` names."""

    def infer(self, x: TensorType) -> TensorType:
        return x

    def reference(self, x: Array) -> Array:
        return x
