"""RNN, GRU and LSTM: one product for all the inputs, then a loop over time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from hexir.dialect import ops
from hexir.dialect.op import require
from hexir.dialect.types import I64
from hexir.frontend.onnx.registry import onnx_rule
from hexir.frontend.onnx.rules import activations as unary
from hexir.frontend.tensorlib.loops import Tensors, scan
from hexir.frontend.tensorlib.tensor import Tensor, clip, stack, where

Direction = Literal["forward", "reverse", "bidirectional"]
Activation = Callable[[Tensor], Tensor]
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


@dataclass(frozen=True)
class _Cell:
    """One direction's recurrent weights, as [hidden, gates * hidden], and its functions."""

    recurrence: Tensor
    bias: Tensor
    peepholes: Tensor | None
    activations: list[Activation]
    limit: float | None
    input_forget: bool
    linear_before_reset: bool

    def activate(self, which: int, x: Tensor) -> Tensor:
        return self.activations[which](
            x if self.limit is None else clip(x, -self.limit, self.limit)
        )

    def rnn(self, fed: Tensor, hidden: Tensor) -> Tensors:
        return [self.activate(0, fed + (hidden @ self.recurrence + self.bias))]

    def gru(self, fed: Tensor, hidden: Tensor) -> Tensors:
        size = hidden.shape[1]
        fed_update, fed_reset, fed_new = fed.split(1, 3)
        width = 3 * size if self.linear_before_reset else 2 * size
        mixed = hidden @ self.recurrence.slice(1, 0, width) + self.bias.slice(0, 0, width)
        update = self.activate(0, fed_update + mixed.slice(1, 0, size))
        reset = self.activate(0, fed_reset + mixed.slice(1, size, size))
        if self.linear_before_reset:
            kept = reset * mixed.slice(1, 2 * size, size)
        else:
            kept = (reset * hidden) @ self.recurrence.split(1, 3)[2] + self.bias.split(0, 3)[2]
        return [(1 - update) * self.activate(1, fed_new + kept) + update * hidden]

    def lstm(self, fed: Tensor, hidden: Tensor, memory: Tensor) -> Tensors:
        *gates, candidate = (fed + (hidden @ self.recurrence + self.bias)).split(1, 4)

        def gate(which: int, seen: Tensor) -> Tensor:
            if self.peepholes is None:
                return self.activate(0, gates[which])
            return self.activate(0, gates[which] + self.peepholes.split(0, 3)[which] * seen)

        admit = gate(0, memory)
        forget = 1 - admit if self.input_forget else gate(2, memory)
        memory = forget * memory + admit * self.activate(1, candidate)
        return gate(1, memory) * self.activations[2](memory), memory


def _through_time(
    step: Callable[..., Tensors], fed: Tensor, state: Tensors, lengths: Tensor | None, reverse: bool
) -> list[Tensor]:
    """Every hidden state, and the last state. Past its length, a row rests and gives zeros."""
    count = fed.shape[0]

    # The loop carries 16-bit floats as f32, or it would round them at each step.
    def body(index: Tensor, *old: Tensor) -> tuple[Tensors, Tensors]:
        time = -index + (count - 1) if reverse else index
        new = [x.widen() for x in step(fed.take(time), *(x.cast(fed.dtype) for x in old))]
        if lengths is None:
            return new, new[:1]
        active = time < lengths.cast(I64).unsqueeze(1)
        kept = [where(active, a, b) for a, b in zip(new, old, strict=True)]
        return kept, [where(active, new[0], 0)]

    last, (every,) = scan(fed.g, [x.widen() for x in state], body, count)
    return [x.cast(fed.dtype) for x in (every.flip(0) if reverse else every, *last)]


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
            cell = _Cell(
                recurrence.at(0, side).T,
                hidden_bias,
                None if peepholes is None else peepholes.at(0, side),
                functions[side * len(defaults) :],
                clip,
                bool(input_forget),
                bool(linear_before_reset),
            )
            fed = x @ weights.at(0, side).T + input_bias
            state = [each.at(0, side) for each in initial]
            runs.append(_through_time(partial(advance, cell), fed, state, lengths, reverse))
        every, *last = zip(*runs, strict=True)
        return stack(every, 1).moveaxis(2, 0 if layout else 2), *(stack(s, layout) for s in last)

    return rule


onnx_rule("RNN")(_recurrent(_Cell.rnn, 1, ("Tanh",)))
onnx_rule("GRU")(_recurrent(_Cell.gru, 1, ("Sigmoid", "Tanh")))
lstm = onnx_rule("LSTM")(_recurrent(_Cell.lstm, 2, ("Sigmoid", "Tanh", "Tanh")))
