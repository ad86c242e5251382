"""Turns the code that loads 16 bytes into a cp.async, which needs no registers and no waiting.

That code may branch, as at the edge of a padded image, if each arm gives a load or zeros.
"""

from __future__ import annotations

from collections.abc import Iterator

from mlir import ir
from mlir.dialects import llvm, nvvm, scf

from hexir.dialect.types import I32
from hexir.kernel_lang import scalar
from hexir.targets.cuda.memory import ACCESS_BYTES

_GLOBAL_SPACE = 1


def is_copy(value: ir.Value) -> bool:
    arms = list(_arms(value))
    return any(map(_is_load, arms)) and all(_is_load(arm) or _is_zero(arm) for arm in arms)


def copy(destination: ir.Value, value: ir.Value) -> None:
    """Copies a vector that nothing else uses to shared memory."""
    buffer = next(filter(_is_load, _arms(value))).owner.operands[0]
    while not isinstance(buffer, ir.BlockArgument):
        buffer = buffer.owner.operands[0]
    source, size = _source(value, buffer)
    source = llvm.addrspacecast(llvm.PointerType.get(_GLOBAL_SPACE), source)
    around_l1 = nvvm.LoadCacheModifierKind.CG
    nvvm.cp_async_shared_global(destination, source, ACCESS_BYTES, around_l1, cp_size=size)


def _source(value: ir.Value, buffer: ir.Value) -> list[ir.Value]:
    """Rebuilds the branches to give an address and the bytes to read; cp.async zeroes the rest."""
    if not _is_branch(value):
        address, size = (value.owner.operands[0], ACCESS_BYTES) if _is_load(value) else (buffer, 0)
        return [address, scalar.constant(size, I32).value]
    old, kinds = value.owner, [buffer.type, scalar.register_type(I32)]
    new = scf.IfOp(old.operands[0], kinds, has_else=True, ip=ir.InsertionPoint(old))
    for region, block in zip(old.regions, (new.then_block, new.else_block), strict=True):
        *body, end = region.blocks[0].operations
        given = end.operands[0]
        end.erase()
        for view in body:
            block.append(view)
        with ir.InsertionPoint(block):
            scf.YieldOp(_source(given, buffer))
    old.erase()
    return list(new.results)


def _arms(value: ir.Value) -> Iterator[ir.Value]:
    if not _is_branch(value):
        yield value
        return
    for region in value.owner.regions:
        *_, end = region.blocks[0].operations
        yield from _arms(end.operands[0])


def _is_branch(value: ir.Value) -> bool:
    return (
        value.owner.name == "scf.if"
        and len(value.owner.results) == 1
        and len(list(value.uses)) <= 1
    )


def _is_load(value: ir.Value) -> bool:
    return bool(value.owner.name == "llvm.load")


def _is_zero(value: ir.Value) -> bool:
    """-0.0 passes too, which changes no sum that starts at 0."""
    owner = value.owner
    if owner.name == "vector.broadcast":
        return _is_zero(owner.operands[0])
    return bool(owner.name == "arith.constant" and owner.attributes["value"].value == 0)
