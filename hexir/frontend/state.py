"""`-state`: turns an input of a model, and the result that is fed back into it, into state."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hexir.dialect import dims, mlir_types, ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Block, Node, Program, Value
from hexir.dialect.op import require
from hexir.dialect.types import F32, HALVES
from hexir.errors import HexirError, in_entry, naming
from hexir.frontend.tensorlib.state import FixedState, GrowingState
from hexir.frontend.tensorlib.tensor import Tensor
from hexir.options import Options, StateRule
from hexir.spelling import suggest

DEFAULT_CONTEXT = 4096

_NOT_EMPTY = "this run starts the state '{}' anew, but it holds {} places; reset the session first"


def bind_state(programs: Sequence[Program], options: Options) -> None:
    """A rule's input and result may be in different entries."""
    if not options.state:
        return
    pairs = _pairs(programs, options.state)
    known = [program.capacities.keys() for program in programs]
    for key, result in pairs.items():
        with naming(f"-state={key}={result}"):
            _bind(programs, key, result, options.context)
    grows = False
    for program, before in zip(programs, known, strict=True):
        outputs = zip(program.output_names, program.main.outputs, strict=True)
        program.set_outputs({name: x for name, x in outputs if name not in pairs.values()})
        program.remove_inputs(pairs)
        program.remove_dead_code()
        lengths = program.capacities.keys() - before
        grows = grows or bool(lengths)
        for name, value in zip(program.input_names, program.main.inputs, strict=True):
            _set_apart(program, name, value, lengths)
    require(grows or options.context is None, "-dim=context has no effect: no state grows")


def _pairs(programs: Sequence[Program], rules: Sequence[StateRule]) -> dict[str, str]:
    """For each input that is state, its result."""
    inputs = [name for program in programs for name in program.input_names]
    results = [name for program in programs for name in program.output_names]
    pairs: dict[str, str] = {}
    for rule in rules:
        pattern = "(.*)".join(map(re.escape, rule.input.split("*")))
        matches = [found for name in inputs if (found := re.fullmatch(pattern, name, re.DOTALL))]
        require(matches, f"-state: no input is called '{rule.input}'{suggest(rule.input, inputs)}")
        for found in matches:
            name, result = found[0], rule.result.replace("*", "".join(found.groups()))
            if result not in results:
                hint = suggest(result, results)
                raise HexirError(f"-state: the input '{name}' has no result '{result}'{hint}")
            other = pairs.setdefault(name, result)
            require(other == result, f"-state: '{name}' is given both '{other}' and '{result}'")
    return pairs


def _bind(programs: Sequence[Program], key: str, result: str, context: int | None) -> None:
    def ports(program: Program) -> tuple[Value | None, Value | None]:
        inputs = dict(zip(program.input_names, program.main.inputs, strict=True))
        results = dict(zip(program.output_names, program.main.outputs, strict=True))
        return inputs.get(key), results.get(result)

    # The first entry decides what kind of state it is, and one with both ports shows that best.
    state, owner = None, ""
    for program in sorted(programs, key=lambda program: [x is None for x in ports(program)]):
        old, new = ports(program)
        with in_entry(program.entry):
            if old is not None:
                own = _bind_input(program, key, old, new, context, state)
                state, owner = (state, owner) if state else (own, program.entry)
            elif new is not None and state:
                length = state.length and f"{state.length}:{owner}"  # Unlike this entry's sizes.
                _bind_result(program, replace(state, length=length), new)


def _bind_input(
    program: Program,
    key: str,
    old: Value,
    new: Value | None,
    context: int | None,
    like: ops.State | None,
) -> ops.State:
    """With no `new`, the entry only reads the state."""
    ends = _ends(program, new) if new else {}
    joins = {block: _concatenation(old, end, block) for block, end in ends.items()}
    if new:
        require(old.dtype == new.dtype, f"the input is {old.type}, but the result is {new.type}")
        axes = {op.axis for x in joins.values() if x and isinstance(op := x.op, ops.Concat)}
        axis = axes.pop() if len(axes) == 1 else None
    elif like:
        axis = like.axis if like.length and like.axis < old.rank else None
    else:
        axis = max((a for a, n in enumerate(old.shape) if not isinstance(n, int)), default=None)
    _require_static(old, new, axis)
    g = Builder(program, program.main.first)
    with g.source(key):
        if axis is None:
            fixed = FixedState(g, key, old.type)
            if new:
                fixed.replace(Tensor(Builder(program), new))
            old.mlir.replace_all_uses_with(fixed.value.value.mlir)
            return ops.State(key, old.type.static_shape, old.dtype)
        length = dims.as_atom(old.shape[axis])
        if not isinstance(length, dims.Symbol):
            raise HexirError(f"axis {axis} of {old.type} grows, so it needs a size that can vary")
        capacity = _capacity(program, length.name, context)
        kind = old.type.with_shape((*old.shape[:axis], capacity, *old.shape[axis + 1 :]))
        state = GrowingState(g, key, kind, axis, length.name)
        filled = state.value.value
    states = state.split(list(ends)) if len(ends) > 1 else [state] * len(ends)
    for each, (block, end) in zip(states, ends.items(), strict=True):
        if joined := joins[block]:
            whole = each.append(Tensor(Builder(program, joined), joined.operands[1]))
            for position, size in enumerate(joined.result.shape):
                whole = whole.resized(position, size)
            joined.replace(whole.cast(joined.result.dtype).value)
        elif old not in _copies(end):
            _start_anew(program, block, key, each, end)
    old.mlir.replace_all_uses_with(filled.mlir)
    return ops.State(key, kind.static_shape, kind.dtype, length.name, axis)


