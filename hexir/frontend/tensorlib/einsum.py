"""Einstein summation, as transposes and matrix products."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from hexir.dialect import dims
from hexir.dialect.op import require
from hexir.frontend.tensorlib.tensor import Tensor, iota

_TERM = r"[A-Za-z]*(\.\.\.[A-Za-z]*)?"
_EQUATION = re.compile(rf"{_TERM}(,{_TERM})*(->{_TERM})?")


@dataclass(frozen=True)
class _Labelled:
    """A tensor with a character for each axis."""

    tensor: Tensor
    labels: str

    def size(self, label: str) -> dims.Dim:
        return self.tensor.shape[self.labels.index(label)]

    def ordered(self, labels: str) -> Tensor:
        return self.tensor.transpose(*map(self.labels.index, labels))

    def keeping(self, wanted: str) -> _Labelled:
        """Summed over the other labels."""
        dropped = [axis for axis, label in enumerate(self.labels) if label not in wanted]
        return _Labelled(self.tensor.sum(*dropped), _among(self.labels, wanted))


def einsum(equation: str, *operands: Tensor) -> Tensor:
    """NumPy's `einsum`. The operands are contracted from left to right."""
    terms, output = _parse(equation, operands)
    result, *rest = map(_diagonals, operands, terms)
    for position, other in enumerate(rest):
        result = _contract(result, other, output + "".join(terms[position + 2 :]))
    return result.keeping(output).ordered(output)


def _parse(equation: str, operands: Sequence[Tensor]) -> tuple[list[str], str]:
    """The labels of the operands and of the result. An ellipsis becomes labels of its own."""
    text = equation.replace(" ", "")
    require(_EQUATION.fullmatch(text), f"'{equation}' is not an einsum equation")
    left, arrow, output = text.partition("->")
    terms = left.split(",")
    require(len(terms) == len(operands), f"'{equation}' needs {len(terms)} operand(s)")
    spans = [x.rank - len(term.replace("...", "")) for term, x in zip(terms, operands, strict=True)]
    hidden = "".join(chr(0x100 + axis) for axis in range(max(spans)))
    terms = [t.replace("...", hidden[len(hidden) - n :]) for t, n in zip(terms, spans, strict=True)]
    for term, x in zip(terms, operands, strict=True):
        require(len(term) == x.rank, f"'{equation}' does not fit {x}")
    if not arrow:
        output = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    output = output.replace("...", hidden)
    fits = len(set(output)) == len(output) and set(output) <= set("".join(terms))
    require(fits, f"the result of '{equation}' has a label that is repeated or unknown")
    return terms, output


def _diagonals(x: Tensor, labels: str) -> _Labelled:
    """Takes the diagonal wherever a label repeats."""
    for label in labels:
        first, last = labels.index(label), labels.rindex(label)
        if first != last:
            size = x.shape[first]
            square = x.resized(last, size).moveaxis(last, -1).moveaxis(first, -1)
            rest = labels[:first] + labels[first + 1 : last] + labels[last + 1 :]
            diagonal = square.flatten(x.rank - 2).take(iota(x.g, size) * (size + 1), -1)
            return _diagonals(diagonal, rest + label)
    return _Labelled(x, labels)


def _contract(a: _Labelled, b: _Labelled, wanted: str) -> _Labelled:
    # A label that one side only broadcasts is no label of that side.
    a = a.keeping(_without(wanted + b.labels, _broadcast_labels(a, b)))
    b = b.keeping(_without(wanted + a.labels, _broadcast_labels(b, a)))
    a = a.keeping(wanted + b.labels)
    shared = _among(a.labels, b.labels)
    batch, inner = _among(shared, wanted), _without(shared, wanted)
    rows, columns = _without(a.labels, shared), _without(b.labels, shared)
    right = b.ordered(batch + inner + columns)
    for axis, label in enumerate(inner, len(batch)):
        right = right.resized(axis, a.size(label))
    product = _matrices(a.ordered(batch + rows + inner), batch, rows) @ _matrices(
        right, batch, inner
    )
    shape = (*product.shape[:-2], *map(a.size, rows), *map(b.size, columns))
    return _Labelled(product.reshape(shape).cast(a.tensor.dtype), batch + rows + columns)


def _matrices(x: Tensor, batch: str, rows: str) -> Tensor:
    return x.flatten(len(batch) + len(rows)).flatten(len(batch), len(batch) + len(rows))


def _broadcast_labels(x: _Labelled, other: _Labelled) -> str:
    return "".join(c for c in _among(x.labels, other.labels) if x.size(c) == 1 != other.size(c))


def _among(labels: str, others: str) -> str:
    return "".join(label for label in labels if label in others)


def _without(labels: str, others: str) -> str:
    return "".join(label for label in labels if label not in others)
