"""Each ONNX operator as a model of one node, at a size that real networks have."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 23
N = "n"
"""The dynamic size of every case."""


@dataclass(frozen=True)
class Input:
    """Uniform in [low, high). An argument that is an array is a weight instead."""

    shape: tuple[int | str, ...]
    dtype: Any = np.float32
    low: float = -2
    high: float = 2

    def array(self, n: int = 0, seed: int = 0) -> Any:
        shape = [n if size == N else int(size) for size in self.shape]
        numbers = np.random.default_rng(seed).uniform(self.low, self.high, shape)
        return numbers > 0 if self.dtype is bool else numbers.astype(self.dtype)


class Case:
    def __init__(
        self,
        name: str,
        n: int,
        *arguments: Any,
        results: int = 1,
        opset: int = OPSET,
        **attributes: Any,
    ) -> None:
        """`name` is the operator's, and after a space may say which use this is."""
        self.name, self.operator, self.n, self.opset = name, name.split()[0], n, opset
        self.arguments = {f"x{i}": x for i, x in enumerate(arguments)}
        self.results, self.attributes = [f"y{i}" for i in range(results)], attributes

    def inputs(self, n: int) -> dict[str, Any]:
        given = enumerate(self.arguments.items())
        return {name: x.array(n, seed) for seed, (name, x) in given if isinstance(x, Input)}

    def model(self) -> onnx.ModelProto:
        ports, weights = [], []
        for name, x in self.arguments.items():
            if isinstance(x, Input):
                kind = helper.np_dtype_to_tensor_dtype(np.dtype(x.dtype))
                ports.append(helper.make_tensor_value_info(name, kind, x.shape))
            elif x is not None:
                weights.append(numpy_helper.from_array(np.asarray(x), name))
        names = ["" if x is None else name for name, x in self.arguments.items()]
        node = helper.make_node(self.operator, names, self.results, **self.attributes)
        results = list(map(helper.make_empty_tensor_value_info, self.results))
        graph = helper.make_graph([node], self.name, ports, results, weights)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def _floats(*shape: int | str) -> Input:
    return Input(shape)


def _indices(limit: int, *shape: int | str) -> Input:
    return Input(shape, np.int64, 0, limit)


def _weights(*shape: int) -> Any:
    return Input(shape, low=-0.1, high=0.1).array()


f32 = np.float32
ROWS, IMAGE = _floats(N, 768), _floats(1, 64, N, 56)
POSITIVE, FRACTIONS = Input((N, 768), low=1, high=3), Input((N, 768), low=-0.9, high=0.9)
FLAGS, INTEGERS = Input((N, 768), bool), Input((N, 768), np.int32, 1, 1000)
BYTES, BYTE_IMAGE = (Input(x.shape, np.uint8, 0, 256) for x in (ROWS, IMAGE))
SCALE = f32(0.05), np.uint8(120)


def _elementwise() -> Iterator[Case]:
    for names, arguments in {
        "Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish Identity "
        "IsInf IsNaN LeakyRelu Mish Neg Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus "
        "Softsign Tan Tanh ThresholdedRelu Dropout": [ROWS],
        "Acosh Log Reciprocal Sqrt": [POSITIVE],
        "Acos Asin Atanh": [FRACTIONS],
        "Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mul Sub Sum": [ROWS]
        * 2,
        "And Or Xor": [FLAGS] * 2,
        "BitwiseAnd BitwiseOr BitwiseXor Mod": [INTEGERS] * 2,
        "BitwiseNot": [INTEGERS],
        "Not": [FLAGS],
        "Pow": [POSITIVE, ROWS],
        "PRelu": [ROWS, _weights(768)],
        "Clip": [ROWS, f32(0), f32(1)],
        "Where": [FLAGS, ROWS, ROWS],
        "CastLike": [INTEGERS, f32(0)],
        "QuantizeLinear": [ROWS, *SCALE],
        "DequantizeLinear": [BYTES, *SCALE],
    }.items():
        yield from (Case(name, 512, *arguments) for name in names.split())
    yield Case("Cast", 512, ROWS, to=onnx.TensorProto.FLOAT16)
    yield Case("BitShift", 512, BYTES, np.uint8(3), direction="LEFT")
    yield Case("DynamicQuantizeLinear", 512, ROWS, results=3)


