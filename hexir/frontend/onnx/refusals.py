"""Everything that keeps a model from being imported, gathered into one error."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from hexir.dialect.graph import Program, Value
from hexir.errors import HexirError

# The importer stops looking after this many different reasons.
MOST_REFUSALS = 100

UNSUPPORTED_REMEDY = "compute it outside the model, and make its result an input"

_QUANTISED = re.compile(r"NBits|Bnb4|Q4|Quant|Integer|^Q[A-Z]")


@dataclass(frozen=True)
class Refusal:
    subject: str
    cause: str
    # For a node, its operator and opset.
    operator: str = ""
    # The model's inputs that, as constants, would remove the cause.
    needed_inputs: frozenset[str] = frozenset()


class UnsupportedModelError(HexirError):
    """Nodes of one operator that are refused for one cause share a line."""

    def __init__(self, refusals: Sequence[Refusal]) -> None:
        self.refusals = list(dict.fromkeys(refusals))
        groups: dict[tuple[str, str], list[Refusal]] = {}
        for refusal in self.refusals:
            key = refusal.operator or refusal.subject, refusal.cause
            groups.setdefault(key, []).append(refusal)
        lines = list(map(_line, groups.values()))
        count = f"at least {len(lines)}" if len(lines) >= MOST_REFUSALS else len(lines)
        heading = f"cannot import the model, for {count} reasons:"
        super().__init__("\n  ".join([heading, *lines]) if len(lines) > 1 else lines[0])


def _line(group: Sequence[Refusal]) -> str:
    first = group[0]
    count = f"{len(group)} nodes, such as " if len(group) > 1 else ""
    operator = f" ({first.operator})" if first.operator else ""
    return f"{count}{first.subject}{operator}: {first.cause}"


def nonstandard_remedy(op_type: str, domain: str) -> str:
    if not domain.startswith("com.microsoft"):
        return "export the model with standard operators only"
    if _QUANTISED.search(op_type):
        return "use the model from before it was quantised, or quantise it in the QDQ format"
    return "use the model from before ONNX Runtime optimised it"


def values_behind(value: Value) -> set[Value]:
    """`value` and all that it is computed from, without looking into bodies."""
    seen, pending = {value}, [value]
    while pending:
        producer = pending.pop().producer
        fresh = set(producer.operands) - seen if producer else set()
        seen |= fresh
        pending += fresh
    return seen


def inputs_behind(program: Program, value: Value) -> frozenset[str]:
    """The names of the program's inputs that `value` is computed from."""
    seen = values_behind(value)
    inputs = zip(program.input_names, program.main.inputs, strict=True)
    return frozenset(name for name, argument in inputs if argument in seen)
