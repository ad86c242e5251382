"""Puts a user's GPU kernel into a program, as a call with the arguments of a generated one."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import builtin, func

from hexir.dialect import attributes, dims, ops, types
from hexir.dialect.builder import Builder
from hexir.dialect.custom import SuppliedCode
from hexir.dialect.dims import Shape
from hexir.dialect.graph import Program, Value
from hexir.dialect.op import Op, require
from hexir.dialect.types import Array, TensorType
from hexir.frontend.custom_kernels import ptx, spirv
from hexir.frontend.tracing.launch import Launch
from hexir.passes.fuse import SIZE
from hexir.passes.grouping import recipe


def call_custom_kernel(
    g: Builder, launch: Launch, operands: Sequence[Value], result: TensorType, twin: Program | None
) -> Value:
    # The twin may need constants and named sizes that the user's code does not take.
    tables = _stored_constants(twin) if twin else {}
    inputs = [*operands, *map(g.constant, tables.values())]
    used = [*launch.grid, *result.shape, *(size for x in operands for size in x.shape)]
    names = list(map(dims.from_atom, sorted(set().union(*map(dims.symbols, used)), key=str)))
    given = [dims.symbol(f"_given{i}") for i in range(len(launch.sizes))]

    code = _adapted(launch, len(operands), len(tables), len(names))
    function = _declare(g.program, code.symbol, inputs, (*given, *names), result)
    function.attributes["device"] = ir.StringAttr.get(launch.device)
    code.attach(function)
    if twin:
        _copy_body(twin, [*twin.main.inputs, *tables], function)
    return _call(g, function, inputs, (*launch.sizes, *names))


def _adapted(launch: Launch, inputs: int, spare_inputs: int, spare_sizes: int) -> SuppliedCode:
    if launch.device.startswith("vulkan"):
        shader = spirv.Shader(launch.source, launch.name)
        code = shader.adapted(inputs, spare_inputs, len(launch.sizes)).hex()
        return SuppliedCode(code, shader.name, launch.grid, shader.block, shader.shared_bytes)
    assert isinstance(launch.source, str)
    entry = ptx.find_entry(launch.source, launch.name)
    code = entry.adapted(inputs, spare_inputs, len(launch.sizes), spare_sizes)
    return SuppliedCode(code, entry.name, launch.grid, launch.block, launch.shared_bytes)


def _stored_constants(twin: Program) -> dict[Value, Array]:
    results = (node.result for node in twin.main.nodes if node.results)
    found = {x: twin.constant(x) for x in results if not recipe(x)}
    return {value: array for value, array in found.items() if array is not None}


def _declare(
    program: Program, name: str, inputs: Sequence[Value], sizes: Shape, result: TensorType
) -> func.FuncOp:
    parameters = [x.mlir.type for x in inputs] + [ir.IndexType.get()] * len(sizes)
    name = f"custom_{name}_{len(program.module.body.operations)}"
    with ir.InsertionPoint(program.function):
        function = func.FuncOp(
            name, (parameters, [types.type_to_mlir(result)]), visibility="private"
        )
    if sizes:
        named = [ir.DictAttr.get({SIZE: types.dim_to_mlir(size)}) for size in sizes]
        function.arg_attrs = [ir.DictAttr.get({})] * len(inputs) + named
    return function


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


def _call(g: Builder, function: func.FuncOp, inputs: Sequence[Value], sizes: Shape) -> Value:
    fields = attributes.encode(ops.Dispatch(function.name.value, sizes))
    fields["callee"] = ir.FlatSymbolRefAttr.get(fields.pop("kernel").value)
    fields["device"] = function.attributes["device"]
    with g._place():
        arguments = [x.mlir for x in inputs]
        for size in sizes:
            glue = builtin.UnrealizedConversionCastOp([ir.IndexType.get()], [])
            glue.attributes[SIZE] = types.dim_to_mlir(size)
            arguments.append(glue.result)
        call = ir.Operation.create(ops.Dispatch.name, function.type.results, arguments, fields)
    return Value(call.result)
