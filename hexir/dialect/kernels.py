"""Declaring, calling and finding a kernel: a function of tensors and then named sizes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import builtin, func

from hexir.dialect import attributes, mlir_types, ops
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.graph import Node, Program, Value
from hexir.dialect.op import Op
from hexir.dialect.types import FLOATS, TensorType

_SUPPLIED = "hexir.supplied"


SIZE = "hexir.size"
# Names an earlier kernel that differs only in what its sizes are called, so that their code can be one.
TWIN_OF = "hexir.twin_of"
# On a kernel whose last input is memory that its blocks may use as they like.
WORKSPACE = "hexir.workspace"
Notes = Mapping[str, ir.Attribute]


def declare_kernel(
    program: Program,
    name: str,
    inputs: Sequence[Value],
    sizes: Shape,
    result: TensorType,
    notes: Notes,
) -> func.FuncOp:
    """A function with no body yet. `notes` say where it runs."""
    parameters = [value.mlir.type for value in inputs] + [ir.IndexType.get()] * len(sizes)
    with ir.InsertionPoint(program.function):
        signature = (parameters, [mlir_types.type_to_mlir(result)])
        function = func.FuncOp(name, signature, visibility="private")
    for key, attribute in notes.items():
        function.attributes[key] = attribute
    if sizes:
        named = [ir.DictAttr.get({SIZE: mlir_types.dim_to_mlir(size)}) for size in sizes]
        function.arg_attrs = [ir.DictAttr.get({})] * len(inputs) + named
    return function


def call_kernel(
    dispatch: ops.Dispatch, inputs: Sequence[Value], result: TensorType, notes: Notes
) -> Value:
    """Builds the call at the current insertion point and location."""
    annotations = {key: note for key, note in notes.items() if key in attributes.ANNOTATIONS}
    fields = {**attributes.encode(dispatch), **annotations}
    fields["callee"] = ir.FlatSymbolRefAttr.get(fields.pop("kernel").value)
    arguments = [value.mlir for value in inputs]
    for size in dispatch.sizes:
        glue = builtin.UnrealizedConversionCastOp([ir.IndexType.get()], [])
        glue.attributes[SIZE] = mlir_types.dim_to_mlir(size)
        arguments.append(glue.result)
    results = [mlir_types.type_to_mlir(result)]
    return Value(ir.Operation.create(dispatch.name, results, arguments, fields).result)


def kernel_functions(program: Program) -> list[func.FuncOp]:
    """The kernels that the compiler is to generate; a custom kernel is only declared."""
    functions = (view for view in program.module.body.operations if isinstance(view, func.FuncOp))
    return [f for f in functions if "device" in f.attributes and not f.is_external]


def drop_body(function: func.FuncOp) -> None:
    """Leaves only the kernel's declaration."""
    notes = dict(function.attributes.items())
    ir.Operation.create("func.func", attributes=notes, regions=1, ip=ir.InsertionPoint(function))
    function.erase()


def size_arguments(function: func.FuncOp) -> dict[Dim, ir.Value]:
    """A kernel's arguments after its tensors, by the named size that each holds."""
    notes = function.attributes["arg_attrs"] if "arg_attrs" in function.attributes else []  # noqa: SIM401
    values = [None] * len(notes) if function.is_external else function.arguments
    pairs = zip(notes, values, strict=False)
    return {mlir_types.dim_from_mlir(note[SIZE]): value for note, value in pairs if SIZE in note}


def kernel_text(function: func.FuncOp) -> str:
    """Equal for kernels that differ only in their names, and in the size of their workspaces."""
    copy = function.operation.clone(False)
    copy.attributes["sym_name"] = copy.attributes[TWIN_OF] = ir.StringAttr.get("kernel")
    text: str = copy.get_asm(print_generic_op_form=True, assume_verified=True)
    copy.erase()
    if WORKSPACE in function.attributes:
        workspace = function.type.inputs[-1 - len(size_arguments(function))]
        return text.replace(str(workspace), WORKSPACE)
    return text


def rematerialised(value: Value, depth: int = 6) -> list[Node]:
    """The nodes from which every kernel that reads `value` computes it, wherever they stand."""
    if (node := value.producer) is None:
        return []
    match node.op:
        case ops.Sizes() | ops.Iota():
            return [node]
        case ops.Constant(elements) if elements.is_splat:
            return [node]
        case ops.Reshape() if source := rematerialised(node.operands[0], depth):
            return [*source, node]
        case ops.Decode():
            return [*(step for x in node.operands for step in rematerialised(x)), node]
        case ops.Elementwise(cost=1) if depth and value.dtype not in FLOATS:
            # Arithmetic on positions, such as a causal mask, which would take quadratic memory.
            sources = [rematerialised(operand, depth - 1) for operand in node.operands]
            if all(sources):
                return [*dict.fromkeys(step for steps in sources for step in steps), node]
    return []


def in_memory(value: Value) -> list[Value]:
    """The tensors that a kernel loads in order to read `value`."""
    steps = rematerialised(value)
    return (
        [x for step in steps for x in step.operands if not rematerialised(x)] if steps else [value]
    )


@dataclass(frozen=True)
class SuppliedCode(Op):
    """GPU code that a user wrote.

    Its kernel is called by a `Dispatch` from the start. The kernel's body is the same computation
    for the CPU; with no body, it runs only on its device.
    """

    code: str
    """PTX, or SPIR-V in hexadecimal. It takes the same arguments as a generated kernel."""
    symbol: str
    grid: Shape
    block: tuple[int, ...]
    shared_bytes: int = 0

    def attach(self, function: func.FuncOp) -> None:
        function.attributes[_SUPPLIED] = ir.DictAttr.get(attributes.encode(self))


def supplied_code(function: func.FuncOp) -> SuppliedCode | None:
    if _SUPPLIED not in function.attributes:
        return None
    fields = {pair.name: pair.attr for pair in function.attributes[_SUPPLIED]}
    code = attributes.decode(SuppliedCode, fields)
    assert isinstance(code, SuppliedCode)
    return code
