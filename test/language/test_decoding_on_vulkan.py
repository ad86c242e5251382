"""A quantised model on Vulkan, against the CPU with the weights that the codes stand for."""

import gguf
import pytest
from tiny_models import logits_of, random_tensors, write_folder

import hexir
from hexir.targets.vulkan import kernels

from conformance.tolerances import assert_close


def rounded(x):
    kind = gguf.GGMLQuantizationType.Q4_0
    return gguf.dequantize(gguf.quantize(x, kind), kind) if x.ndim == 2 else x


@pytest.mark.parametrize(
    ("subgroup", "length"), [(8, 4), pytest.param(1, 600, marks=pytest.mark.slow)]
)
def test_vulkan_generates_what_the_cpu_does(vulkan, tmp_path, monkeypatch, subgroup, length):
    """The long prompt is multiplied in tiles, and blocks then split its keys."""
    monkeypatch.setattr(kernels, "_SUBGROUP", subgroup)  # Lavapipe's have 8 threads.
    folder = write_folder(tmp_path, {name: rounded(x) for name, x in random_tensors().items()})
    options = {"cpu": "native", "dims": {"context": 2 * length}}
    cpu = hexir.compile(folder, **options).session()
    options |= {"placement": "*=vulkan", "device": "vulkan", "quantize": "q4_0"}
    gpu = hexir.compile(folder, **options).session()
    tokens = [n * 7 % 256 for n in range(length)]
    for _ in range(4):
        expected, found = logits_of(cpu, tokens), logits_of(gpu, tokens)
        assert_close(found, expected, 2e-3)
        tokens = [expected.argmax()]
        assert found.argmax() == tokens[0]
