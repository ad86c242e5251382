"""What `passes/linalg` promises the schedules about a kernel's linalg, and the check of it.

1. A kernel is a function of tensors and then named sizes. It has one block and one result, and
   holds only the ops in `_OPS`.
2. The result of a `linalg.generic` is indexed by its first loops, in order. The other loops
   reduce, as its `COMBINE` says, and each is the whole index of an axis of some input.
3. The ops that have a `ROLE` come in an order that `_ORDERS` allows. The last is the root.
   Rows just before the only contraction are its left operand, but for a cast.
4. Every op that uses the root, directly or not, takes each element to a place of its own. So
   following any one chain of uses shows where an element of the root is stored.
"""

from __future__ import annotations

import re
from enum import Enum

from mlir import ir
from mlir.dialects import func

from hexir.dialect import ops
from hexir.dialect.graph import Node
from hexir.dialect.op import require
from hexir.errors import HexirError

ROLE = "role"
COMBINE = "combine"
"""A key of `ops.COMBINERS`."""
NAN_TO_ZERO = "nan_to_zero"
"""On the rows of a softmax, as on `ops.Softmax`. Attention needs it."""
REDUCED_RANGE = "reduced_range"
"""On a contraction of bytes, as on `ops.Linear`."""
INT8_PRODUCTS = "int8_products"
"""On what `ops.Dequantize` becomes. Its first input is the codes, and its last three the others."""
STRETCHES = "stretches"
"""On a `linalg.generic` that only extracts: the axis that it broadcasts if its size is 1."""
INDEPENDENT = "independent"
"""On an `scf.for` whose iterations may run in any order, or at once."""
HOLDS_FIRST_INPUT = "holds_first_input"
"""On the `memref.alloc` of a result that is the first input but for one store in each iteration."""

STRUCTURED = ("linalg.generic", "linalg.matmul")
_OPS = re.compile(
    r"linalg\.(generic|matmul|fill)|tensor\.(empty|from_elements|reshape)|arith\.\w+|func\.return"
    r"|memref\.alloc|scf\.parallel|bufferization\.to_tensor|builtin\.unrealized_conversion_cast"
)
_ROWS = r"(statistic )+rows"
_ORDERS = re.compile(
    rf"|contraction|reduction|window|sequential|columns|(contraction )?{_ROWS} contraction|{_ROWS}"
)


class Role(str, Enum):
    """What an op is to the schedule. It stands in the attribute `ROLE`."""

    CONTRACTION = "contraction"
    """A matrix product or a convolution."""
    REDUCTION = "reduction"
    WINDOW = "window"
    """A short reduction for each of many neighbouring results."""
    ROWS = "rows"
    """Elementwise, but for statistics of its row. Its first input is the rows."""
    STATISTIC = "statistic"
    """One number for each row."""
    SEQUENTIAL = "sequential"
    """An `scf.parallel` whose independent iterations write the result in place."""
    COLUMNS = "columns"
    """The same, where neighbouring iterations take the same path over neighbouring elements."""


def role_of(operation: ir.Operation) -> Role | None:
    found = operation.attributes
    return Role(found[ROLE].value) if ROLE in found else None


def root_of(operation: ir.Operation) -> ir.Value:
    """The tensor that an op with a role gives. An `scf.parallel` writes it as memory."""
    if operation.name != "scf.parallel":
        return operation.result
    return next(x.result for x in operation.block if x.name == "bufferization.to_tensor")


def consumer(use: ir.OpOperand) -> ir.Operation:
    """The op of the function that a use belongs to, even one inside that op's body."""
    operation = use.owner.operation
    while operation.parent.name != "func.func":
        operation = operation.parent
    return operation


def verify_kernel(function: func.FuncOp) -> None:
    operations = [view.operation for view in function.entry_block.operations]
    blamed = function.operation
    try:
        require(
            len(function.body.blocks) == len(function.type.results) == 1,
            "needs one block and one result",
        )
        for blamed in operations:
            require(_OPS.fullmatch(blamed.name), "cannot be in a kernel")
            if blamed.name in STRUCTURED:
                _verify_loops(blamed)
        marked = [operation for operation in operations if ROLE in operation.attributes]
        order = " ".join(str(operation.attributes[ROLE]).strip('"') for operation in marked)
        blamed = function.operation
        require(_ORDERS.fullmatch(order), f"no schedule takes the roles '{order}'")
        if order.count(Role.CONTRACTION.value) == 2:
            blamed = marked[-2]
            require(NAN_TO_ZERO in blamed.attributes, f"needs '{NAN_TO_ZERO}' in attention")
        epilogue = [root_of(operation) for operation in marked[-1:]]
        for value in epilogue:
            for use in value.uses:
                blamed = consumer(use)
                require(_is_one_to_one(use), "does not take each element of the root to one place")
                epilogue += [result for result in blamed.results if result not in epilogue]
    except HexirError as error:
        raise Node(blamed).error(f"{error}, in the kernel {function.name.value}") from None


def _verify_loops(operation: ir.Operation) -> None:
    found = operation.attributes
    combine = str(found[COMBINE]).strip('"') if COMBINE in found else None
    loops = reducing = [2]
    if operation.name == "linalg.generic":
        require(len(operation.results) == 1, "needs one result")
        *inputs, result = (_loops_of(entry.value) for entry in found["indexing_maps"])
        require(result == list(range(len(result))), "needs a result that its first loops index")
        reducing = list(range(len(result), len(found["iterator_types"])))
        loops = [loop for axes in inputs for loop in axes if loop is not None]
    require(set(reducing) <= set(loops), "has a reduction whose length no input gives")
    require(
        combine in ops.COMBINERS or not (reducing or combine), f"needs a '{COMBINE}' to reduce with"
    )


def _loops_of(access: ir.AffineMap) -> list[int | None]:
    """For each axis, the loop that is its whole index, if there is one."""
    return [x.position if isinstance(x, ir.AffineDimExpr) else None for x in access.results]


def _is_one_to_one(use: ir.OpOperand) -> bool:
    user = consumer(use)
    if user.name != "linalg.generic" or use.owner.operation != user:
        return user.name in ("tensor.reshape", "func.return") or STRETCHES in user.attributes
    loops = _loops_of(user.attributes["indexing_maps"][use.operand_number].value)
    long_axes = (axis for axis, size in enumerate(user.result.type.shape) if size != 1)
    return COMBINE not in user.attributes and all(loops.count(axis) == 1 for axis in long_axes)
