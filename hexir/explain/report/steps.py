"""What the report shows: a fused program as a list of steps, and the text of each kernel."""

from __future__ import annotations

import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hexir import pipeline
from hexir.dialect import ops
from hexir.dialect.graph import HOST, Block, Node, Program, Value
from hexir.dialect.intervals import SizeRanges
from hexir.dialect.kernels import kernel_functions
from hexir.errors import HexirError
from hexir.explain.placement import describe_transfer
from hexir.options import Options, format_size
from hexir.passes.placement.costs import format_time
from hexir.targets import cuda

_PTX_ENTRY = re.compile(r"^\.visible \.entry (\w+)\(.*?^\}", re.MULTILINE | re.DOTALL)


@dataclass
class ReportStep:
    """An input, a kernel call, a transfer, something that the host does, or a result."""

    title: str
    device: str
    detail: str = ""
    names: list[str] = field(default_factory=list)
    sources: list[int] = field(default_factory=list)
    """The steps whose values it reads."""
    kernel: str | None = None
    is_transfer: bool = False
    aliases: list[str] = field(default_factory=list)
    """The source nodes that only reshape its value."""
    microseconds: float | None = None

    @property
    def summary(self) -> str:
        took = "" if self.microseconds is None else f", {format_time(self.microseconds)}"
        return f"{self.detail}{took}"


def list_steps(fused: Program) -> list[ReportStep]:
    bounds = SizeRanges(fused.bounds)
    steps: list[ReportStep] = []
    made_by: dict[Value, int] = {}

    def add(step: ReportStep, reads: Sequence[Value], gives: Sequence[Value]) -> None:
        step.sources = list(dict.fromkeys(made_by[value] for value in reads if value in made_by))
        made_by.update(dict.fromkeys(gives, len(steps)))
        steps.append(step)

    def read(block: Block) -> None:
        for node in block.nodes:
            op, operands = node.op, node.operands
            if isinstance(op, ops.Reshape) and operands[0] in made_by:
                made_by[node.result] = made_by[operands[0]]
                steps[made_by[node.result]].aliases += node.names
            elif isinstance(op, ops.Control):
                carried = [value for body in node.bodies for value in body.inputs]
                add(ReportStep(op.name, HOST, names=node.names), operands, carried)
                for body in node.bodies:
                    read(body)
                outputs = [value for body in node.bodies for value in body.outputs]
                add(ReportStep(f"end of {op.name}", HOST), outputs, node.results)
            elif isinstance(
                op, ops.Dispatch | ops.Transfer | ops.Print | ops.Bind | ops.State | ops.Keep
            ):
                add(_step(node, bounds), operands, node.results)

    for name, value in zip(fused.input_names, fused.main.inputs, strict=True):
        add(ReportStep("input", HOST, str(value.type), [name]), [], [value])
    read(fused.main)
    for name, value in zip(fused.output_names, fused.main.outputs, strict=True):
        add(ReportStep("result", HOST, str(value.type), [name]), [value], [])
    return steps


def timed_steps(fused: Program, path: Path) -> tuple[Program, list[ReportStep]]:
    """The variant that a file from `hexir-run --trace` is of, and its steps with their times."""
    durations = _read_trace(path)
    for variant in reversed(fused.variants):
        steps = list_steps(variant)
        calls: dict[str, list[ReportStep]] = defaultdict(list)
        for step in (step for step in steps if step.kernel):
            calls[", ".join(step.names)].append(step)
        if durations.keys() <= calls.keys():
            for nodes, times in durations.items():
                # Calls for the same nodes take turns; in a loop, each has several times.
                for turn, step in enumerate(calls[nodes]):
                    step.microseconds = sum(times[turn :: len(calls[nodes])])
            return variant, steps
    raise HexirError(f"{path} is a trace of another module; give the flags that compiled it")


def _read_trace(path: Path) -> dict[str, list[float]]:
    """The times of the kernels, by the nodes that they compute."""
    durations: dict[str, list[float]] = defaultdict(list)
    try:
        for event in json.loads(path.read_text("utf-8-sig", "replace"))["traceEvents"]:
            if event.get("cat") == "kernel":
                if not 0 <= (duration := float(event["dur"])) < math.inf:
                    raise ValueError(duration)
                durations[event["args"]["nodes"]].append(duration)
    except OSError as error:
        raise HexirError(f"cannot read {path}: {error.strerror}") from None
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise HexirError(f"{path} is not a trace from hexir-run --trace") from None
    return durations


def kernel_texts(fused: Program, options: Options) -> dict[str, dict[str, str]]:
    """Each kernel's code, by the name of its form. Lowers the program."""
    pipeline.lower(fused, options)
    texts = {
        function.name.value: {"IR": function.operation.get_asm(use_local_scope=True)}
        for function in kernel_functions(fused)
    }
    for entry in _PTX_ENTRY.finditer(cuda.ptx(fused, options)):
        texts.setdefault(entry[1], {})["PTX"] = entry[0]
    return texts


def _step(node: Node, bounds: SizeRanges) -> ReportStep:
    op, device = node.op, node.device or HOST
    if isinstance(op, ops.Dispatch):
        return ReportStep(op.kernel, device, str(node.result.type), node.names, kernel=op.kernel)
    if isinstance(op, ops.Transfer):
        copy = describe_transfer(node, bounds)
        size = format_size(copy.size) if isinstance(copy.size, int) else f"{copy.size} B"
        return ReportStep(
            f"{copy.source} → {copy.target}", device, size, [copy.value], is_transfer=True
        )
    if isinstance(op, ops.State | ops.Keep):
        return ReportStep(op.name, device, op.key, node.names)
    return ReportStep(op.name, HOST, names=node.names)