def _bind_result(program: Program, state: ops.State, new: Value) -> None:
    """For an entry that gives the whole of a state, as an encoder does for its decoder."""
    kind = state.infer()
    require(kind.dtype == new.dtype, f"the state is {kind}, but the result is {new.type}")
    g = Builder(program, program.main.first)
    with g.source(state.key):
        if state.length:
            growing = GrowingState(g, state.key, kind, state.axis, state.length)
            _start_anew(program, program.main, state.key, growing, new)
        else:
            FixedState(g, state.key, kind).replace(Tensor(Builder(program), new))


def _start_anew(program: Program, block: Block, key: str, state: GrowingState, new: Value) -> None:
    """What the state holds may not be written over, as the run may yet fail."""
    state.append(Tensor(Builder(program, block.terminator), new))
    Builder(program, block.first).require(-state.length, _NOT_EMPTY, key, state.length)


def _ends(program: Program, new: Value) -> dict[Block, Value]:
    """The result, or what each body gives for it if it comes from a branch."""
    source = list(_copies(new))[-1]
    if not (node := source.producer) or not isinstance(node.op, ops.If):
        return {program.main: new}
    return {body: body.outputs[node.results.index(source)] for body in node.bodies}


def _concatenation(old: Value, new: Value, block: Block) -> Node | None:
    """The block's node by which `new` is `old` followed by more, if there is one."""
    node = list(_copies(new))[-1].producer
    if not (node and node.block == block and isinstance(node.op, ops.Concat)):
        return None
    return node if old in _copies(node.operands[0]) else None


def _copies(value: Value) -> Iterator[Value]:
    """The value and those that it is made from by renaming sizes, or by going through f32."""
    yield value
    if node := value.producer:
        match node.op:
            case ops.Cast() if node.annotation("part_of") != ops.Cast.name and (
                {value.dtype, node.operands[0].dtype} - set(HALVES) == {F32}
            ):
                yield from _copies(node.operands[0])  # Not the model's own: see onnx/halves.py.
            case ops.Reshape() | ops.Slice() if node.operands[0].shape == value.shape and (
                not isinstance(node.op, ops.Slice) or set(node.op.steps) <= {1}
            ):
                yield from _copies(node.operands[0])


def _require_static(old: Value, new: Value | None, growing_axis: int | None) -> None:
    # A size that only the result fixes hides whether the state grows, so it is asked for first.
    for size, fixed in zip(old.shape, new.shape if new else (), strict=False):
        if isinstance(name := dims.as_atom(size), dims.Symbol) and isinstance(fixed, int):
            hint = f"compile it with -dim={name.name}={fixed}"
            raise HexirError(f"the input is {old.type}, but the result fixes {name.name}; {hint}")
    sizes = [size for axis, size in enumerate(old.shape) if axis != growing_axis]
    if names := sorted(symbol.name for symbol in dims.symbols(sum(sizes))):
        flags = " ".join(f"-dim={name}=N" for name in names)
        why = "only the axis that grows may vary"
        if new and growing_axis is None:
            why = f"the result, {new.type}, is not the input followed by more, so its size is fixed"
        raise HexirError(f"the input is {old.type}, but {why}; compile it with {flags}")


def _capacity(program: Program, length: str, context: int | None) -> int:
    low, high = program.bounds.get(length, (0, context or DEFAULT_CONTEXT))
    require(low == 0, f"the state starts empty, so write -dim={length}=0..{high}")
    fits = context is None or context <= high
    require(fits, f"-dim=context={context} is more than the {high} that '{length}' is bounded by")
    return context or high


def _set_apart(program: Program, name: str, value: Value, lengths: set[str]) -> None:
    """Gives an input's axis that is as long as a state a size of its own, which the run checks."""
    shape, g = value.shape, Builder(program, program.main.first)
    shared = [a for a, n in enumerate(shape) if any(s.name in lengths for s in dims.symbols(n))]
    if not shared:
        return
    uses = [(use.owner, use.operand_number) for use in value.mlir.uses]
    own = tuple(dims.symbol(f"{name}:{a}") if a in shared else n for a, n in enumerate(shape))
    value.mlir.set_type(mlir_types.type_to_mlir(value.type.with_shape(own)))
    program.remove_inputs(())
    x = Tensor(g, value)
    with g.source(name):
        for axis in shared:
            x = x.resized(axis, shape[axis])
    for user, position in uses:
        user.operands[position] = x.value.mlir
