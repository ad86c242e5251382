"""The cells of RNN, GRU and LSTM, and the loop over time. Inputs come multiplied by their weights."""

from collections.abc import Callable
from dataclasses import dataclass

from hexir.dialect.types import I64
from hexir.frontend.tensorlib.loops import Tensors, scan
from hexir.frontend.tensorlib.tensor import Tensor, clip, where

Activation = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Cell:
    """One direction's recurrent weights, as [hidden, gates * hidden], and its functions.

    The gates are in ONNX's order: update, reset and new; or input, output, forget and candidate.
    """

    recurrence: Tensor
    bias: Tensor
    activations: list[Activation]
    peepholes: Tensor | None = None
    limit: float | None = None
    input_forget: bool = False
    linear_before_reset: bool = True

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


def through_time(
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
