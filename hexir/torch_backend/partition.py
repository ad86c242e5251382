"""Cuts a graph into segments that Hexir compiles, and leaves the rest to eager.

A view belongs to no segment. Each that reads it builds it again, and so does eager, on a tensor that
has eager's strides. So results have the strides that eager gives them, and alias as they do there.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Collection, Iterable

import torch
from torch import fx

from hexir.dialect.op import require
from hexir.errors import HexirError, warn
from hexir.frontend.pytorch.importer import node_names, operator_name
from hexir.frontend.pytorch.types import is_dense
from hexir.torch_backend.segment import Segment
from hexir.torch_backend.settings import Settings
from hexir.torch_backend.tracer import Tracer, size_sources


def partition(
    module: fx.GraphModule, weights: Collection[fx.Node], settings: Settings
) -> fx.GraphModule:
    """The same function, which calls a `Segment` for each run of nodes that Hexir has."""
    plan = _Plan(list(module.graph.nodes))
    if lacking := sorted({operator_name(x) for x in plan.eager if _computes_tensors(x)}):
        warn(f"Hexir cannot compile these operators, so they run in eager: {', '.join(lacking)}")
    settings.warn_of_idle_rules(plan.names.values())
    tracers = {stage: plan.trace(nodes) for stage, nodes in plan.segments.items()}
    fed = [feed.node for tracer in tracers.values() for feed in tracer.feeds]
    leaving = plan.compiled_behind([*fed, *plan.eager, module.graph.output_node()])

    graph, copies = fx.Graph(), dict[fx.Node, fx.Node]()

    def copy(node: fx.Node) -> fx.Node:
        if node not in copies:
            copies[node] = graph.node_copy(node, copy)
        return copies[node]

    for node in module.graph.find_nodes(op="placeholder"):
        copy(node)
    for stage in range(max(plan.stages.values()) + 1):
        for node in plan.eager:
            if plan.stages[node] == stage:
                copy(node)
        if results := [node for node in plan.segments.get(stage, ()) if node in leaving]:
            segment = Segment(tracers[stage], results, weights, settings)
            call = graph.call_function(
                segment.run, tuple(copy(x.node) for x in tracers[stage].feeds)
            )
            for place, node in enumerate(results):
                copies[node] = graph.call_function(operator.getitem, (call, place))
    copy(module.graph.output_node())
    return fx.GraphModule(module, graph)


class _Plan:
    """Each stage is some nodes in eager, in their order, and then one segment."""

    def __init__(self, nodes: list[fx.Node]) -> None:
        self.names, self._sources = node_names(nodes), size_sources(nodes)
        self._views: set[fx.Node] = set()
        self._compiled: set[fx.Node] = set()
        self.eager: list[fx.Node] = []
        """Those that must run, though nothing may use them. Views and sizes run where needed."""
        self.segments: dict[int, list[fx.Node]] = defaultdict(list)
        self.stages: dict[fx.Node, int] = {}
        for node in nodes:
            if node not in self.stages:
                self._assign(node)

    def trace(self, nodes: Collection[fx.Node]) -> Tracer:
        own = set(nodes)
        tracer = Tracer(lambda x: x in own or x in self._views, self.names, self._sources)
        for node in nodes:
            tracer.value(node)
        return tracer

    def compiled_behind(self, nodes: Iterable[fx.Node]) -> set[fx.Node]:
        """The results of segments that eager needs, to compute these."""
        seen, pending = set(), list(nodes)
        while pending:
            if (node := pending.pop()) not in seen:
                seen.add(node)
                pending += [] if node in self._compiled else node.all_input_nodes
        return seen & self._compiled

    def _assign(self, node: fx.Node) -> None:
        """A node with several results takes the nodes that pick them along."""
        is_call = node.op == "call_function"
        is_single = not isinstance(node.meta.get("val"), list | tuple)
        group = [node, *(() if is_single or not is_call else node.users)]
        is_view = getattr(node.target, "is_view", False)
        reads = self._reads(group, is_view) if is_call and _computes_tensors(node) else None
        if reads is not None and not is_view:
            stage = max((self.stages[x] for x in reads), default=0)
            self._compiled.update(group)
            self.segments[stage] += group
        else:
            stage = max(map(self._ready, node.all_input_nodes), default=0)
            if reads is not None:
                self._views.update(group)
            elif is_call and not is_view and _must_run(node):
                stage = max([stage, *(self.stages[x] for x in self.eager[-1:])])
                self.eager.append(node)
        self.stages.update(dict.fromkeys(group, stage))

    def _ready(self, node: fx.Node) -> int:
        """The first stage at which eager has the node."""
        return self.stages[node] + (node in self._compiled)

    def _reads(self, group: list[fx.Node], is_view: bool) -> list[fx.Node] | None:
        """What these nodes would read in a segment, or None if they cannot be in one."""
        try:
            for example in (x.meta.get("val") for x in group if not is_view):
                if torch.is_tensor(example):
                    require(example.device.type in ("cpu", "cuda"), "it is on another device")
                    is_fixed = all(isinstance(step, int) for step in example.stride())
                    require(is_fixed or is_dense(example), "its strides have gaps, and vary")
            return [feed.node for feed in self.trace(group).feeds]
        except HexirError:
            return None


def _computes_tensors(node: fx.Node) -> bool:
    return any(map(torch.is_tensor, torch.utils._pytree.tree_leaves(node.meta.get("val"))))


def _must_run(node: fx.Node) -> bool:
    """Whether it computes tensors or has an effect. Checks of types were done in tracing."""
    if node.target is torch.ops.aten._assert_tensor_metadata.default:
        return False
    return _computes_tensors(node) or node.meta.get("val") is None
