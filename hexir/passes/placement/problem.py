"""A program as placement sees it: tasks to put on devices, and the values that flow between them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from hexir.dialect import dims, ops
from hexir.dialect.dims import Dim
from hexir.dialect.graph import HOST, Block, Node, Program, Value
from hexir.dialect.kernels import in_memory
from hexir.dialect.op import Op
from hexir.dialect.sharing import weight_keys
from hexir.passes.placement.costs import CostModel, Work
from hexir.passes.placement.op_work import work_of
from hexir.passes.placement.place import Mobility
from hexir.passes.placement.state import followers

# Stand-ins for what only a run can tell.
UNBOUNDED_SIZE = 64
LOOP_TRIPS = 10

HOST_TASK = 0


@dataclass
class Task:
    """One op. Task 0 is the host's own part: inputs, results, control flow and sizes."""

    node: Node | None
    work: Work
    repeats: int = 1
    pinned: str | None = None
    weights: dict[Hashable, int] = field(default_factory=dict)
    """The constants that it reads, or the state that it is, with their bytes."""
    is_bounded: bool = True
    """False if one of its sizes depends on data, with no limit."""


@dataclass
class Flow:
    """One value. It is copied once to each other device that reads it."""

    producer: int
    size: int
    repeats: int
    owner: Value
    """Whose memory it is in: its own, unless it is a view."""
    readers: set[int] = field(default_factory=set)


@dataclass
class Problem:
    tasks: list[Task]
    """In the order in which they run."""
    flows: list[Flow]
    costs: CostModel

    def task_time(self, task: Task, device: str) -> float:
        return task.repeats * self.costs.compute(task.work, device)

    def copy_time(self, flow: Flow) -> float:
        return flow.repeats * self.costs.transfer(flow.size)

    @staticmethod
    def copies(flow: Flow, devices: Sequence[str]) -> int:
        return len({devices[reader] for reader in flow.readers} - {devices[flow.producer]})

    def time(self, devices: Sequence[str]) -> float:
        """The estimate for one run, given each task's device."""
        computing = sum(map(self.task_time, self.tasks, devices))
        return computing + sum(self.copies(f, devices) * self.copy_time(f) for f in self.flows)


def describe_programs(
    programs: Sequence[Program],
    mobilities: Mapping[Node, Mobility],
    pins: Mapping[Node, str],
    costs: CostModel,
) -> Problem:
    """One run of each. `pins` has the nodes whose device is decided; any other view is no task."""
    reader = _Reader(mobilities, pins)
    for program, keys in zip(programs, weight_keys(programs), strict=True):
        reader.read_program(program, keys)
    return Problem(reader.tasks, list(reader.flows.values()), costs)


class _Reader:
    def __init__(self, mobilities: Mapping[Node, Mobility], pins: Mapping[Node, str]):
        self.mobilities = mobilities
        self.pins = pins
        self.largest: dict[str, int] = {}
        self.keys: Mapping[Op, Hashable] = {}
        self.tasks = [Task(None, Work(), pinned=HOST)]
        self.flows: dict[Value, Flow] = {}
        self.with_state: set[Node] = set()

    def read_program(self, program: Program, keys: Mapping[Op, Hashable]) -> None:
        self.largest = {name: high for name, (_, high) in program.bounds.items()}
        self.keys = keys
        states = program.main.find(ops.State)
        self.with_state = {node for state in states for node in followers(state.result)[0]}
        self.read(program.main, repeats=1)

    def read(self, block: Block, repeats: int) -> None:
        self.produce(HOST_TASK, block.inputs, repeats)
        for node in block.nodes:
            mobility = self.mobilities[node]
            if node in self.with_state or (mobility is Mobility.VIEW and node not in self.pins):
                source, size = self.flows[node.operands[0]], self.measure(node.result.type.nbytes)
                self.flows[node.result] = Flow(source.producer, size, repeats, source.owner)
                self.consume(source.producer, node.operands[1:])
            elif mobility in (Mobility.COMPUTE, Mobility.VIEW) or self.pins.get(node, HOST) != HOST:
                self.add_task(node, repeats)
            elif mobility not in (Mobility.EVERYWHERE, Mobility.KEEP):
                self.add_to_host(node, repeats)
        self.consume(HOST_TASK, block.outputs)

    def add_task(self, node: Node, repeats: int) -> None:
        operands, index = node.operands, len(self.tasks)
        task = Task(node, self.work(node), repeats, self.pins.get(node))
        for value in (part for x in operands if x not in self.flows for part in in_memory(x)):
            while (producer := value.producer) and isinstance(producer.op, ops.Reshape):
                value = producer.operands[0]
            key = self.keys.get(value.op, value) if value.op else value
            task.weights[key] = self.measure(value.type.nbytes)
        sizes = (dims.symbols(value.type.size) for value in (*operands, node.result))
        task.is_bounded = all(symbol.name in self.largest for used in sizes for symbol in used)
        self.tasks.append(task)
        self.consume(index, operands)
        self.produce(index, node.results, repeats)
        if isinstance(op := node.op, ops.State):
            flow = self.flows[node.result]
            task.weights[op.key] = flow.size
            # One of a fixed size has a second buffer. One that grows is read only through views.
            flow.size = 0 if op.length else flow.size

    def add_to_host(self, node: Node, repeats: int) -> None:
        op = node.op
        if isinstance(op, ops.Bind) and op.limit != -1:
            limit = dims.substitute(op.limit, self.largest)
            if isinstance(limit, int):
                self.largest[op.symbol] = limit
        self.consume(HOST_TASK, node.operands)
        for body in node.bodies:
            self.read(body, repeats * (LOOP_TRIPS if isinstance(op, ops.While) else 1))
        self.produce(HOST_TASK, node.results, repeats)

    def produce(self, task: int, values: list[Value], repeats: int) -> None:
        for value in values:
            self.flows[value] = Flow(task, self.measure(value.type.nbytes), repeats, value)

    def consume(self, task: int, values: list[Value]) -> None:
        for value in values:
            if value in self.flows:
                self.flows[value].readers.add(task)

    def work(self, node: Node) -> Work:
        return work_of(node, self.measure)

    def measure(self, size: Dim) -> int:
        """With every named size at its upper bound."""
        return max(dims.evaluate(size, lambda name: self.largest.get(name, UNBOUNDED_SIZE)), 0)
