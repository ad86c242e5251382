"""The modules in version1/, with inputs, and the results that NumPy gives for them."""

from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

FOLDER = Path(__file__).parent / "version1"


@dataclass(frozen=True)
class Case:
    name: str
    inputs: dict
    expected: dict
    gpus: tuple = ()
    printed: str = ""

    @property
    def path(self):
        return FOLDER / f"{self.name}.hxb"

    def check(self, results):
        assert list(results) == list(self.expected)
        for name, expected in self.expected.items():
            assert (results[name].dtype, results[name].shape) == (expected.dtype, expected.shape)
            got, expected = (array.astype(np.float64) for array in (results[name], expected))
            np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-7, err_msg=name)

    def arguments(self, folder):
        """For hexir-run, which is to leave the results in `folder`."""
        for name, array in self.inputs.items():
            np.save(folder / f"input {name}.npy", array)
        inputs = (f"--input={name}={folder}/input {name}.npy" for name in self.inputs)
        return self.path, *inputs, f"--output-dir={folder}"

    def check_folder(self, folder):
        results = {name: np.load(folder / f"{name}.npy") for name in self.expected}
        # NumPy loads bfloat16 as two bytes of no type.
        self.check(
            {n: a.view(ml_dtypes.bfloat16) if a.dtype == "V2" else a for n, a in results.items()}
        )


def eighths(*shape):
    """Their sums and products are exact in any order."""
    return ((np.arange(np.prod(shape)) * 37 % 17 - 8) / 8).astype(np.float32).reshape(shape)


def _softmax(x):
    powers = np.exp(x.astype(np.float64))
    return powers / powers.sum(axis=-1, keepdims=True)


def _every_opcode():
    x = eighths(2, 4)
    printed = "-2 8\n2 3\n1.062500 10.625000\n10.000000 20.000000 30.000000 40.000000 50.000000\n"
    return Case("every_opcode", {"x": x, "times": np.array(3)}, {"y": 8 * x}, ("cuda",), printed)


def _layer(device, n):
    x, w, rows = eighths(n, 40), eighths(40, 24), np.arange(n) * 3 % 8 - 4
    table = np.float32([[0, 1, 2], [10, 11, 12], [20, 21, 22], [30, 31, 32]])
    scores = _softmax(np.maximum(x @ w + 0.5, 0)).astype(np.float32)
    inputs, expected = {"x": x, "w": w, "rows": rows}, {"scores": scores, "picked": table[rows]}
    return Case(f"layer_{device}", inputs, expected, () if device == "cpu" else (device,))


def _control(times, negate):
    x = np.float32([0, 1.5, 0, -2, 3])
    inputs = {"x": x, "times": np.array(times), "negate": np.array(negate)}
    y = x * (-1 if negate else 1) * 2**times
    return Case("control", inputs, {"y": y, "places": np.array([[1, 3, 4]])}, ("cuda",))


def _plans():
    inputs = {"large": eighths(70, 70), "small": eighths(5, 5)}
    return Case("plans", inputs, {f"{name}_square": x @ x for name, x in inputs.items()}, ("cuda",))


def _textures():
    x = eighths(5, 8)
    y = np.log(_softmax(_softmax(np.abs(x)) ** 2)).astype(np.float32)
    return Case("textures", {"x": x}, {"y": y}, ("cuda", "vulkan"))


def _types():
    x = np.int32([0, 1, 100])
    names = [
        "bool",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint8",
        "uint16",
        "uint32",
        "uint64",
        "float16",
        "bfloat16",
    ]
    dtypes = {name: name for name in names} | {"float": "float32", "double": "float64"}
    return Case(
        "types", {"x": x}, {f"as_{name}": x.astype(dtype) for name, dtype in dtypes.items()}
    )


CASES = [
    _every_opcode(),
    *(_layer(device, n) for device in ("cpu", "cuda", "vulkan") for n in (37, 0)),
    _control(3, negate=True),
    _control(0, negate=False),
    _plans(),
    _textures(),
    _types(),
]


def case_of(name):
    return next(case for case in CASES if case.name == name)
