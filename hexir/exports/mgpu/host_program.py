"""`@main` as plain host code that drives the kernels through MLIR's mgpu functions.

It is much simpler than the runtime, and uses no memory plan: every tensor has an allocation
of its own until its block ends, every CUDA device is the current one, and there is one thread.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from mlir import ir
from mlir.dialects import func, llvm, scf

from hexir.dialect import dims, ops
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Block, Node, Program, Value
from hexir.dialect.types import F64, FLOATS, HALVES, I32, I64, U8, U64, DType
from hexir.exports.mgpu.c_calls import CCalls
from hexir.hxb.module import Entry
from hexir.kernel_lang import scalar
from hexir.kernel_lang.loops import Condition, Loops
from hexir.kernel_lang.math import widen_half
from hexir.kernel_lang.memory import stored_dtype
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.cuda.kernels import Code
from hexir.targets.cuda.memory import Pointer

_HOST_ALIGNMENT = 64
_STANDARD_ERROR = 2
_NO_LIMIT = (1 << 63) - 1


class HostProgram:
    """Builds `i32 (inputs..., named sizes..., addresses for the results...)`, which gives 0.

    It is `main` if it has no parameters, and else `run`. Results are the caller's to free.
    """

    def __init__(
        self, module: ir.Module, program: Program, code: Code, cpu: Sequence[Entry]
    ) -> None:
        self.module, self.program, self.code = module, program, code
        self.entries = {entry.kernel: entry for entry in (*cpu, *code.entries)}
        self.c, self.loops = CCalls(module), Loops()
        self.addresses: dict[Value, ir.Value] = {}
        self.cleanups: list[Callable[[], object]] = []
        self.gpu_module = self.stream = None

    def build(self) -> None:
        main, pointer = self.program.main, llvm.PointerType.get()
        names = sorted(
            {name for x in main.inputs for size in x.shape for name in dims.symbols(size)}, key=str
        )
        parameters = [pointer] * len(main.inputs) + [scalar.register_type(I64)] * len(names)
        parameters += [pointer] * len(main.outputs)
        with ir.InsertionPoint(self.module.body):
            function = func.FuncOp(
                "run" if parameters else "main", (parameters, [scalar.register_type(I32)])
            )
        arguments = iter(function.add_entry_block().arguments)
        with ir.InsertionPoint(function.entry_block):
            self.addresses.update((x, next(arguments)) for x in main.inputs)
            for name in names:
                self._define(dims.from_atom(name), next(arguments))
            self._open()
            for result, place in zip(self._block(main, self._check_faults), arguments, strict=True):
                llvm.store(result, place)
            self._clean_up()
            func.ReturnOp([scalar.constant(0, I32).value])

    def _open(self) -> None:
        c = self.c
        self.fault_flags = {False: c.words([self._i64(0)])[0]}
        if self.code.entries:
            image = self.code.ptx.text.encode() + b"\0"
            self.gpu_module = c("mgpuModuleLoad", c.data(image), len(image))
            self.stream = c("mgpuStreamCreate")
            self.cleanups += [
                lambda: c("mgpuModuleUnload", self.gpu_module),
                lambda: c("mgpuStreamDestroy", self.stream),
            ]
            self.fault_flags[True] = self._upload(self.fault_flags[False], I32.itemsize)

    def _check_faults(self) -> None:
        for on_gpu, flag in self.fault_flags.items():
            found = self._download(flag, I32.itemsize) if on_gpu else flag
            self._fail_if(self._read(found, I32).differs(0), "an index is out of range")

    def _block(self, block: Block, at_end: Callable[[], None] = lambda: None) -> list[ir.Value]:
        """Runs a block, and gives new copies of its outputs."""
        outer, self.cleanups = self.cleanups, []
        for node in block.nodes:
            self._node(node)
        at_end()
        outputs = list(map(self._copy, block.outputs))
        self._clean_up()
        self.cleanups = outer
        return outputs

    def _node(self, node: Node) -> None:
        operands = [self.addresses[operand] for operand in node.operands]
        match op := node.op:
            case ops.Constant():
                self.addresses[node.result] = self.c.data(op.reference().tobytes())
            case ops.Weight():
                nbytes = math.prod(op.shape) * op.dtype.itemsize
                self.addresses[node.result] = self.c.external(f"weight.{op.tensor}", nbytes)
            case ops.Reshape():
                self.addresses[node.result] = operands[0]
            case ops.Transfer():
                self.addresses[node.result] = self._on(self._is_gpu(node), node.operands[0])
            case ops.Dispatch():
                self._dispatch(node, op)
            case ops.Print():
                self._print(node.operands[0])
            case ops.Require(size):
                self._fail_if(self.loops.less(size, 0), str(op.complaint))
            case ops.Bind(symbol, limit):
                bound = self._read(operands[0], I64)
                largest = self.loops.number(_NO_LIMIT if limit == -1 else limit, I64)
                self._fail_if((bound < 0) | (bound > largest), "a size is out of range")
                self._define(dims.symbol(symbol), bound.value)
            case ops.If():
                self._branch(node)
            case ops.While():
                self._loop(node)
            case _:
                raise node.error("has no form in the LLVM dialect; -emit=hxb compiles it")

    def _dispatch(self, node: Node, op: ops.Dispatch) -> None:
        if op.kernel not in self.entries:
            raise node.error(
                "a custom kernel has no form in the LLVM dialect; -emit=hxb compiles it"
            )
        c, entry, on_gpu = self.c, self.entries[op.kernel], self._is_gpu(node)
        inputs = [self._on(on_gpu, operand) for operand in node.operands]
        output = self.addresses[node.result] = self._allocate(on_gpu, node.result.type.nbytes)
        if op.writes:
            kept = output, inputs[0], self._i64(node.operands[0].type.nbytes)
            c(*(("mgpuMemcpy", *kept, self.stream) if on_gpu else ("memcpy", *kept)))
        slots = c.words([*inputs, output, self.fault_flags[on_gpu], *map(self._i64, op.sizes)])
        scratch = None if on_gpu else self._allocate(False, entry.scratch_bytes)
        with self.loops.when(self.loops.less(0, node.result.type.size)):
            if on_gpu:
                function = c("mgpuModuleGetFunction", self.gpu_module, entry.symbol)
                shape = (*map(self._i64, self.code.grids[op.kernel]), *entry.block)
                rest = (self.stream, c.words(slots)[0], None, len(slots))
                c("mgpuLaunchKernel", function, *shape, entry.scratch_bytes, *rest)
            else:
                tasks = c(entry.symbol, slots[0], 0, 0, 1, scratch)
                c(entry.symbol, slots[0], 0, tasks, 1, scratch)

    def _branch(self, node: Node) -> None:
        flag = self._read(self.addresses[node.operands[0]], U8).differs(0)
        branch = scf.IfOp(flag.value, self._carried_types(node), has_else=True)
        for body, block in zip(node.bodies, (branch.then_block, branch.else_block), strict=True):
            with self.loops.scope(block):
                scf.YieldOp(self._block(body) + self._sizes(body.outputs))
        self._receive(node, node.results, branch.results)

    def _loop(self, node: Node) -> None:
        kinds, (body,) = self._carried_types(node), node.bodies
        loop = scf.WhileOp(kinds, [*map(self._copy, node.operands), *self._sizes(node.operands)])
        head, block = (region.blocks.append(*kinds) for region in loop.regions)
        with self.loops.scope(head):
            scf.ConditionOp(
                self._read(head.arguments[0], U8).differs(0).value, list(head.arguments)
            )
        with self.loops.scope(block):
            outer, self.cleanups = self.cleanups, []
            self._receive(node, body.inputs, block.arguments)
            carried = self._block(body) + self._sizes(body.outputs)
            self._clean_up()
            self.cleanups = outer
            scf.YieldOp(carried)
        self._receive(node, node.results, loop.results)

    def _carried_types(self, node: Node) -> list[ir.Type]:
        """Control flow carries each tensor's address, and then all of their sizes."""
        sizes = sum(result.rank for result in node.results)
        return [llvm.PointerType.get()] * len(node.results) + [scalar.register_type(I64)] * sizes

    def _sizes(self, tensors: Sequence[Value]) -> list[ir.Value]:
        return [self._i64(size) for tensor in tensors for size in tensor.shape]

    def _receive(self, node: Node, tensors: Sequence[Value], carried: Sequence[ir.Value]) -> None:
        assert isinstance(node.op, ops.Control)
        values = iter(carried)
        for tensor in tensors:
            self.addresses[tensor] = self._freed_later(False, next(values))
        for size, value in zip((n for x in tensors for n in x.shape), values, strict=True):
            if str(size) in node.op.defines:
                self._define(size, value)

    def _print(self, tensor: Value) -> None:
        c, loops, dtype = self.c, self.loops, tensor.dtype
        *matrices, rows, columns = (1, 1, *tensor.shape)
        memory = Pointer(loops, stored_dtype(dtype), 1, self.addresses[tensor])
        text, passed = ("%f", F64) if dtype in FLOATS else ("%llu" if dtype == U64 else "%lld", I64)
        with loops.loop(dims.product(matrices)) as matrix:
            with loops.when(loops.less(0, matrix)):
                c("printf", "\n")
            with loops.loop(rows) as row:
                with loops.loop(columns) as column:
                    with loops.when(loops.less(0, column)):
                        c("printf", " ")
                    element = memory.read((matrix * rows + row) * columns + column, 1)
                    number = widen_half(element, dtype) if dtype in HALVES else element
                    c("printf", text, number.convert(passed).value)
                c("printf", "\n")

    def _is_gpu(self, node: Node | None) -> bool:
        """Whether a node's result is on CUDA. Kernels placed elsewhere run on the CPU."""
        if node is None or self.stream is None:
            return False
        match op := node.op:
            case ops.Reshape():
                return self._is_gpu(node.operands[0].producer)
            case ops.Dispatch():
                return op.kernel in self.code.grids
        return isinstance(op, ops.Transfer) and (node.device or "").startswith("cuda")

    def _on(self, on_gpu: bool, tensor: Value) -> ir.Value:
        address = self.addresses[tensor]
        if self._is_gpu(tensor.producer) == on_gpu:
            return address
        return (self._upload if on_gpu else self._download)(address, tensor.type.nbytes)

    def _upload(self, address: ir.Value, size: Dim) -> ir.Value:
        copy = self._allocate(True, size)
        self.c("mgpuMemcpy", copy, address, self._i64(size), self.stream)
        return copy

    def _download(self, address: ir.Value, size: Dim) -> ir.Value:
        copy = self._allocate(False, size)
        self.c("mgpuMemcpy", copy, address, self._i64(size), self.stream)
        self.c("mgpuStreamSynchronize", self.stream)
        return copy

    def _copy(self, tensor: Value) -> ir.Value:
        size = tensor.type.nbytes
        return self.c("memcpy", self._host_memory(size), self.addresses[tensor], self._i64(size))

    def _allocate(self, on_gpu: bool, size: Dim) -> ir.Value:
        if on_gpu:
            return self._freed_later(True, self.c("mgpuMemAlloc", self._i64(size), self.stream, 0))
        return self._freed_later(False, self._host_memory(size))

    def _host_memory(self, size: Dim) -> ir.Value:
        whole = dims.ceildiv(size, _HOST_ALIGNMENT) * _HOST_ALIGNMENT
        return self.c("aligned_alloc", _HOST_ALIGNMENT, self._i64(whole))

    def _freed_later(self, on_gpu: bool, address: ir.Value) -> ir.Value:
        call = ("mgpuMemFree", address, self.stream) if on_gpu else ("free", address)
        self.cleanups.append(lambda: self.c(*call))
        return address

    def _clean_up(self) -> None:
        for cleanup in reversed(self.cleanups):
            cleanup()

    def _fail_if(self, condition: Condition, message: str) -> None:
        with self.loops.when(condition):
            self.c("dprintf", _STANDARD_ERROR, "error: %s\n", message)
            self.c("exit", 1)

    def _define(self, name: Dim, word: ir.Value) -> None:
        self.loops.define(name, self.loops.value(self.loops.index(Scalar(word, I64))))

    def _read(self, address: ir.Value, dtype: DType) -> Scalar:
        return Pointer(self.loops, dtype, 1, address).read(0, 1)

    def _i64(self, size: Dim) -> ir.Value:
        return self.loops.number(size, I64).value
