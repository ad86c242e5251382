"""Control flow for the two jobs whose worst case is far dearer than the usual one.

All lanes of a vector take the same path.
"""

from collections.abc import Callable, Sequence

from mlir import ir
from mlir.dialects import scf, vector

from hexir.dialect.types import BOOL
from hexir.kernel_lang.scalar import Scalar, register_type


def rarely(
    condition: Scalar, compute: Callable[[], Sequence[Scalar]], usual: Sequence[Scalar]
) -> list[Scalar]:
    """`compute()` where the condition holds, else `usual`. It runs only if some lane needs it."""
    branch = scf.IfOp(_in_any_lane(condition), [x.value.type for x in usual], has_else=True)
    with ir.InsertionPoint(branch.then_block):
        scf.YieldOp([condition.select(a, b).value for a, b in zip(compute(), usual, strict=True)])
    with ir.InsertionPoint(branch.else_block):
        scf.YieldOp([x.value for x in usual])
    return [Scalar(result, x.dtype) for result, x in zip(branch.results, usual, strict=True)]


def repeat(
    step: Callable[[Scalar], Scalar], start: Scalar, as_long_as: Callable[[Scalar], Scalar]
) -> Scalar:
    kind = start.value.type
    loop = scf.WhileOp([kind], [start.value])
    head, body = (region.blocks.append(kind) for region in loop.regions)
    with ir.InsertionPoint(head):
        x = Scalar(head.arguments[0], start.dtype)
        scf.ConditionOp(_in_any_lane(as_long_as(x)), [x.value])
    with ir.InsertionPoint(body):
        x = Scalar(body.arguments[0], start.dtype)
        scf.YieldOp([as_long_as(x).select(step(x), x).value])
    return Scalar(loop.results[0], start.dtype)


def _in_any_lane(condition: Scalar) -> ir.Value:
    if condition.lanes is None:
        return condition.value
    return vector.reduction(register_type(BOOL), vector.CombiningKind.OR, condition.value)
