"""A program as placement sees it: tasks to put on devices, and the values that flow between them."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property

from hexir.dialect import dims, ops
from hexir.dialect.dims import Dim
from hexir.dialect.graph import HOST, Block, Node, Program, Value
from hexir.dialect.kernels import in_memory
from hexir.dialect.op import Op
from hexir.dialect.storage import MOST_KEPT_BYTES
from hexir.passes.placement.costs import CostModel, Work
from hexir.passes.placement.op_work import work_of
from hexir.passes.placement.place import Mobility, Site
from hexir.passes.placement.state import followers

# Stand-ins for what only a run can tell.
UNBOUNDED_SIZE = 64
LOOP_TRIPS = 10

HOST_TASK = 0

# For each of several problems, where each of its tasks runs.
Solution = list[list[Site]]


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
    state: str | None = None
    """The state that it is, or the growing one that it reads."""
    streams: bool | None = False
    """Whether a GPU streams its weights. None leaves that to the solver."""

    @property
    def is_state(self) -> bool:
        return self.state in self.weights

    @property
    def may_stream(self) -> bool:
        return self.streams is None and self.weight_bytes > MOST_KEPT_BYTES

    @cached_property
    def weight_bytes(self) -> int:
        return 0 if self.is_state else sum(self.weights.values())

    def site(self, device: str, streams: bool = False) -> Site:
        """`streams` is only a wish."""
        wanted = streams if self.streams is None else self.streams
        return Site(device, wanted and device != HOST and self.weight_bytes > MOST_KEPT_BYTES)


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
    """One run of one entry, at one set of sizes."""

    entry: str
    tasks: list[Task]
    """In the order in which they run."""
    flows: list[Flow]
    costs: CostModel
    fused: Set[Value] = frozenset()
    """The values that a kernel will compute without storing them, if that is known."""

    @cached_property
    def stages(self) -> list[range]:
        """Runs of tasks, each from a product with weights on. Those of one input start one run."""
        starts, last_input = [HOST_TASK], None
        for index, task in enumerate(self.tasks):
            if task.weights and task.node and isinstance(task.node.op, ops.Product):
                starts += [index] if task.node.operands[0] != last_input else []
                last_input = task.node.operands[0]
        return list(itertools.starmap(range, itertools.pairwise([*starts, len(self.tasks)])))

    def task_time(self, task: Task, device: str) -> float:
        return task.repeats * self.costs.compute(task.work, device)

    def site_time(self, task: Task, site: Site) -> float:
        """Starting an upload is never hidden."""
        starting = task.repeats * self.costs.transfer(0) if site.is_streamed else 0
        return starting + self.task_time(task, site.device)

    def upload_time(self, task: Task) -> float:
        return task.repeats * (self.costs.transfer(task.weight_bytes) - self.costs.transfer(0))

    def copy_time(self, flow: Flow) -> float:
        return flow.repeats * self.costs.transfer(flow.size)

    @staticmethod
    def copies(flow: Flow, devices: Sequence[str]) -> int:
        return len({devices[reader] for reader in flow.readers} - {devices[flow.producer]})

    def time(self, sites: Sequence[Site]) -> float:
        """The estimate for one run, given each task's site."""
        devices = [site.device for site in sites]
        copying = sum(self.copies(flow, devices) * self.copy_time(flow) for flow in self.flows)
        return sum(map(self.site_time, self.tasks, sites)) + copying + self.waiting_time(sites)

    def waiting_time(self, sites: Sequence[Site]) -> float:
        """For streamed weights. A stage's are uploaded while their GPU runs the stage before."""
        tasks, total = self.tasks, 0.0
        for gpu in sorted({site.device for site in sites if site.is_streamed}):
            for before, stage in itertools.pairwise([range(0), *self.stages]):
                upload = sum(self.upload_time(tasks[i]) for i in stage if sites[i] == (gpu, True))
                busy = sum(self.task_time(tasks[i], gpu) for i in before if sites[i].device == gpu)
                total += max(upload - busy, 0)
        return total

    def ideal_time(self) -> float:
        """If each task ran where it is quickest, and copies were free."""
        devices = self.costs.devices
        return sum(min(self.task_time(task, device) for device in devices) for task in self.tasks)


def describe_program(
    program: Program,
    mobilities: Mapping[Node, Mobility],
    pins: Mapping[Node, str],
    costs: CostModel,
    keys: Mapping[Op, Hashable] = {},
    sizes: Mapping[str, int] = {},
) -> Problem:
    """`pins` has the nodes whose device is decided; any other view is no task.

    `keys` are equal for the weights that entries share. `sizes` replace some upper bounds.
    """
    reader = _Reader(program, mobilities, pins, keys, sizes)
    reader.read(program.main, repeats=1)
    return Problem(program.entry, reader.tasks, list(reader.flows.values()), costs)


class _Reader:
    def __init__(
        self,
        program: Program,
        mobilities: Mapping[Node, Mobility],
        pins: Mapping[Node, str],
        keys: Mapping[Op, Hashable],
        sizes: Mapping[str, int],
    ):
        self.mobilities, self.pins, self.keys = mobilities, pins, keys
        self.largest = {**{name: high for name, (_, high) in program.bounds.items()}, **sizes}
        self.tasks = [Task(None, Work(), pinned=HOST)]
        self.flows: dict[Value, Flow] = {}
        self.with_state: set[Node] = set()
        self.states: dict[Node, str] = {}
        for node in program.main.find(ops.State):
            op = node.op
            assert isinstance(op, ops.State)
            own, readers = followers(node.result)
            self.with_state.update(own)
            self.states |= dict.fromkeys([node, *(readers if op.length else ())], op.key)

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
        task = Task(
            node, self.work(node), repeats, self.pins.get(node), state=self.states.get(node)
        )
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
