"""Operators that draw random numbers. Their `seed` fixes those of a session's first run."""

from onnx import TensorProto

from hexir.dialect import ops
from hexir.dialect.dims import Shape
from hexir.dialect.op import require
from hexir.dialect.types import F32, DType
from hexir.frontend.onnx.registry import onnx_rule
from hexir.frontend.onnx.stored import dtype_from_onnx
from hexir.frontend.tensorlib.indexing import arg_extreme
from hexir.frontend.tensorlib.random import Generator
from hexir.frontend.tensorlib.tensor import Tensor


def _dtype(code: int | None, default: DType = F32) -> DType:
    return default if code is None else dtype_from_onnx(code)


@onnx_rule("RandomUniformLike")
@onnx_rule("RandomUniform")
def random_uniform(
    like: Tensor | None = None,
    *,
    random: Generator,
    shape: Shape = (),
    dtype: int | None = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    shape, default = (shape, F32) if like is None else (like.shape, like.dtype)
    return (random.uniform(shape, seed) * (high - low) + low).cast(_dtype(dtype, default))


@onnx_rule("RandomNormalLike")
@onnx_rule("RandomNormal")
def random_normal(
    like: Tensor | None = None,
    *,
    random: Generator,
    shape: Shape = (),
    dtype: int | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    shape, default = (shape, F32) if like is None else (like.shape, like.dtype)
    return (random.normal(shape, seed) * scale + mean).cast(_dtype(dtype, default))


@onnx_rule("Bernoulli")
def bernoulli(
    chances: Tensor, *, random: Generator, dtype: int | None = None, seed: float | None = None
) -> Tensor:
    hits = random.uniform(chances.shape, seed) < chances.cast(F32)
    return hits.cast(_dtype(dtype, chances.dtype))


@onnx_rule("Multinomial")
def multinomial(
    logits: Tensor,
    *,
    random: Generator,
    sample_size: int = 1,
    dtype: int = TensorProto.INT32,
    seed: float | None = None,
) -> Tensor:
    """The greatest logit after Gumbel noise is added."""
    require(logits.rank == 2, f"needs a row of logits for each of a batch, got {logits}")
    uniform = random.uniform((logits.shape[0], sample_size, logits.shape[1]), seed)
    noise = -(-(uniform + 2.0**-26).apply(ops.Log())).apply(ops.Log())  # Finite even for 0.
    return arg_extreme(logits.cast(F32).unsqueeze(1) + noise, "max", 2).cast(_dtype(dtype))
