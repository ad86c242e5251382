"""Turns a lowered `@main` into one list of steps, with jumps for its control flow."""

from __future__ import annotations

import itertools
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from mlir import ir

from hexir import hxb
from hexir.dialect import dims, ops, storage
from hexir.dialect.complaints import Complaint
from hexir.dialect.dims import Dim, Expr, Shape
from hexir.dialect.graph import HOST, Block, Node, Program, Value
from hexir.dialect.intervals import SizeRanges
from hexir.dialect.types import TensorType
from hexir.errors import HexirError
from hexir.hxb import Label, Opcode
from hexir.plan.state import States
from hexir.plan.steps import Buffer, Scope, Statement, Step, Texture, ValueArena, copy, names_in

Constant: TypeAlias = ops.Constant | ops.Weight
GridOf: TypeAlias = Callable[[ops.Dispatch], Shape]


@dataclass(frozen=True)
class FlatProgram:
    statements: list[Statement]
    outputs: list[tuple[Buffer, Shape]]
    """What each result is to hold. No step names a result yet."""
    weights: dict[tuple[Constant, str], Buffer]
    """Each constant on each device that reads it. No step binds these buffers yet."""
    ranges: SizeRanges
    capacities: dict[str, int]
    """Of the lengths of state."""
    streamed: dict[tuple[Constant, str], Buffer] = field(default_factory=dict)
    """What `add_streaming` has taken out of `weights`."""


def flatten(program: Program, grid_of: GridOf) -> FlatProgram:
    return _Flattener(program, grid_of).run()


@dataclass
class _Frame:
    """A block that is being read."""

    checks: dict[str, list[ops.Require]] = field(default_factory=dict)
    """The block's checks, by each named size that they use."""
    scopes: list[Scope] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    """The named sizes that the block defines."""


@dataclass
class _Carried:
    """A value that a loop carries, and the views of its arena that the body has made so far."""

    arena: ValueArena
    views: list[Buffer]
    is_written: bool = False


@dataclass(frozen=True)
class _Input:
    index: int


