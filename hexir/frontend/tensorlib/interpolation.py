"""The filters that resizing and sampling weigh neighbours by."""

from hexir.frontend.tensorlib.tensor import Tensor, maximum, where


def neighbour_weights(distance: Tensor, cubic: float | None) -> Tensor:
    """A triangle, or Keys' cubic with that coefficient."""
    d = abs(distance)
    if cubic is None:
        return maximum(1 - d, 0)
    near = ((cubic + 2) * d - (cubic + 3)) * d * d + 1
    far = (((d - 5) * d + 8) * d - 4) * cubic
    return where(d <= 1, near, where(d < 2, far, 0))
