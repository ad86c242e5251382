"""Puts a user's GPU kernel into a program, as a call with the arguments of a generated one."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import func

from hexir.dialect import attributes, dims, ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Program, Value
from hexir.dialect.kernels import SuppliedCode, call_kernel, declare_kernel, rematerialised
from hexir.dialect.op import Op, require
from hexir.dialect.types import Array
from hexir.frontend.custom_kernels import ptx, spirv
from hexir.frontend.tracing.launch import CustomKernel


def call_custom_kernel(
    g: Builder, launch: CustomKernel, operands: Sequence[Value], twin: Program | None
) -> Value:
    result = launch.result
    # The twin may need constants and named sizes that the user's code does not take.
    tables = _stored_constants(twin) if twin else {}
    inputs = [*operands, *map(g.constant, tables.values())]
    used = [*launch.grid, *result.shape, *(size for x in operands for size in x.shape)]
    names = list(map(dims.from_atom, sorted(set().union(*map(dims.symbols, used)), key=str)))
    given = [dims.symbol(f"_given{i}") for i in range(len(launch.sizes))]

    code = _adapted(launch, len(operands), len(tables), len(names))
    name = f"custom_{code.symbol}_{len(g.program.module.body.operations)}"
    notes = {"device": ir.StringAttr.get(launch.device)}
    function = declare_kernel(g.program, name, inputs, (*given, *names), result, notes)
    code.attach(function)
    if twin:
        _copy_body(twin, [*twin.main.inputs, *tables], function)
    with g.inserting():
        return call_kernel(ops.Dispatch(name, (*launch.sizes, *names)), inputs, result, notes)


def _adapted(
    launch: CustomKernel, inputs: int, spare_inputs: int, spare_sizes: int
) -> SuppliedCode:
    if launch.device.startswith("vulkan"):
        with spirv.refusing_damage():
            shader = spirv.Shader(launch.source, launch.entry)
            code = shader.adapted(inputs, spare_inputs, len(launch.sizes)).hex()
            return SuppliedCode(code, shader.name, launch.grid, shader.block, shader.shared_bytes)
    assert isinstance(launch.source, str)
    entry = ptx.find_entry(launch.source, launch.entry)
    code = entry.adapted(inputs, spare_inputs, len(launch.sizes), spare_sizes)
    return SuppliedCode(code, entry.name, launch.grid, launch.block, launch.shared_bytes)


def _stored_constants(twin: Program) -> dict[Value, Array]:
    results = (node.result for node in twin.main.nodes if node.results)
    found = {x: twin.constant(x) for x in results if not rematerialised(x)}
    return {value: array for value, array in found.items() if array is not None}


def _copy_body(twin: Program, inputs: Sequence[Value], function: func.FuncOp) -> None:
    block = function.add_entry_block()
    copies = dict(zip(inputs, block.arguments, strict=False))
    with ir.InsertionPoint(block):
        (output,) = twin.main.outputs
        for node in twin.main.nodes:
            is_ordered = isinstance(node.op, ops.Scan | ops.ArgSort | ops.Scatter | ops.Dispatch)
            require(not is_ordered, f"a kernel's CPU equivalent cannot use {node.op.name}")
            if node.results and node.result not in copies:
                operands = [copies[operand] for operand in node.operands]
                copies[node.result] = _create(node.op, operands, node.result)
        # A kernel must compute its result, even one that is just an operand.
        func.ReturnOp([_create(ops.Broadcast(output.shape), [copies[output]], output)])


def _create(op: Op, operands: list[ir.Value], like: Value) -> ir.Value:
    return ir.Operation.create(op.name, [like.mlir.type], operands, attributes.encode(op)).result
