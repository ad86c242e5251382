"""Everything that keeps a model from being imported, gathered into one error."""

from collections.abc import Sequence
from dataclasses import dataclass

from hexir.dialect.graph import Program, Value
from hexir.errors import HexirError

# The importer stops looking after this many.
MOST_REFUSALS = 100


@dataclass(frozen=True)
class Refusal:
    subject: str
    cause: str
    # The model's inputs that, as constants, would remove the cause.
    needed_inputs: frozenset[str] = frozenset()


class UnsupportedModelError(HexirError):
    def __init__(self, refusals: Sequence[Refusal]) -> None:
        self.refusals = list(dict.fromkeys(refusals))
        lines = [f"{refusal.subject}: {refusal.cause}" for refusal in self.refusals]
        count = f"at least {len(lines)}" if len(refusals) >= MOST_REFUSALS else len(lines)
        heading = f"cannot import the model, for {count} reasons:"
        super().__init__("\n  ".join([heading, *lines]) if len(lines) > 1 else lines[0])


def inputs_behind(program: Program, value: Value) -> frozenset[str]:
    """The names of the program's inputs that `value` is computed from."""
    seen, pending = {value}, [value]
    while pending:
        producer = pending.pop().producer
        fresh = set(producer.operands) - seen if producer else set()
        seen |= fresh
        pending += fresh
    inputs = zip(program.input_names, program.main.inputs, strict=True)
    return frozenset(name for name, argument in inputs if argument in seen)