def _reductions() -> Iterator[Case]:
    for kind in [
        "L1",
        "L2",
        "LogSum",
        "LogSumExp",
        "Max",
        "Mean",
        "Min",
        "Prod",
        "Sum",
        "SumSquare",
    ]:
        x = Input(ROWS.shape, low=0.9, high=1.1)
        yield Case(f"Reduce{kind}", 512, x, [1])
        yield Case(f"Reduce{kind} of columns", 512, x, [0])
    for name in ("ArgMax", "ArgMin", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization"):
        yield Case(name, 512, ROWS, axis=-1)
        yield Case(f"{name} of channels", 56, IMAGE, axis=1)
    yield Case("ArgMax of logits", 1, _floats(N, 150_000), axis=-1)
    yield Case("CumSum", 512, ROWS, 1)
    yield Case("CumSum of columns", 1000, _floats(N, 1024), 0)
    yield Case("LayerNormalization", 512, ROWS, _weights(768), _weights(768))
    yield Case("RMSNormalization", 512, ROWS, _weights(768))
    channels = [_weights(64) + 1] * 4
    yield Case("BatchNormalization", 56, IMAGE, *channels)
    yield Case("InstanceNormalization", 56, IMAGE, *channels[:2])
    yield Case("GroupNormalization", 56, IMAGE, *channels[:2], num_groups=8)
    yield Case("MeanVarianceNormalization", 56, IMAGE)
    yield Case("LRN", 56, IMAGE, size=5)
    yield Case("NegativeLogLikelihoodLoss", 512, ROWS, _indices(768, N))
    yield Case("SoftmaxCrossEntropyLoss", 512, ROWS, _indices(768, N))


def _searches() -> Iterator[Case]:
    yield Case("TopK", 150_000, _floats(1, N), [50], results=2)
    yield Case("TopK of rows", 512, ROWS, [8], results=2)
    yield Case("TopK of all", 1, _floats(N, 100_000), [100_000], results=2)
    yield Case("Unique", 50_000, _indices(30_000, N), results=4)
    yield Case("NonZero", 512, FLAGS)
    yield Case("Compress", 512, ROWS, Input((N,), bool), axis=0)
    boxes = Input((1, N, 4), low=1, high=100)
    for use, classes, least in (("few", 80, 0.9995), ("many", 1, 0.5)):
        scores = Input((1, classes, N), low=0, high=1)
        limits = [300], [f32(0.5)], [f32(least)]
        yield Case(f"NonMaxSuppression of {use}", 8400, boxes, scores, *limits)


def _movement() -> Iterator[Case]:
    yield Case("Concat", 512, ROWS, ROWS, axis=1)
    yield Case("Split", 512, ROWS, results=3, axis=1, num_outputs=3)
    yield Case("Slice", 512, ROWS, [0], [384], [1])
    yield Case("Slice by steps", 56, IMAGE, [0, 1], [1 << 30] * 2, [2, 3], [2, 2])
    yield Case("Transpose", 512, ROWS)
    yield Case("Transpose of heads", 512, _floats(1, N, 12, 64), perm=[0, 2, 1, 3])
    yield Case("Transpose of channels", 56, IMAGE, perm=[0, 2, 3, 1])
    yield Case("Reshape", 512, ROWS, [-1, 64])
    yield Case("Flatten", 56, IMAGE)
    yield Case("Squeeze", 56, IMAGE, [0])
    yield Case("Unsqueeze", 512, ROWS, [0])
    yield Case("Expand", 512, _floats(N, 1), [1, 768])
    yield Case("Tile", 512, _floats(N, 96), [1, 8])
    yield Case("Trilu", 512, ROWS)
    yield Case("EyeLike", 512, ROWS)
    yield Case("OneHot", 512, _indices(768, N), 768, f32([0, 1]))
    yield Case("CenterCropPad", 56, IMAGE, [48], axes=[3])
    for mode in ("constant", "reflect", "edge"):
        yield Case(f"Pad {mode}", 56, IMAGE, [0, 0, 1, 1] * 2, mode=mode)
    yield Case("DepthToSpace", 56, IMAGE, blocksize=2)
    yield Case("SpaceToDepth", 56, IMAGE, blocksize=2)
    yield Case("ReverseSequence", 128, _floats(N, 8, 256), _indices(128, 8))
    yield Case("Gather", 512, _weights(30_000, 768), _indices(30_000, N))
    yield Case("Gather of columns", 512, ROWS, _indices(768, 768), axis=1)
    yield Case("GatherElements", 512, ROWS, _indices(768, N, 768), axis=1)
    yield Case("GatherND", 512, _floats(64, 64, 768), _indices(64, N, 2))
    updates = _indices(768, N, 64), _floats(N, 64)
    yield Case("ScatterElements", 512, ROWS, *updates, axis=1, reduction="add")
    yield Case("ScatterND", 512, ROWS, np.arange(0, 512, 8)[:, None], _floats(64, 768))
    yield Case("Col2Im", 1, _floats(N, 144, 2916), [56, 56], [3, 3])


def _images() -> Iterator[Case]:
    same = {"pads": [1] * 4}
    yield Case("Conv", 56, IMAGE, _weights(64, 64, 3, 3), _weights(64), **same)
    yield Case("Conv 1x1", 56, IMAGE, _weights(256, 64, 1, 1))
    yield Case("Conv of colours", 224, _floats(1, 3, N, 224), _weights(32, 3, 3, 3), strides=[2, 2])
    yield Case("Conv depthwise", 56, IMAGE, _weights(64, 1, 3, 3), group=64, **same)
    yield Case("Conv in groups", 56, IMAGE, _weights(64, 8, 3, 3), group=8, **same)
    yield Case("Conv of sound", 4000, _floats(1, 64, N), _weights(64, 64, 7), dilations=[3])
    yield Case("ConvTranspose", 56, IMAGE, _weights(64, 32, 4, 4), strides=[2, 2], **same)
    yield Case(
        "ConvTranspose of sound", 500, _floats(1, 256, N), _weights(256, 128, 16), strides=[8]
    )
    filter = Input((64, 64, 3, 3), np.int8, -64, 64).array()
    yield Case("ConvInteger", 56, BYTE_IMAGE, filter, SCALE[1], **same)
    yield Case("QLinearConv", 56, BYTE_IMAGE, *SCALE, filter, f32(1e-3), np.int8(0), *SCALE, **same)
    for name in ("MaxPool", "AveragePool", "LpPool"):
        yield Case(name, 56, IMAGE, kernel_shape=[3, 3], strides=[2, 2], **same)
    for name in ("GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"):
        yield Case(name, 56, IMAGE, opset=21)
    for mode in ("nearest", "linear", "cubic"):
        yield Case(f"Resize {mode}", 56, IMAGE, None, f32([1, 1, 2, 2]), mode=mode)
    yield Case(
        "Resize down",
        512,
        _floats(1, 3, N, 512),
        None,
        f32([1, 1, 0.4, 0.4]),
        mode="linear",
        antialias=1,
    )
    yield Case("Upsample", 56, IMAGE, f32([1, 1, 2, 2]), opset=9)
    yield Case("GridSample", 56, _floats(1, 64, 56, 56), Input((1, N, 56, 2), low=-1, high=1))
    yield Case("AffineGrid", 1, _floats(1, 2, 3), [1, 3, 224, 224])
    regions = Input((N, 4), low=0, high=56), _indices(1, N)
    sizes = {"output_height": 7, "output_width": 7, "sampling_ratio": 2, "opset": 21}
    yield Case("RoiAlign", 100, _floats(1, 64, 56, 56), *regions, **sizes)


def _products() -> Iterator[Case]:
    yield Case("MatMul", 128, ROWS, _weights(768, 768))
    yield Case("MatMul of inputs", 12, _floats(N, 128, 64), _floats(N, 64, 128))
    yield Case("Gemm", 1, ROWS, _weights(3072, 768), _weights(3072), transB=1)
    yield Case("Einsum", 12, *[_floats(N, 128, 64)] * 2, equation="hqd,hkd->hqk")
    matrix = Input((768, 768), np.int8, -64, 64).array()
    yield Case("MatMulInteger", 128, BYTES, matrix, SCALE[1])
    yield Case("QLinearMatMul", 128, BYTES, *SCALE, matrix, f32(1e-3), np.int8(0), *SCALE)
    yield Case("Attention", 1, *[_floats(N, 12, 128, 64)] * 3, is_causal=1)
    angles = _weights(128, 32), _weights(128, 32), _indices(128, N, 128)
    yield Case("RotaryEmbedding", 1, _floats(N, 12, 128, 64), *angles)
    yield Case("Det", 1000, _floats(N, 3, 3))
    for name, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        cell = _weights(1, gates * 256, 128), _weights(1, gates * 256, 256) / 4
        yield Case(name, 100, _floats(N, 1, 128), *cell, hidden_size=256)
        yield Case(f"{name} of a batch", 20, _floats(N, 16, 128), *cell, hidden_size=256)
    yield Case("DFT", 64, _floats(N, 1024, 2))
    yield Case("STFT", 132_300, _floats(1, N, 1), 512, _weights(2048))
    yield Case("STFT of speech", 48_000, _floats(1, N, 1), 160, _weights(400))


def cases() -> list[Case]:
    families = _elementwise, _reductions, _searches, _movement, _images, _products
    return [case for family in families for case in family()]
