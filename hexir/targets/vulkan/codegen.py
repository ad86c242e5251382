"""From a `gpu.launch` to the bytes of a SPIR-V module."""

from __future__ import annotations

import re
from functools import reduce
from itertools import product

from mlir import ir
from mlir.dialects import arith, gpu, spirv
from mlir.passmanager import PassManager

from hexir.dialect.mlir_types import dtype_from_mlir
from hexir.dialect.traversal import operations
from hexir.dialect.types import BOOL, I64, DType
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.legalise import legalise
from hexir.targets.gpu.vectors import unpack
from hexir.targets.vulkan.arithmetic import extend_sign
from hexir.targets.vulkan.long_integers import split_long_integers

# What a shader may use. It ends up declaring only what it does use, which the runtime then checks.
_ENVIRONMENT = """#spirv.target_env<#spirv.vce<v1.5,
    [Shader, Float64, Int64, Int16, Int8, StorageBuffer16BitAccess, StorageBuffer8BitAccess,
     SignedZeroInfNanPreserve, RoundingModeRTE, GroupNonUniformShuffle],
    [SPV_KHR_storage_buffer_storage_class, SPV_KHR_16bit_storage, SPV_KHR_8bit_storage,
     SPV_KHR_float_controls]>, api=Vulkan, #spirv.resource_limits<>>"""
_OUTLINE = "builtin.module(gpu-kernel-outlining, gpu.module(canonicalize, cse, arith-expand))"
_TO_SPIRV = """builtin.module(
    gpu.module(convert-math-to-spirv), convert-gpu-to-spirv{{use-64bit-index={is_wide}}},
    reconcile-unrealized-casts, spirv.module(spirv-lower-abi-attrs))"""
_FLOAT_MODES = ("SignedZeroInfNanPreserve", "RoundingModeRTE")
_ROUNDING = ("spirv.FAdd", "spirv.FSub", "spirv.FMul", "spirv.FDiv", "spirv.GL.Fma")


def to_spirv(module: ir.Module, threads: int, index_bits: int) -> bytes:
    """The module holds one launch, which takes no values from outside. It is used up."""
    rules = {"llvm.intr.fmuladd": _fma, "vector.reduction": _any_lane, "arith.extsi": _extension}
    legalise(module.operation, rules)
    for loop in _named(module.operation, "scf.for"):
        _allow_no_iterations(loop)
    PassManager.parse(_OUTLINE).run(module.operation)
    alone = ir.Module.create()
    alone.operation.attributes["spirv.target_env"] = ir.Attribute.parse(_ENVIRONMENT)
    outlined = _only(module.operation, "gpu.module")
    alone.body.append(outlined)
    if index_bits <= 32 and split_long_integers(outlined):
        PassManager.parse("gpu.module(canonicalize, cse)").run(outlined)
    abi = f"#spirv.entry_point_abi<workgroup_size = [{threads}, 1, 1]>"
    _only(outlined, "gpu.func").attributes["spirv.entry_point_abi"] = ir.Attribute.parse(abi)
    PassManager.parse(_TO_SPIRV.format(is_wide=int(index_bits > 32))).run(alone.operation)
    shader = _only(alone.operation, "spirv.module")
    _keep_floats_exact(shader)
    _order_coherent_buffers(shader)
    _complete_header(shader)
    return _serialise(shader)


def _named(root: ir.Operation, *names: str) -> list[ir.Operation]:
    return [operation for operation in operations(root) if operation.name in names]


def _only(parent: ir.Operation, name: str) -> ir.Operation:
    (child,) = (x.operation for x in parent.regions[0].blocks[0] if x.operation.name == name)
    return child


def _fma(operation: ir.Operation) -> ir.Value:
    return ir.Operation.create("math.fma", [operation.result.type], list(operation.operands)).result


def _any_lane(reduction: ir.Operation) -> ir.Value:
    """The schedules have no other reduction of a vector."""
    return reduce(arith.ori, [flag.value for flag in unpack(Scalar(reduction.operands[0], BOOL))])


