"""The back end of `torch.compile(model, backend="hexir")`. Only compiling imports MLIR.

PyTorch makes the graph functional, and afterwards writes to the arguments that it changed.
`partition` cuts the graph into segments for Hexir, with what is left to eager between them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from functorch.compile import make_boxed_func
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import RestartAnalysis
from torch.autograd import forward_ad

from hexir.errors import warn
from hexir.frontend.pytorch.decompositions import decompositions
from hexir.frontend.pytorch.registry import RULES
from hexir.torch_backend.partition import partition
from hexir.torch_backend.settings import Settings


def backend(
    graph: fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` are those of `hexir.compile`. A `mode` is Inductor's, and changes nothing."""
    settings = Settings(options or {})

    def in_eager(reason: str) -> Callable[..., Any]:
        warn(reason)
        forward: Callable[..., Any] = graph.forward
        return forward

    def compile_aten(aten_graph: fx.GraphModule, _: Sequence[Any]) -> Any:
        return make_boxed_func(partition(aten_graph, _weights(aten_graph), settings).forward)

    if _needs_gradients(graph):
        return in_eager("this call needs gradients, so it runs in eager; use torch.no_grad()")
    compiler = aot_autograd(fw_compiler=compile_aten, decompositions=decompositions(RULES))
    try:
        compiled: Callable[..., Any] = compiler(graph, example_inputs)
    except RestartAnalysis:
        raise
    except (AssertionError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        return in_eager(f"PyTorch cannot decompose this graph, so it runs in eager: {cause}")

    def run(*arguments: Any) -> Any:
        # Dynamo does not guard on forward-mode differentiation.
        if forward_ad._current_level >= 0:
            return in_eager("this call may carry tangents, so it runs in eager")(*arguments)
        return compiled(*arguments)

    return run


def _needs_gradients(graph: fx.GraphModule) -> bool:
    """Whether a result, or an argument that may have been written to, has a place in autograd."""
    inputs = graph.graph.find_nodes(op="placeholder") if torch.is_grad_enabled() else []
    results = [x for x in graph.graph.output_node().all_input_nodes if x.op != "placeholder"]
    examples = (node.meta.get("example_value") for node in (*inputs, *results))
    return any(getattr(x, "grad_fn", None) for x in examples)


def _weights(graph: fx.GraphModule) -> set[fx.Node]:
    """The constants, and the parameters and buffers that the graph does not change."""
    facts = torch._guards.TracingContext.get().fw_metadata
    inputs = graph.graph.find_nodes(op="placeholder")
    # Tokens for the operators with effects come first. Only one of these two lists counts them.
    changed = {len(facts.tokens) + place for place in facts.mutated_inp_runtime_indices}
    places = set(facts.static_input_indices) - changed
    return {*graph.graph.find_nodes(op="get_attr"), *(inputs[place] for place in places)}
