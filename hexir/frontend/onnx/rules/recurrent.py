"""RNN, GRU and LSTM: one product for all the inputs, then a loop over time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Literal

from hexir.dialect import ops
from hexir.dialect.op import require
from hexir.frontend.onnx.registry import onnx_rule
from hexir.frontend.onnx.rules import activations as unary
from hexir.frontend.tensorlib.loops import Tensors
from hexir.frontend.tensorlib.recurrent import Activation, Cell, through_time
from hexir.frontend.tensorlib.tensor import Tensor, stack

Direction = Literal["forward", "reverse", "bidirectional"]
Numbers = tuple[float, ...]


def _affine(x: Tensor, *, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return alpha * x + beta


def _scaled_tanh(x: Tensor, *, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    return alpha * (beta * x).apply(ops.Tanh())


# Each activation, and how many of alpha and beta it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], int]] = {
    "relu": (lambda x: x.apply(ops.Relu()), 0),
    "tanh": (lambda x: x.apply(ops.Tanh()), 0),
    "sigmoid": (lambda x: x.apply(ops.Sigmoid()), 0),
    "softplus": (lambda x: x.apply(ops.Softplus()), 0),
    "softsign": (unary.softsign, 0),
    "leakyrelu": (unary.leaky_relu, 1),
    "thresholdedrelu": (unary.thresholded_relu, 1),
    "elu": (unary.elu, 1),
    "affine": (_affine, 2),
    "scaledtanh": (_scaled_tanh, 2),
    "hardsigmoid": (unary.hard_sigmoid, 2),
}


def _activations(names: Sequence[str], alphas: Numbers, betas: Numbers) -> Iterator[Activation]:
    """The alphas and betas go, in order, to those that take one."""
    supply = {"alpha": list(alphas), "beta": list(betas)}
    for name in names:
        require(name.lower() in _ACTIVATIONS, f"the activation '{name}' is not supported")
        function, count = _ACTIVATIONS[name.lower()]
        yield partial(function, **{k: supply[k].pop(0) for k in list(supply)[:count] if supply[k]})


def _recurrent(
    advance: Callable[..., Tensors], states: int, defaults: tuple[str, ...]
) -> Callable[..., tuple[Tensor, ...]]:
    def rule(
        x: Tensor,
        weights: Tensor,
        recurrence: Tensor,
        bias: Tensor | None = None,
        lengths: Tensor | None = None,
        initial_hidden: Tensor | None = None,
        initial_memory: Tensor | None = None,
        peepholes: Tensor | None = None,
        *,
        direction: Direction = "forward",
        layout: Literal[0, 1] = 0,
        hidden_size: int | None = None,
        activations: tuple[str, ...] = (),
        activation_alpha: Numbers = (),
        activation_beta: Numbers = (),
        clip: float | None = None,
        input_forget: int = 0,
        linear_before_reset: int = 0,
    ) -> tuple[Tensor, ...]:
        reverses = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[
            direction
        ]
        sides, width, size = recurrence.shape
        require(sides == len(reverses), f"{recurrence} does not fit the direction '{direction}'")
        require(hidden_size in (None, size), f"hidden_size is not that of {recurrence}")
        names = activations or defaults * len(reverses)
        functions = list(_activations(names, activation_alpha, activation_beta))
        x = x.moveaxis(layout, 0)
        zeros = x.like(0).broadcast((sides, x.shape[1], size))
        initial = [
            zeros if given is None else given.moveaxis(layout, 0).broadcast(zeros.shape)
            for given in (initial_hidden, initial_memory)[:states]
        ]
        bias = x.like(0).broadcast((sides, 2 * width)) if bias is None else bias
        runs = []
        for side, reverse in enumerate(reverses):
            input_bias, hidden_bias = bias.at(0, side).split(0, 2)
            cell = Cell(
                recurrence.at(0, side).T,
                hidden_bias,
                functions[side * len(defaults) :],
                None if peepholes is None else peepholes.at(0, side),
                clip,
                bool(input_forget),
                bool(linear_before_reset),
            )
            fed = x @ weights.at(0, side).T + input_bias
            state = [each.at(0, side) for each in initial]
            runs.append(through_time(partial(advance, cell), fed, state, lengths, reverse))
        every, *last = zip(*runs, strict=True)
        return stack(every, 1).moveaxis(2, 0 if layout else 2), *(stack(s, layout) for s in last)

    return rule


onnx_rule("RNN")(_recurrent(Cell.rnn, 1, ("Tanh",)))
onnx_rule("GRU")(_recurrent(Cell.gru, 1, ("Sigmoid", "Tanh")))
lstm = onnx_rule("LSTM")(_recurrent(Cell.lstm, 2, ("Sigmoid", "Tanh", "Tanh")))