class _Flattener:
    def __init__(self, program: Program, grid_of: GridOf) -> None:
        self._program = program
        self._kernels = ir.SymbolTable(program.module.operation)
        self._grid_of = grid_of
        self._capacities = program.capacities
        lengths = {name: (0, capacity) for name, capacity in self._capacities.items()}
        bounds = (
            program.size_class.narrowed(program.bounds) if program.size_class else program.bounds
        )
        self._ranges = SizeRanges({**bounds, **lengths})
        self._states = States(program.main.find(ops.State))
        self._statements: list[Statement] = []
        self._frames: list[_Frame] = []
        self._sources: dict[Value, Buffer | Constant | _Input] = {}
        self._weights: dict[tuple[Constant, str], Buffer] = {}
        self._host_inputs: dict[_Input, Buffer] = {}
        self._carried: dict[Buffer, _Carried] = {}
        self._first_scopes: dict[str, int] = {}
        self._scope_numbers = itertools.count()
        self._numbers = itertools.count()

    def run(self) -> FlatProgram:
        main = self._program.main
        self._sources.update({value: _Input(index) for index, value in enumerate(main.inputs)})
        self._read(main, [*(d.name for d in input_dimensions(self._program)), *self._capacities])
        outputs = [(self._buffer(value), value.shape) for value in main.outputs]
        start: list[Statement] = [*self._states.start, *_formula_checks(self._program)]
        start += [Step(Opcode.INPUT, (b, i.index)) for i, b in self._host_inputs.items()]
        return FlatProgram(
            start + self._statements, outputs, self._weights, self._ranges, self._capacities
        )

    def _read(self, block: Block, names: Sequence[str] = ()) -> None:
        """`names` are the sizes that get a value at the block's start."""
        nodes = block.nodes
        checks = [node.op for node in nodes if isinstance(node.op, ops.Require)]
        self._frames.append(frame := _Frame())
        for check in checks:
            for name in names_in([check.size]):
                frame.checks.setdefault(name, []).append(check)
        self._open_scope(names, checks)
        for node in nodes:
            match op := node.op:
                case ops.Constant() | ops.Weight():
                    self._sources[node.result] = op
                case ops.Reshape():
                    self._sources[node.result] = self._sources[node.operands[0]]
                case ops.State(key):
                    self._sources[node.result] = self._states[key]
                case ops.Keep():
                    kept = self._buffer(node.operands[0], node.device or HOST)
                    self._add(*self._states.keep(node, op, kept))
                case ops.Dispatch():
                    self._dispatch(node, op)
                case ops.Transfer():
                    self._transfer(node)
                case ops.Print():
                    (value,) = node.operands
                    buffer = self._buffer(value)
                    self._add(Step(Opcode.PRINT, (buffer, value.dtype, value.shape), (buffer,)))
                case ops.Bind():
                    self._bind(node, op)
                case ops.If():
                    self._branch(node, op)
                case ops.While():
                    self._loop(node, op)
                case _ if not isinstance(op, ops.Require):
                    raise node.error("was not lowered to a kernel")
        self._frames.pop()
        # The sizes of `main` stay, since its results have them.
        for name in frame.names if self._frames else ():
            del self._first_scopes[name]

    def _add(self, *statements: Statement) -> None:
        self._statements += statements

    def _open_scope(self, names: Sequence[str], checks: Sequence[ops.Require] = ()) -> None:
        """Starts a scope in which `names` are known, after the checks that its arenas rely on."""
        frame, scope = self._frames[-1], Scope(next(self._scope_numbers), self._first_scopes)
        self._first_scopes.update(dict.fromkeys(names, scope.number))
        frame.names += names
        frame.scopes.append(scope)
        checks = checks or [check for name in names for check in frame.checks.get(name, ())]
        due = dict.fromkeys(check for check in checks if scope.knows([check.size]))
        self._add(*(Step(Opcode.REQUIRE, (c.size, _shown(c, scope))) for c in due), scope)

    def _buffer(self, value: Value, device: str = HOST) -> Buffer:
        source = self._sources[value]
        if isinstance(source, Buffer):
            assert source.device == device, f"{value.type} needs a transfer to {device}"
            return source
        fresh = Buffer(device, value.type.nbytes)
        if isinstance(source, _Input):
            assert device == HOST, f"an input needs a transfer to {device}"
            return self._host_inputs.setdefault(source, fresh)
        return self._weights.setdefault((source, device), fresh)

    def _define(self, node: Node) -> Buffer:
        """A buffer for the node's result, in the block's first scope that knows its size."""
        kind, scopes = node.result.type, self._frames[-1].scopes
        first = max((self._first_scopes[name] for name in names_in(kind.shape)), default=0)
        scope = scopes[bisect_left(scopes, first, key=lambda scope: scope.number)]
        buffer = Buffer(node.device or HOST, kind.nbytes, scope, tuple(node.names))
        if node.annotation("storage") == storage.TEXTURE and isinstance(node.op, ops.Dispatch):
            widths = storage.texture_widths(self._kernels[node.op.kernel])
            assert widths is not None
            height = kind.size // (widths[-1] * storage.CHANNELS)
            buffer.texture = Texture(widths[-1], height, kind.dtype)
        self._sources[node.result] = buffer
        return buffer

    def _dispatch(self, node: Node, op: ops.Dispatch) -> None:
        device = node.device or HOST
        reads = tuple(self._buffer(value, device) for value in node.operands)
        output = self._destination(node, op, reads[0]) if op.writes else self._define(node)
        reads = (output, *reads[1:]) if op.writes else reads
        grid = (1, 1, 1) if device == HOST else self._grid_of(op)
        head = op.kernel, device, ", ".join(node.names), op.flops
        operands = (*head, *grid, (*reads, output), op.sizes)
        streams = device != HOST and node.annotation("weights") == storage.STREAMED
        self._add(Step(Opcode.DISPATCH, operands, reads, output, streams))

    def _destination(self, node: Node, op: ops.Dispatch, old: Buffer) -> Buffer:
        """Memory that holds `old`, for a kernel that stores only part of its result."""
        if self._states.claim(old, op):
            self._sources[node.result] = old
            return old
        x, kind = node.operands[0], node.result.type
        carried = self._carried.get(old) if (node.device or HOST) == HOST else None
        if carried and kind != x.type:
            return self._extend(node, carried)
        if carried and x.mlir.owner == node.mlir.block and len(list(x.mlir.uses)) == 1:
            carried.is_written, self._sources[node.result] = True, old
            return old
        output = self._define(node)
        self._add(copy(output, old))
        return output

    def _extend(self, node: Node, carried: _Carried) -> Buffer:
        """An append leaves the earlier bytes as they are, but the arena may move."""
        arena, kind = carried.arena, node.result.type
        arena.sizes.append(kind.nbytes)
        self._add(Step(Opcode.GROW, (arena, kind.nbytes)))
        self._add(*(Step(Opcode.SLICE, (view, arena, 0, view.nbytes)) for view in carried.views))
        longer = self._sources[node.result] = self._view(arena, kind)
        carried.views.append(longer)
        carried.is_written, self._carried[longer] = True, carried
        return longer

    def _transfer(self, node: Node) -> None:
        source, device = self._sources[node.operands[0]], node.device or HOST
        if isinstance(source, Buffer) and source.device != device:
            self._add(copy(self._define(node), source))
        elif isinstance(source, _Input) and device != HOST:
            target = self._define(node)
            self._add(Step(Opcode.UPLOAD_INPUT, (target, source.index), writes=target))
        else:
            self._sources[node.result] = source

    def _load(self, value: Value, name: str) -> Dim:
        buffer = self._buffer(value)
        self._add(Step(Opcode.LOAD, (name, buffer, value.dtype), (buffer,)))
        return dims.symbol(name)

    def _bind(self, node: Node, op: ops.Bind) -> None:
        size = self._load(node.operands[0], op.symbol)
        subject = f"a size that {', '.join(node.names) or 'the program'} computes"
        self._add(
            Step(Opcode.REQUIRE, (size, Complaint("{} is {}, which is negative", subject, size)))
        )
        if op.limit != -1:
            complaint = Complaint("{} is {}, which is over {}", subject, size, op.limit)
            self._add(Step(Opcode.REQUIRE, (op.limit - size, complaint)))
            self._ranges.limit(op.symbol, [op.limit])
        self._open_scope([op.symbol])

    def _fresh(self, stem: str) -> str:
        return f"<{stem} {next(self._numbers)}>"

    def _labels(self, *stems: str) -> list[Label]:
        """They differ from those of other variants, which stand in the same code."""
        suffix = f" up to {x.most}" if (x := self._program.size_class) else ""
        return [Label(self._fresh(stem) + suffix) for stem in stems]

    def _jump_unless(self, condition: Value, target: Label) -> None:
        flag = self._load(condition, self._fresh("flag"))
        self._add(Step(Opcode.JUMP_IF_ZERO, (flag, target)))

    def _view(self, arena: ValueArena, kind: TensorType) -> Buffer:
        buffer = Buffer(HOST, kind.nbytes)
        self._add(Step(Opcode.SLICE, (buffer, arena, 0, kind.nbytes)))
        return buffer

    def _store(self, values: Sequence[Value], arenas: Sequence[ValueArena]) -> None:
        for value, arena in zip(values, arenas, strict=True):
            arena.sizes.append(value.type.nbytes)
            self._add(Step(Opcode.RESERVE, (arena, value.type.nbytes)))
            self._add(copy(self._view(arena, value.type), self._buffer(value)))

    def _carry_sizes(
        self, op: ops.Control, values: Sequence[Value], targets: Sequence[Value]
    ) -> dict[str, Dim]:
        """Assigns the sizes that the op defines, as a parallel move: one may depend on another."""
        sizes = {
            str(name): size
            for value, target in zip(values, targets, strict=True)
            for size, name in zip(value.shape, port_shape(target.shape), strict=True)
            if name in op.defines
        }
        temporaries = {name: self._fresh("next") for name in sizes}
        self._add(*(Step(Opcode.MOVE, (temporaries[name], size)) for name, size in sizes.items()))
        self._add(*(Step(Opcode.MOVE, (name, dims.symbol(temporaries[name]))) for name in sizes))
        return sizes

    def _branch(self, node: Node, op: ops.If) -> None:
        otherwise, end = self._labels("else", "end")
        arenas = [ValueArena() for _ in node.results]
        self._jump_unless(node.operands[0], otherwise)
        arms, states, forks = [], self._states, [self._states.fork() for _ in node.bodies]
        for body, after, fork in zip(node.bodies, (otherwise, end), forks, strict=True):
            self._states = fork
            self._read(body)
            self._store(body.outputs, arenas)
            arms.append(self._carry_sizes(op, body.outputs, node.results))
            self._add(Step(Opcode.JUMP, (end,)), after)
        self._states = states.join(forks)
        for name in arms[0]:
            self._ranges.limit(name, [sizes[name] for sizes in arms])
        for result, arena in zip(node.results, arenas, strict=True):
            self._sources[result] = self._view(arena, result.type)
        if op.defines:
            self._open_scope(op.defines)

    def _loop(self, node: Node, op: ops.While) -> None:
        """The body reads a value from one arena and fills another, unless it writes in place."""
        (body,) = node.bodies
        head, end = self._labels("loop", "end")
        current = [ValueArena() for _ in node.results]
        following = [ValueArena(arena.sizes) for arena in current]
        self._store(node.operands, current)
        self._carry_sizes(op, node.operands, node.results)
        start = len(self._statements)
        self._add(head)
        carried = []
        for value, result, arena in zip(body.inputs, node.results, current, strict=True):
            view = self._sources[value] = self._sources[result] = self._view(arena, result.type)
            carried.append(self._carried.setdefault(view, _Carried(arena, [view])))
        self._jump_unless(body.inputs[0], end)
        self._read(body, op.defines)
        outputs = body.outputs
        moved = [
            i
            for i, each in enumerate(carried)
            if not (each.is_written and self._sources[outputs[i]] is each.views[-1])
        ]
        self._store([outputs[i] for i in moved], [following[i] for i in moved])
        self._carry_sizes(op, outputs, node.results)
        self._add(*(Step(Opcode.SWAP, (current[i], following[i])) for i in moved))

        # What the body reads from outside must last until the last iteration ends.
        steps = [statement for statement in self._statements[start:] if isinstance(statement, Step)]
        made_inside = {step.writes for step in steps}
        outside = dict.fromkeys(b for step in steps for b in step.reads if b not in made_inside)
        self._add(Step(Opcode.JUMP, (head,), tuple(outside)), end)
        if op.defines:
            self._open_scope(op.defines)


