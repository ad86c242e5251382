"""`-state`: turns an input of a model, and the result that is fed back into it, into state."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from hexir.dialect import dims, mlir_types, ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Block, Node, Program, Value
from hexir.dialect.op import require
from hexir.dialect.types import F32, HALVES
from hexir.errors import HexirError
from hexir.frontend.tensorlib.state import FixedState, GrowingState
from hexir.frontend.tensorlib.tensor import Tensor
from hexir.options import Options, StateRule
from hexir.spelling import suggest

DEFAULT_CONTEXT = 4096

_NOT_EMPTY = "this run starts the state '{}' anew, but it holds {} places; reset the session first"


def bind_state(program: Program, options: Options) -> None:
    if not options.state:
        return
    pairs = _pairs(program, options.state)
    inputs = dict(zip(program.input_names, program.main.inputs, strict=True))
    results, known = program.output_names, program.capacities
    for name, result in pairs.items():
        try:
            _bind(program, name, inputs[name], program.main.outputs[results.index(result)], options)
        except HexirError as error:
            raise HexirError(f"-state={name}={result}: {error}") from None
    outputs = zip(results, program.main.outputs, strict=True)
    program.set_outputs({name: x for name, x in outputs if name not in pairs.values()})
    program.remove_inputs(pairs)
    program.remove_dead_code()
    lengths = program.capacities.keys() - known.keys()
    require(lengths or options.context is None, "-dim=context has no effect: no state grows")
    for name, value in zip(program.input_names, program.main.inputs, strict=True):
        _set_apart(program, name, value, lengths)


def _pairs(program: Program, rules: Sequence[StateRule]) -> dict[str, str]:
    """For each input that is state, its result."""
    inputs, results = program.input_names, program.output_names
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


def _bind(program: Program, key: str, old: Value, new: Value, options: Options) -> None:
    require(old.dtype == new.dtype, f"the input is {old.type}, but the result is {new.type}")
    ends = _ends(program, new)
    joins = {block: _concatenation(old, end, block) for block, end in ends.items()}
    axes = {op.axis for node in joins.values() if node and isinstance(op := node.op, ops.Concat)}
    axis = axes.pop() if len(axes) == 1 else None
    _require_static(old, new, axis)
    g = Builder(program, program.main.first)
    with g.source(key):
        if axis is None:
            fixed = FixedState(g, key, old.type)
            fixed.replace(Tensor(Builder(program), new))
            old.mlir.replace_all_uses_with(fixed.value.value.mlir)
            return
        length = dims.as_atom(old.shape[axis])
        if not isinstance(length, dims.Symbol):
            raise HexirError(f"axis {axis} of {old.type} grows, so it needs a size that can vary")
        capacity = _capacity(program, length.name, options.context)
        kind = old.type.with_shape((*old.shape[:axis], capacity, *old.shape[axis + 1 :]))
        state = GrowingState(g, key, kind, axis, length.name)
        filled = state.value.value
    states = [state] if program.main in ends else state.split(list(ends))
    for each, (block, end) in zip(states, ends.items(), strict=True):
        if joined := joins[block]:
            whole = each.append(Tensor(Builder(program, joined), joined.operands[1]))
            for position, size in enumerate(joined.result.shape):
                whole = whole.resized(position, size)
            joined.replace(whole.cast(joined.result.dtype).value)
        elif old not in _copies(end):
            g = Builder(program, block.terminator)
            Builder(program, block.first).require(-each.length, _NOT_EMPTY, key, each.length)
            each.append(Tensor(g, end))
    old.mlir.replace_all_uses_with(filled.mlir)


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


def _require_static(old: Value, new: Value, growing_axis: int | None) -> None:
    sizes = [size for axis, size in enumerate(old.shape) if axis != growing_axis]
    if names := sorted(symbol.name for symbol in dims.symbols(sum(sizes))):
        flags = " ".join(f"-dim={name}=N" for name in names)
        why = "only the axis that grows may vary"
        if growing_axis is None:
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
