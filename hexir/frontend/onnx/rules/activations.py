"""Activation functions that are not one primitive, and the softmax family."""

from collections.abc import Callable
from typing import Literal

from hexir.dialect import ops
from hexir.frontend.onnx.registry import onnx_rule
from hexir.frontend.tensorlib.indexing import arg_extreme
from hexir.frontend.tensorlib.norms import log_shares
from hexir.frontend.tensorlib.tensor import Tensor, clip, where


@onnx_rule("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return x.apply(ops.LeakyRelu(alpha))


@onnx_rule("PRelu")
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return where(x < 0, x * slope, x)


@onnx_rule("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return x.apply(ops.Elu(alpha))


@onnx_rule("Selu")
def selu(
    x: Tensor, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323
) -> Tensor:
    return gamma * x.apply(ops.Elu(alpha))


@onnx_rule("Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return where(x < 0, alpha * (x / alpha).apply(ops.Expm1()), x)


@onnx_rule("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return where(x > alpha, x, 0)


@onnx_rule("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return clip(alpha * x + beta, 0, 1)


@onnx_rule("HardSwish")
def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x, alpha=1 / 6)


@onnx_rule("Softsign")
def softsign(x: Tensor) -> Tensor:
    return x / (1 + abs(x))


@onnx_rule("Swish")
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return x.apply(ops.Swish()) if alpha == 1 else x * (alpha * x).apply(ops.Sigmoid())


@onnx_rule("Gelu")
def gelu(x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    return x.apply(ops.Gelu(approximate == "tanh"))


@onnx_rule("Softmax", since=13, part_of="hexir.softmax")
def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return x.on_axis(ops.Softmax(), axis)


@onnx_rule("LogSoftmax", since=13)
def log_softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return log_shares(x, axis)


@onnx_rule("Hardmax", since=13)
def hardmax(x: Tensor, *, axis: int = -1) -> Tensor:
    winner = arg_extreme(x, "max", axis).unsqueeze(axis)
    return x.positions(axis).equals(winner).cast(x.dtype)


def _over_trailing_axes(rule: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    """Before opset 13, `axis` and all the axes after it count as one."""

    def old_rule(x: Tensor, *, axis: int | None = None) -> Tensor:
        first = min(1, x.rank) if axis is None else x.axis(axis)
        return rule(x.flatten(first)).reshape(x.shape)

    return old_rule


flat_softmax = onnx_rule("Softmax", part_of="hexir.softmax")(_over_trailing_axes(softmax))
onnx_rule("LogSoftmax")(_over_trailing_axes(log_softmax))
onnx_rule("Hardmax")(_over_trailing_axes(hardmax))
