"""How much arithmetic an op does."""

from hexir.dialect import dims, ops
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Node, Program
from hexir.hardware import GPU_GEMV_ROWS


def has_few_rows(program: Program, product: Node) -> bool:
    """Whether a GPU will usually take it as matrix-vector products, and not in tiles."""
    shape = product.result.shape
    if isinstance(op := product.op, ops.Conv):
        batch, _, space = op.split(shape)
        rows = batch * dims.product(space)
    else:
        rows = dims.product(shape[:-1]) if product.operands[1].rank == 2 else shape[-2]
    return program.estimate(rows) <= GPU_GEMV_ROWS


def flops(node: Node) -> Dim:
    size, operands = node.result.type.size, node.operands
    match node.op:
        case ops.Linear():
            return 2 * size * operands[0].shape[-1]
        case ops.Conv() as conv:
            _, channels, window = conv.split_filter(operands[1].shape)
            return 2 * size * channels * dims.product(window)
        case ops.Pool(window=window):
            return size * dims.product(window)
        case ops.Dispatch(flops=counted):
            return counted
        case ops.Reduce():
            return operands[0].type.size
        case ops.Elementwise() | ops.Softmax() | ops.LogSoftmax() | ops.LayerNorm() | ops.Scan():
            return size
    return 0