def _extension(operation: ir.Operation) -> ir.Value | None:
    narrow = Scalar(operation.operands[0], _dtype(operation.operands[0].type))
    is_affected = _dtype(operation.result.type) == I64 and narrow.dtype != BOOL
    return extend_sign(narrow).value if is_affected else None


def _dtype(kind: ir.Type) -> DType:
    return dtype_from_mlir(kind.element_type if isinstance(kind, ir.VectorType) else kind)


def _allow_no_iterations(loop: ir.Operation) -> None:
    """MLIR leaves the results of a loop undefined if its body never runs."""
    start, stop, _, *initial = loop.operands
    with ir.InsertionPoint.after(loop):
        has_run = arith.cmpi(arith.CmpIPredicate.slt, start, stop)
        for result, first in zip(loop.results, initial, strict=True):
            chosen = arith.SelectOp(has_run, result, first)
            result.replace_all_uses_except(chosen.result, chosen.operation)


def _keep_floats_exact(shader: ir.Operation) -> None:
    """A driver is otherwise free to reassociate, to assume that nothing is NaN or infinite, and
    to round toward zero. The runtime drops the last of these orders if the device takes none."""
    for operation in _named(shader, *_ROUNDING):
        operation.attributes["no_contraction"] = ir.UnitAttr.get()
    kinds = {result.type for operation in operations(shader) for result in operation.results}
    has_doubles = any("f64" in str(kind) for kind in kinds)
    for mode, bits in product(_FLOAT_MODES, (32, 64) if has_doubles else (32,)):
        spirv.ExecutionModeOp(
            _only(shader, "spirv.func").attributes["sym_name"].value,
            ir.Attribute.parse(f"#spirv.execution_mode<{mode}>"),
            ir.Attribute.parse(f"[{bits} : i32]"),
            ip=ir.InsertionPoint(shader.regions[0].blocks[0]),
        )


def _order_coherent_buffers(shader: ir.Operation) -> None:
    """MLIR's barrier orders only workgroup memory."""
    both = "#spirv.memory_semantics<AcquireRelease|UniformMemory|WorkgroupMemory>"
    if any("coherent" in view.attributes for view in shader.regions[0].blocks[0]):
        for barrier in _named(shader, "spirv.ControlBarrier"):
            barrier.attributes["memory_semantics"] = ir.Attribute.parse(both)


def _complete_header(shader: ir.Operation) -> None:
    """MLIR finds the capabilities. The version is fixed, as the rules for an interface vary."""
    shader.attributes["spirv.target_env"] = ir.Attribute.parse(_ENVIRONMENT)
    PassManager.parse("spirv.module(spirv-update-vce)").run(shader)
    needs = re.sub(r"v1\.\d", "v1.5", str(shader.attributes["vce_triple"]))
    shader.attributes["vce_triple"] = ir.Attribute.parse(needs)
    variables = [x for x in shader.regions[0].blocks[0] if isinstance(x, spirv.GlobalVariableOp)]
    function = _only(shader, "spirv.func")
    for variable in variables:
        variable.move_before(function)
    names = [ir.FlatSymbolRefAttr.get(variable.sym_name.value) for variable in variables]
    _only(shader, "spirv.EntryPoint").attributes["interface"] = ir.ArrayAttr.get(names)


def _serialise(shader: ir.Operation) -> bytes:
    module, environment = ir.Module.create(), ir.Attribute.parse(_ENVIRONMENT)
    with ir.InsertionPoint(module.body):
        holder = gpu.GPUModuleOp("shader", targets=ir.ArrayAttr.get([environment]))
    holder.bodyRegion.blocks.append().append(shader)
    PassManager.parse("builtin.module(gpu-module-to-binary)").run(module.operation)
    (compiled,) = _only(module.operation, "gpu.binary").attributes["objects"]
    return bytes(gpu.ObjectAttr(compiled).object)
