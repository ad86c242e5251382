"""Rewrites a kernel's 64-bit integers as pairs of words, since not every device has them.

Positions and sizes are i64 in a program, so even a model that is all f32 computes with some.
GPUs that have the type mostly work on pairs too.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from mlir import ir
from mlir.dialects import arith

from hexir.dialect.traversal import operations
from hexir.dialect.types import F32, F64, I32, I64, U32, DType
from hexir.kernel_lang import scalar
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.vectors import pack
from hexir.targets.vulkan.word_pair import WordPair

# These only move their operands, or work on each bit alone.
_WORDWISE = {"arith.andi", "arith.ori", "arith.xori", "arith.select", "ub.poison"}
_WORDWISE |= {f"vector.{x}" for x in ("broadcast", "extract", "from_elements", "insert", "shuffle")}
_CONTROL = {"scf.for", "scf.if", "scf.while", "scf.condition", "scf.yield"}


def split_long_integers(kernel: ir.Operation) -> bool:
    """Whether it did. It leaves a kernel that has f64, which takes a device that has it all."""
    found = operations(kernel)
    users = [x for x in found if any(map(_is_long, (*x.operands, *x.results)))]
    if not users or any(_holds(result, F64) for x in found for result in x.results):
        return False
    if not {operation.name for operation in users} <= {*_RULES, *_WORDWISE, *_CONTROL}:
        return False
    splitter = _Splitter()
    for operation in users:
        with ir.InsertionPoint(operation):
            splitter.rewrite(operation)
    for operation in reversed(users):
        operation.erase()
    for argument in reversed(splitter.old_arguments):
        argument.owner.erase_argument(argument.arg_number)
    return True


class _Splitter:
    def __init__(self) -> None:
        self.old_arguments: list[ir.BlockArgument] = []
        self._pairs: dict[ir.Value, WordPair] = {}

    def rewrite(self, operation: ir.Operation) -> None:
        if operation.name in _CONTROL:
            self._rewrite_control(operation)
            return
        if operation.name in _WORDWISE:
            new = WordPair(*(self._on_one_word(operation, word) for word in ("low", "high")))
        else:
            operands = (self._pairs.get(x, x) for x in operation.operands)
            new = _RULES[operation.name](operation, *operands)
        if isinstance(new, WordPair):
            self._pairs[operation.result] = new
        else:
            operation.result.replace_all_uses_with(new.value)

    def _on_one_word(self, operation: ir.Operation, word: str) -> Scalar:
        operands = [
            getattr(self._pairs[x], word).value if _is_long(x) else x for x in operation.operands
        ]
        return Scalar(_copy(operation, [_word_type(operation.result)], operands).result, U32)

    def _rewrite_control(self, old: ir.Operation) -> None:
        """In each list of operands, results or arguments, the words follow the other values."""
        operands, long_operands = _partition(old.operands)
        pairs = (self._pairs[x] for x in long_operands)
        operands += [word.value for pair in pairs for word in (pair.low, pair.high)]
        results, long_results = _partition(old.results)
        types = [x.type for x in results] + [_word_type(x) for x in long_results for _ in range(2)]
        new = _copy(old, types, operands)
        for result, replacement in zip(results, new.results, strict=False):
            result.replace_all_uses_with(replacement)
        self._define(long_results, list(new.results)[len(results) :])
        for source, region in zip(old.regions, new.regions, strict=True):
            for block in list(source.blocks):
                block.append_to(region)
                arguments = _partition(block.arguments)[1]
                kinds = [_word_type(x) for x in arguments for _ in range(2)]
                self._define(arguments, [block.add_argument(x, old.location) for x in kinds])
                self.old_arguments += arguments

    def _define(self, values: list[ir.Value], words: list[ir.Value]) -> None:
        for value, low, high in zip(values, words[::2], words[1::2], strict=True):
            self._pairs[value] = WordPair(Scalar(low, U32), Scalar(high, U32))


def _copy(operation: ir.Operation, types: list[ir.Type], operands: list[ir.Value]) -> ir.Operation:
    attributes = {name: operation.attributes[name] for name in operation.attributes}
    regions = len(operation.regions)
    return ir.Operation.create(
        operation.name, types, operands, attributes, regions=regions
    ).operation


def _partition(values: Sequence[ir.Value]) -> tuple[list[ir.Value], list[ir.Value]]:
    return [x for x in values if not _is_long(x)], [x for x in values if _is_long(x)]


def _holds(value: ir.Value, dtype: DType) -> bool:
    kind = value.type.element_type if isinstance(value.type, ir.VectorType) else value.type
    return bool(kind == scalar.register_type(dtype))


def _is_long(value: ir.Value) -> bool:
    return _holds(value, I64)


def _word_type(value: ir.Value) -> ir.Type:
    return scalar.register_type(U32, Scalar(value, U32).lanes)


def _constant(operation: ir.Operation) -> WordPair:
    value = operation.attributes["value"]
    numbers = [value.value] if isinstance(value, ir.IntegerAttr) else list(value)
    return WordPair(
        *(pack([scalar.constant(x >> shift, U32) for x in numbers]) for shift in (0, 32))
    )


def _resized(operation: ir.Operation, x: WordPair | ir.Value) -> WordPair | Scalar:
    """Casts between an i64 and an index, which has 32 bits, or a shorter integer."""

    def cast(value: ir.Value, kind: ir.Type) -> ir.Value:
        return value if value.type == kind else _copy(operation, [kind], [value]).result

    if isinstance(x, WordPair):
        return Scalar(cast(x.low.value, operation.result.type), U32)
    sign = U32 if operation.name.endswith("ui") else I32
    return WordPair.extending(Scalar(cast(x, _word_type(x)), sign))


def _compared(operation: ir.Operation, a: WordPair, b: WordPair) -> Scalar:
    return a.compare(arith.CmpIPredicate(operation.attributes["predicate"].value).name, b)


def _signed_float(x: WordPair) -> Scalar:
    magnitude = abs(x).to_float()
    return x.is_negative().select(-magnitude, magnitude)


def _signed_integer(x: Scalar) -> WordPair:
    return WordPair.truncating(abs(x)).negated_if(x < 0)


_ARITHMETIC: dict[str, Callable[..., WordPair | Scalar]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "divui": lambda a, b: divmod(a, b)[0],
    "remui": lambda a, b: divmod(a, b)[1],
    "divsi": lambda a, b: divmod(abs(a), abs(b))[0].negated_if(a.is_negative() ^ b.is_negative()),
    "remsi": lambda a, b: divmod(abs(a), abs(b))[1].negated_if(a.is_negative()),
    "shli": lambda a, b: a.shifted_left(b.low),
    "shrui": lambda a, b: a.shifted_right(b.low),
    "shrsi": lambda a, b: a.shifted_right(b.low, signed=True),
    "uitofp": WordPair.to_float,
    "sitofp": _signed_float,
    "fptoui": lambda x: WordPair.truncating(Scalar(x, F32)),
    "fptosi": lambda x: _signed_integer(Scalar(x, F32)),
}
_RULES: dict[str, Callable[..., Any]] = {
    **{f"arith.{name}": lambda _, *x, rule=rule: rule(*x) for name, rule in _ARITHMETIC.items()},
    **{f"arith.{x}": _resized for x in ("extsi", "extui", "trunci", "index_cast", "index_castui")},
    "arith.constant": _constant,
    "arith.cmpi": _compared,
}
