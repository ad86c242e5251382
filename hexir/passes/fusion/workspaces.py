"""Gives a workspace to the GPU kernels that have long sums and few results.

With it, a schedule may split each sum between blocks. It is the kernel's last input, which the
kernel's meaning does not use. One for each device serves all kernels, and a kernel of its own
fills it with zeros.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Node, Program
from hexir.dialect.kernels import WORKSPACE
from hexir.dialect.storage import BUFFER
from hexir.dialect.types import I32
from hexir.hardware import (
    GPU_GEMV_ROWS,
    MOST_SPLIT_PARTS,
    WORKSPACE_BYTES,
    WORKSPACE_COUNTERS,
    kind_of,
)
from hexir.passes.fusion.bodies import Body
from hexir.passes.work import flops

# A shorter sum takes less time than joining its parts.
_LEAST_TERMS = 512
# A part has no fewer words than this, since a block's threads hand in more than the results need.
_LEAST_WORDS = 1024


def add_workspaces(program: Program, bodies: Sequence[Body]) -> list[Body]:
    """Gives the bodies that fill them."""
    users: defaultdict[str, list[tuple[Body, int]]] = defaultdict(list)
    for body in bodies:
        if words := _words_for(program, body):
            users[body.notes["device"]].append((body, words))
    fills = []
    for device, wanted in users.items():
        # After the uploads that come first, which would otherwise cut the kernels into two graphs.
        users_in_main = {_in_main(program, body.last) for body, _ in wanted}
        first = next(node for node in program.main.nodes if node in users_in_main)
        g, size = Builder(program, first), max(words for _, words in wanted)
        workspace = g(ops.Broadcast((WORKSPACE_COUNTERS + size,)), g.scalar(0, I32))
        assert workspace.producer
        workspace.producer.annotate(device=device, storage=BUFFER)
        fills.append(Body.of([workspace.producer]))
        for body, _ in wanted:
            body.inputs.append(workspace)
            body.notes[WORKSPACE] = "last input"
    return fills


def _in_main(program: Program, node: Node) -> Node:
    """The node, or the one of `main` that holds it."""
    return node if node.block == program.main else _in_main(program, Node(node.mlir.parent))


def _words_for(program: Program, body: Body) -> int:
    kind = kind_of(body.notes["device"])
    products = [node for node in body.members if isinstance(node.op, ops.Product)]
    if kind.product_tile is None or not (products and program.has_workspaces):
        return 0
    output = products[-1].result
    if len(products) > 1 and program.estimate(output.shape[-2]) > GPU_GEMV_ROWS:
        return 0  # Attention is split only for a few queries.
    results = program.estimate(output.type.size)
    terms = program.estimate(flops(products[-1])) // (2 * results)
    to_fill_chip = kind.parallel_parts * kind.product_tile**2
    if terms < _LEAST_TERMS or results > to_fill_chip // 2:
        return 0
    # Parts that outweighed the operands would gain nothing, and would burden a small budget.
    read = sum(program.estimate(x.type.nbytes) for x in body.inputs) // I32.itemsize
    words = min(MOST_SPLIT_PARTS * max(results, _LEAST_WORDS), read // 2)
    words = min(words, WORKSPACE_BYTES // I32.itemsize - WORKSPACE_COUNTERS)
    return words if words >= 2 * results else 0
