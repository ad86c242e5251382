"""Runs the operators of PyTorch's own OpInfo database through `torch.compile`, beside eager.

    python -m conformance.torch_ops [NAME...] [--samples N] [--dynamic] [--dtype DTYPE]

It needs PyTorch and `expecttest`. It prints each operator that is not compiled whole, then a count.
"""

from __future__ import annotations

import argparse
import collections
import copy
import random
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple
from unittest import mock

import torch
from torch.testing._internal import common_methods_invocations
from torch.utils._pytree import tree_leaves

from hexir import HexirWarning
from hexir.torch_backend import backend

Verdict = Literal["compiled", "partly eager", "wrong", "raises", "not captured", "random"]

_TOLERANCES = {torch.float64: 1e-8, torch.float16: 2e-2, torch.bfloat16: 1e-1}
# These give whatever the memory held, run only on CUDA, or take tensors that cannot be copied.
_LEFT_OUT = ("empty", "new_empty", "resize", "jiterator", "sparse.")


class Outcome(NamedTuple):
    verdict: Verdict
    detail: str = ""


def operators(dtype: torch.dtype = torch.float32) -> dict[str, Any]:
    usable = (op for op in common_methods_invocations.op_db if dtype in op.supported_dtypes("cpu"))
    return {op.full_name: op for op in usable if not op.name.startswith(_LEFT_OUT)}


def check(
    op: Any, count: int, dtype: torch.dtype = torch.float32, *, dynamic: bool = False
) -> Outcome:
    """On `count` of its samples, which a seed chooses. They share one graph."""

    def run_all(calls: Sequence[Any]) -> list[Any]:
        return [op.op(first, *rest, **keywords) for first, rest, keywords in calls]

    def is_deterministic(call: Any) -> bool:
        state = torch.get_rng_state()
        run_all([copy.deepcopy(call)])
        return bool(torch.get_rng_state().equal(state))

    def unseeded(function: Any, *arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **keywords)

    # OpInfo seeds the generator around each operator that may draw from it, which ends a graph.
    unwrapped = mock.patch.object(common_methods_invocations, "wrapper_set_seed", unseeded)
    with unwrapped, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.manual_seed(0)
        calls = [(x.input, x.args, x.kwargs) for x in op.sample_inputs("cpu", dtype)]
        random.Random(0).shuffle(calls)
        chosen = list(filter(is_deterministic, calls[: 4 * count]))
        outcome = _compare(run_all, chosen[:count], dtype, dynamic)
    if len(chosen) < len(calls[: 4 * count]) and outcome.verdict not in ("wrong", "raises"):
        return Outcome("random")
    notices = [str(each.message) for each in caught if each.category is HexirWarning]
    is_partly = notices and outcome.verdict == "compiled"
    return Outcome("partly eager", notices[0].partition(": ")[2]) if is_partly else outcome


def _compare(function: Callable[[Any], Any], calls: Any, dtype: Any, dynamic: bool) -> Outcome:
    def compiled_by(compiler: Any) -> Any:
        torch.compiler.reset()
        return on_copies(torch.compile(function, backend=compiler, fullgraph=True, dynamic=dynamic))

    def on_copies(run: Callable[[Any], Any]) -> list[Any]:
        """The results, and then the arguments, which it may have changed."""
        copies = copy.deepcopy(calls)
        results = tree_leaves(run(copies))
        return [*results, *filter(torch.is_tensor, tree_leaves(copies))]

    expected = on_copies(function)
    try:
        got = compiled_by(backend)
    except Exception as error:
        try:
            compiled_by("eager")
        except Exception:
            return Outcome("not captured")
        return Outcome("raises", f"{type(error).__name__}: {error}")
    try:
        tolerance = _TOLERANCES.get(dtype, 1e-4)
        for ours, theirs in zip(got, expected, strict=True):
            torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True)
    except (AssertionError, ValueError) as error:
        return Outcome("wrong", str(error))
    return Outcome("compiled")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="by default all")
    parser.add_argument("--samples", type=int, default=5, help="for each operator")
    parser.add_argument("--dynamic", action="store_true", help="with every size symbolic")
    parser.add_argument("--dtype", default="float32")
    arguments = parser.parse_args()
    dtype = getattr(torch, arguments.dtype)
    counts = collections.Counter[str]()
    for name, op in operators(dtype).items():
        if name in arguments.names or not arguments.names:
            verdict, detail = check(op, arguments.samples, dtype, dynamic=arguments.dynamic)
            counts[verdict] += 1
            if verdict != "compiled":
                print(f"{name}: {verdict}: {' '.join(detail.split())[:300]}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    sys.exit(counts["wrong"] + counts["raises"] > 0)


if __name__ == "__main__":
    main()
