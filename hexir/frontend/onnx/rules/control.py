"""Branches and loops. They run as bytecode, and their bodies as kernels."""

from collections.abc import Sequence

from hexir.dialect.builder import Builder
from hexir.dialect.op import require
from hexir.dialect.types import BOOL
from hexir.frontend.onnx.arguments import Single, Subgraph
from hexir.frontend.onnx.registry import onnx_rule
from hexir.frontend.tensorlib.loops import Carried, Tensors, branch, scan, scan_with_lists
from hexir.frontend.tensorlib.random import Generator
from hexir.frontend.tensorlib.tensor import Tensor, agree, constant, maximum


@onnx_rule("If")
def if_(condition: Single, *, then_branch: Subgraph, else_branch: Subgraph) -> tuple[Carried, ...]:
    return tuple(branch(condition, then_branch, else_branch))


@onnx_rule("Loop")
def loop(
    limit: Single | None = None,
    condition: Single | None = None,
    *initial: Carried,
    g: Builder,
    random: Generator,
    body: Subgraph,
) -> tuple[Carried, ...]:
    require(limit is not None or condition is not None, "it has no trip count and no condition")
    always = constant(g, True, BOOL)

    def counted_step(index: Tensor, *state: Carried) -> tuple[Sequence[Carried], Tensors]:
        with random.iteration(index):
            _, *results = body(index, always, *state)
        return results[: len(state)], _tensors(results[len(state) :])

    def conditional_step(
        index: Tensor, _: Tensor, *state: Carried
    ) -> tuple[Sequence[Carried], Tensors]:
        with random.iteration(index):
            flag, *results = body(index, always, *state)
        (again,) = _tensors([flag])
        again = again.reshape(()) if limit is None else again.reshape(()) & (index + 1 < limit)
        return [again, *results[: len(state)]], _tensors(results[len(state) :])

    if condition is None and limit is not None:
        count = maximum(limit, 0).as_size()
        state, stacks = scan_with_lists(g, initial, counted_step, count)
        return *state, *stacks
    assert condition is not None
    starts = condition if limit is None else condition & (limit > 0)
    (_, *state), stacks = scan_with_lists(g, [starts, *initial], conditional_step)
    return *state, *stacks


@onnx_rule("Scan", since=9)
def scan_(
    *inputs: Tensor,
    g: Builder,
    random: Generator,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: tuple[int, ...] = (),
    scan_input_directions: tuple[int, ...] = (),
    scan_output_axes: tuple[int, ...] = (),
    scan_output_directions: tuple[int, ...] = (),
) -> tuple[Tensor, ...]:
    require(0 < num_scan_inputs <= len(inputs), "num_scan_inputs does not fit its inputs")
    initial, scanned = inputs[:-num_scan_inputs], inputs[-num_scan_inputs:]
    sequences = agree(
        [
            ((x.flip(axis) if backwards else x).moveaxis(axis, 0), 0)
            for x, axis, backwards in _each(scanned, scan_input_axes, scan_input_directions)
        ]
    )

    def step(index: Tensor, *state: Tensor) -> tuple[Tensors, Tensors]:
        with random.iteration(index):
            results = _tensors(body(*state, *(x.take(index) for x in sequences)))
        return results[: len(state)], results[len(state) :]

    state, stacks = scan(g, initial, step, sequences[0].shape[0])
    outputs = _each(stacks, scan_output_axes, scan_output_directions)
    return *state, *((x.flip(0) if back else x).moveaxis(0, axis) for x, axis, back in outputs)


@onnx_rule("Scan", since=8)
def batched_scan(
    sequence_lens: Tensor | None = None,
    *inputs: Tensor,
    g: Builder,
    random: Generator,
    body: Subgraph,
    num_scan_inputs: int,
    directions: tuple[int, ...] = (),
) -> tuple[Tensor, ...]:
    require(sequence_lens is None, "sequence_lens is not supported")

    def one_of_batch(index: Tensor) -> tuple[Tensors, Tensors]:
        rows = (x.take(index) for x in inputs)
        with random.iteration(index):
            return [], scan_(
                *rows,
                g=g,
                random=random,
                body=body,
                num_scan_inputs=num_scan_inputs,
                scan_input_directions=directions,
            )

    return tuple(scan(g, [], one_of_batch, inputs[0].shape[0])[1])


def _tensors(results: Sequence[Carried]) -> Tensors:
    tensors = [x for x in results if isinstance(x, Tensor)]
    require(len(tensors) == len(results), "its body gives a sequence where a tensor is needed")
    return tensors


def _each(
    tensors: Tensors, axes: tuple[int, ...], directions: tuple[int, ...]
) -> list[tuple[Tensor, int, int]]:
    default = (0,) * len(tensors)
    return list(zip(tensors, axes or default, directions or default, strict=True))
