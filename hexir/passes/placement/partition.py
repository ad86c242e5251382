"""Groups each run of ops on one device into a region, and copies values between devices."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import scf

from hexir.dialect import ops
from hexir.dialect.graph import HOST, Block, Node, Program, Value


def partition(program: Program) -> None:
    """Needs a placed program. A value is copied to a device at most once."""
    if program.gpus:
        _Transfers(program).add_to(program.main)
    for block in program.main.blocks():
        for run in _runs(block):
            if _is_computation(run[0]):
                _wrap(run)


def undo_partition(program: Program) -> None:
    """For text that `-emit=mlir-hetero` printed. Ops keep their devices, or take their region's."""
    for node in program.main.find(ops.Transfer, ops.Region):
        if isinstance(node.op, ops.Transfer):
            node.replace(node.operands[0])
        elif node.device:
            for inner in node.bodies[0].nodes:
                inner.annotate(device=inner.device or node.device)
    dissolve_regions(program)


def dissolve_regions(program: Program) -> None:
    """Moves the ops of each region out of it."""
    for region in program.main.find(ops.Region):
        body = region.bodies[0]
        for view in list(body.mlir.operations)[:-1]:
            view.move_before(region.mlir)
        for result, value in zip(region.mlir.results, body.terminator.mlir.operands, strict=True):
            result.replace_all_uses_with(value)
        region.mlir.erase()


def _is_computation(node: Node) -> bool:
    op = node.op
    is_host_op = op.has_effect or isinstance(op, ops.Control | ops.Boundary | ops.Transfer)
    return not is_host_op and node.device is not None


def _runs(block: Block) -> list[list[Node]]:
    """Computation in runs of one device; every other op, glue too, in a run of its own.

    An op that needs no device's result moves up, out of the way of the run that it would split.
    """
    runs: list[list[Node]] = []
    current: list[Node] = []
    for node in [Node(view.operation) for view in block.mlir.operations]:
        op, device = node.op, node.device
        if isinstance(op, ops.Require) or not (device or isinstance(op, ops.Boundary)):
            if current:
                node.mlir.move_before(current[0].mlir)
        elif not _is_computation(node):
            runs.append([node])
            current = []
        elif current and current[0].device == device:
            current.append(node)
        else:
            runs.append(current := [node])
    return runs


class _Transfers:
    def __init__(self, program: Program) -> None:
        inputs = zip(program.main.inputs, program.input_names, strict=True)
        self._input_names = dict(inputs)
        self._copies: dict[tuple[Value, str], Value] = {}

    def add_to(self, block: Block) -> None:
        """In the order in which nodes run, so that a copy stands before all that read it."""
        for run in _runs(block):
            for node in run:
                self._bring_operands(node, before=run[0])
                for body in node.bodies:
                    self.add_to(body)

    def _bring_operands(self, node: Node, before: Node) -> None:
        if isinstance(node.op, ops.Transfer):
            return
        device = node.device or HOST
        for position, value in enumerate(map(Value, node.mlir.operands)):
            is_tensor = isinstance(value.mlir.type, ir.RankedTensorType)
            if is_tensor and _home(value) not in (None, device):
                node.mlir.operands[position] = self._copy(value, device, before).mlir

    def _copy(self, value: Value, device: str, user: Node) -> Value:
        """It is made in the value's own block: once for a whole loop, and seen by both branches."""
        if (value, device) not in self._copies:
            producer = value.producer
            block = producer.mlir.block if producer else value.mlir.owner
            anchor = user.mlir
            while anchor.block != block:
                anchor = anchor.parent
            name = self._input_names.get(value, "carried value")
            created = ir.Operation.create(
                ops.Transfer.name,
                [value.mlir.type],
                [value.mlir],
                {"device": ir.StringAttr.get(device)},
                loc=producer.mlir.location if producer else ir.Location.name(name),
                ip=ir.InsertionPoint(anchor),
            )
            self._copies[value, device] = Value(created.result)
        return self._copies[value, device]


def _home(value: Value) -> str | None:
    """None if every device has the value."""
    producer = value.producer
    if producer is None or isinstance(producer.op, ops.Boundary):
        return HOST
    return producer.device


def _wrap(run: list[Node]) -> None:
    members = {node.mlir for node in run}
    escapes = {
        node.result.mlir: [
            (use.owner, use.operand_number)
            for use in node.result.mlir.uses
            if use.owner.operation not in members
        ]
        for node in run
    }
    outputs = [value for value, uses in escapes.items() if uses]
    with ir.InsertionPoint(run[0].mlir):
        region = scf.ExecuteRegionOp([value.type for value in outputs], no_inline=True)
    Node(region.operation).annotate(device=run[0].device or HOST)
    body = region.region.blocks.append()
    for node in run:
        body.append(node.mlir)
    scf.YieldOp(outputs, ip=ir.InsertionPoint(body))
    for value, result in zip(outputs, region.results, strict=True):
        for user, position in escapes[value]:
            user.operands[position] = result
