"""Which branch to compile of an If whose branches give different ranks, as for `x.squeeze(1)`.

A module's ranks are fixed, so it holds one branch and checks the condition as it runs.
"""

from collections.abc import Callable, Mapping

from hexir.dialect import dims, folding, ops
from hexir.dialect.builder import ir_builder
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Program, Value
from hexir.dialect.op import Op, require
from hexir.dialect.types import BOOL, I64, as_dims
from hexir.frontend.onnx.refusals import values_behind
from hexir.frontend.onnx.signature import how_to_fix
from hexir.frontend.tensorlib.loops import RanksDifferError
from hexir.frontend.tensorlib.tensor import Tensor, constant

# Branches on the same sizes share a choice. Any other has its own, under the node's name.
Choices = Mapping[Dim | str, bool]

# How far a comparison is from being true.
_SHORTFALLS: dict[type[Op], Callable[[Dim, Dim], Dim]] = {
    ops.Equal: lambda a, b: dims.maximum(a - b, b - a),
    ops.LessEqual: lambda a, b: dims.maximum(a - b, 0),
    ops.Less: lambda a, b: dims.maximum(a - b + 1, 0),
}


def assume(
    condition: Tensor, node: str, clash: RanksDifferError, choices: dict[Dim | str, bool]
) -> Tensor:
    """The condition as a constant. If `choices` has none for it, the lower ranks win."""
    g = ir_builder(condition.g)
    sources = [value.op for value in values_behind(condition.value)]
    from_data = any(op is None or isinstance(op, ops.Control) for op in sources)
    require(not from_data, f"{clash}, and its condition depends on data; a rank must not")
    truth = _as_formula(g.program, condition.value)
    if truth is None:
        taken = choices.setdefault(node, clash.is_first_lower)
        truth = condition.cast(I64).as_size()
    else:
        taken = choices.setdefault(truth, clash.is_first_lower)
    sizes = {symbol for op in sources if op for symbol in op.symbols}
    g.require(
        truth - 1 if taken else -truth,
        "{}, so the module has only the one for a {} condition, and these sizes need the other; {}",
        clash,
        str(taken).lower(),
        how_to_fix(g.program, sizes),
    )
    return constant(g, taken, BOOL)


def _as_formula(program: Program, condition: Value) -> Dim | None:
    """1 or 0, if the condition compares two sizes. That is checked with no kernel."""
    node = condition.producer
    assert node is not None
    if isinstance(node.op, ops.Reshape | ops.Not):
        inner = _as_formula(program, node.operands[0])
        return 1 - inner if inner is not None and isinstance(node.op, ops.Not) else inner
    known = [array for x in node.operands if (array := folding.known(program, x)) is not None]
    if type(node.op) not in _SHORTFALLS or len(known) < 2:
        return None
    (a,), (b,) = map(as_dims, known)
    return 1 - dims.minimum(_SHORTFALLS[type(node.op)](a, b), 1)