def _shown(check: ops.Require, scope: Scope) -> Complaint:
    """The check's message, in which a size that has no value yet is shown as its formula."""
    return Complaint(check.message, *(n if scope.knows([n]) else str(n) for n in check.shown))


def port_shape(shape: Shape) -> tuple[int | str, ...]:
    return tuple(size if isinstance(size, int) else _name(size) for size in shape)


def input_dimensions(program: Program) -> list[hxb.Dimension]:
    """One for each named size of an input, and one for each formula such as `2 * n`."""
    names = dict.fromkeys(_name(size) for _, size in _varying_sizes(program))
    return [hxb.Dimension(name, *program.bounds.get(name, ())) for name in names]


def _formula_checks(program: Program) -> list[Step]:
    """Steps that compare the axes that are formulas with what the named sizes make them."""
    known = {dimension.name for dimension in input_dimensions(program)}
    checks = []
    for name, size in _varying_sizes(program):
        if unknown := sorted(s.name for s in dims.symbols(size) if s.name not in known):
            raise HexirError(f"input '{name}' has a size of {size}, but no axis is {unknown[0]}")
        if surplus := dims.symbol(_name(size)) - size:
            message = Complaint(
                "input '{}' must have a size of {}, which is {}", name, str(size), size
            )
            checks += [Step(Opcode.REQUIRE, (side, message)) for side in (surplus, -surplus)]
    return checks


def _varying_sizes(program: Program) -> list[tuple[str, Expr]]:
    inputs = zip(program.input_names, program.main.inputs, strict=True)
    return [(name, size) for name, x in inputs for size in x.shape if isinstance(size, Expr)]


def _name(size: Dim) -> str:
    atom = dims.as_atom(size)
    return atom.name if isinstance(atom, dims.Symbol) else str(size)
