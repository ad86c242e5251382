"""Fourier transforms, and the mel filter bank."""

from hexir.dialect import ops
from hexir.dialect.dims import Dim
from hexir.dialect.op import require
from hexir.dialect.types import F64
from hexir.frontend.onnx.arguments import Int, Single, Size
from hexir.frontend.onnx.registry import onnx_rule
from hexir.frontend.onnx.stored import dtype_from_onnx
from hexir.frontend.tensorlib.fourier import transform
from hexir.frontend.tensorlib.tensor import Tensor, iota, maximum, where


@onnx_rule("DFT")
def dft_from_axis_one(
    x: Tensor, length: Size | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Tensor:
    return dft(x, length, axis, inverse=inverse, onesided=onesided)


@onnx_rule("DFT", since=20)
def dft(
    x: Tensor, length: Size | None = None, axis: Int = -2, *, inverse: int = 0, onesided: int = 0
) -> Tensor:
    axis, parts = x.axis(axis), x.shape[-1]
    require(axis < x.rank - 1 and parts in (1, 2), f"needs real or complex signals, got {x}")
    if length is None:
        length = 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis]
    result = transform(x.widen(), axis, length, inverse=bool(inverse), onesided=bool(onesided))
    return (result / length if inverse else result).cast(x.dtype)


@onnx_rule("STFT")
def stft(
    signal: Tensor,
    frame_step: Size,
    window: Tensor | None = None,
    frame_length: Size | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    # Exporters leave out the last axis of a real signal.
    signal = signal.unsqueeze(2) if signal.rank == 2 else signal
    whole = signal.shape[1] if window is None else window.shape[0]
    length: Dim = whole if frame_length is None else frame_length
    signal.g.require(frame_step - 1, "frame_step must be positive")
    starts = iota(signal.g, (signal.shape[1] - length) // frame_step + 1) * frame_step
    frames = signal.take(starts.unsqueeze(1) + iota(signal.g, length), 1)
    return dft(frames if window is None else frames * window.unsqueeze(1), onesided=onesided)


@onnx_rule("MelWeightMatrix")
def mel_weight_matrix(
    bands: Size,
    dft_length: Size,
    sample_rate: Single,
    lowest_hertz: Single,
    highest_hertz: Single,
    *,
    output_datatype: int = 1,
) -> Tensor:
    # The mel scale is a multiple of log(1 + f / 700), and the factor cancels.
    low, high = ((f.cast(F64) / 700).apply(ops.Log1p()) for f in (lowest_hertz, highest_hertz))
    mels = low + iota(low.g, bands + 2).cast(F64) * (high - low) / (bands + 2)
    hertz = 700 * mels.apply(ops.Expm1())
    edges = (hertz * (dft_length + 1) / sample_rate.cast(F64)).apply(ops.Floor())
    left, centre, right = (edges.slice(0, start, bands) for start in range(3))
    bins = iota(low.g, dft_length // 2 + 1).cast(F64).unsqueeze(1)
    rising, falling = (bins - left) / (centre - left), (right - bins) / (right - centre)
    weights = where(bins.equals(centre), 1, maximum(where(bins < centre, rising, falling), 0))
    return weights.cast(dtype_from_onnx(output_datatype))
