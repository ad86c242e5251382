"""The MLIR context, with the hexir dialect defined in IRDL from the ops' own signatures."""

import gc
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType

from mlir import ir
from mlir.dialects import irdl

from hexir.dialect import attributes, ops
from hexir.dialect.op import Op

_lock = threading.RLock()
# Passes make millions of short-lived views and hardly a cycle. At Python's own threshold, looking
# for cycles takes a tenth of a long compile.
_OBJECTS_PER_COLLECTION = 50_000


@contextmanager
def ir_context() -> Iterator[ir.Context]:
    """Everything that touches IR runs inside this, one thread at a time."""
    with _lock, _context() as context, ir.Location.unknown(), _collecting_seldom():
        yield context


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    young, *older = gc.get_threshold()
    gc.set_threshold(young and max(young, _OBJECTS_PER_COLLECTION), *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)


@cache
def _context() -> ir.Context:
    # Each time the bindings wrap one of our ops they look for this module, until they find it.
    sys.modules["mlir.dialects.hexir"] = ModuleType("mlir.dialects.hexir")
    context = ir.Context()
    context.enable_multithreading(False)
    with context, ir.Location.unknown():
        irdl.load_dialects(dialect_definition())
    return context


def dialect_definition() -> ir.Module:
    module = ir.Module.create()
    with ir.InsertionPoint(module.body), ir.InsertionPoint(irdl.dialect("hexir").body):
        for name, definition in ops.OPS.items():
            with ir.InsertionPoint(irdl.operation_(name.removeprefix("hexir.")).body):
                _declare(definition)
    return module


def operand_names(definition: type[Op]) -> list[str]:
    return _parameters(getattr(definition, "element", definition.infer))[1:]


@cache
def _parameters(method: Callable[..., object]) -> list[str]:
    return list(inspect.signature(method).parameters)


def _declare(definition: type[Op]) -> None:
    """IRDL checks counts and kinds; shapes are left to `infer`."""

    def tensors(count: int) -> list[ir.Value]:
        # A constraint binds to one type, so operands cannot share theirs.
        return [irdl.base(base_name="!builtin.tensor") for _ in range(count)]

    single = irdl.Variadicity.single
    if names := operand_names(definition):
        irdl.operands_(tensors(len(names)), names, [single] * len(names))
    if not definition.has_effect:
        irdl.results_(tensors(1), ["result"], [single])
    if names := attributes.required(definition):
        irdl.attributes_([irdl.any() for _ in names], names)
