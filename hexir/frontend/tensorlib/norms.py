"""What normalisations share."""

from hexir.dialect import ops
from hexir.frontend.tensorlib.tensor import Tensor, where


def moments(x: Tensor, *axes: int) -> tuple[Tensor, Tensor]:
    """The mean and the variance, with the axes kept."""
    mean = x.mean(*axes, keepdims=True)
    centred = x - mean
    return mean, (centred * centred).mean(*axes, keepdims=True)


def standardised(x: Tensor, first_axis: int, epsilon: float) -> Tensor:
    """Mean 0 and variance 1 over the axes from `first_axis` on."""
    rows = x.flatten(first_axis)
    return rows.apply(ops.LayerNorm(epsilon), x.like(1), x.like(0)).reshape(x.shape)


def log_shares(x: Tensor, axis: int) -> Tensor:
    """The log of a softmax. Along an inner axis it is spelled out, so that vectors run across it."""
    if x.axis(axis) == x.rank - 1:
        return x.apply(ops.LogSoftmax())
    shifted = x - x.max(axis, keepdims=True)
    # The peak's own 1 stays out of the sum, where it would round a small rest away.
    is_peak = shifted.equals(0)
    rest = where(is_peak, 0, shifted.apply(ops.Exp())).sum(axis, keepdims=True)
    ties = is_peak.cast(x.dtype).sum(axis, keepdims=True) - 1
    return shifted - (rest + ties).apply(ops.Log1p())
