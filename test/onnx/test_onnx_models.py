"""Real models against ONNX Runtime. Those that must be exported run where they are at hand."""

import itertools
import runpy
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_support import assert_close, onnx_runtime, parse, random_array

import hexir

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).resolve().parents[2]
LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
TOLERANCE = 1e-4


def sentences(batch, length):
    """Random tokens; every row but the first is padded."""
    generator = np.random.default_rng(length)
    tokens = generator.integers(1000, 30000, (batch, length))
    lengths = [length, *generator.integers(1, length + 1, batch - 1)]
    mask = (np.arange(length) < np.array(lengths)[:, None]).astype(np.int64)
    return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}


def images(module):
    return {port.name: random_array(port.shape) for port in module.inputs}


@pytest.fixture(scope="module")
def compiled(model_path):
    return cache(lambda name: hexir.compile(model_path(name), cpu="native"))


@pytest.fixture
def through_the_tools(hexir_cli, hexir_run, tmp_path):
    def run(model, inputs, *flags, device="cpu", env=None):
        hexir_cli(model, "-emit=hxb", "-cpu=native", "-o", tmp_path / "model.hxb", *flags)
        for name, x in inputs.items():
            np.save(tmp_path / f"{name}.npy", x)
        given = [f"--input={name}={tmp_path / name}.npy" for name in inputs]
        folder = tmp_path / "results"
        folder.mkdir()
        arguments = [f"--device={device}", f"--output-dir={folder}", *given]
        hexir_run(tmp_path / "model.hxb", *arguments, env=env)
        return {path.stem: np.load(path) for path in folder.iterdir()}

    return run


@pytest.mark.models
def test_minilm_through_hexir_run(model_path, through_the_tools):
    inputs, sizes = sentences(1, 128), ["-dim=batch_size=1", "-dim=sequence_length=128"]
    results = through_the_tools(model_path("minilm"), inputs, *sizes)
    assert_close(results, onnx_runtime(model_path("minilm"), inputs), TOLERANCE)


@pytest.mark.models
def test_minilm_with_its_products_on_simulated_cuda(model_path, through_the_tools, cuda_sim):
    inputs, sizes = sentences(1, 128), ["-dim=batch_size=1", "-dim=sequence_length=128"]
    flags = [*sizes, "-placement=hexir.linear=cuda"]
    path = model_path("minilm")
    results = through_the_tools(path, inputs, *flags, device="cuda", env=cuda_sim.environment())
    assert_close(results, onnx_runtime(path, inputs), TOLERANCE)


@pytest.mark.models
def test_resnet50_through_hexir_run(model_path, through_the_tools):
    inputs = {"pixel_values": random_array((1, 3, 224, 224))}
    results = through_the_tools(model_path("resnet50"), inputs)
    assert_close(results, onnx_runtime(model_path("resnet50"), inputs), TOLERANCE)


@pytest.mark.models
def test_one_minilm_module_serves_every_size(model_path, compiled):
    for size in [(1, 1), (1, 7), (3, 2), (1, 77), (5, 33), (8, 512)]:
        inputs = sentences(*size)
        expected = onnx_runtime(model_path("minilm"), inputs)
        assert_close(compiled("minilm").run(inputs), expected, TOLERANCE)
    with pytest.raises(hexir.HexirError, match="sequence_length"):
        compiled("minilm").run(sentences(1, 513))


@pytest.mark.models
def test_int8_minilm_loses_no_more_than_under_onnx_runtime(model_path, compiled):
    inputs = sentences(4, 128)
    (exact,) = onnx_runtime(model_path("minilm"), inputs).values()
    (theirs,) = onnx_runtime(model_path("minilm_int8"), inputs, optimise=True).values()
    (ours,) = compiled("minilm_int8").run(inputs).values()
    assert np.linalg.norm(ours - exact) <= 1.2 * np.linalg.norm(theirs - exact)


@pytest.mark.models
@pytest.mark.parametrize("name", ["whisper_encoder", "detr"])
def test_exported_models(model_path, name):
    module = hexir.compile(model_path(name), cpu="native")
    inputs = images(module)
    assert_close(module.run(inputs), onnx_runtime(model_path(name), inputs), TOLERANCE)


@pytest.mark.parametrize("path", sorted(LIGHT.glob("*.onnx")), ids=lambda path: path.stem)
def test_light_models(path):
    module = hexir.compile(path, cpu="native")
    inputs = images(module)
    assert_close(module.run(inputs), onnx_runtime(path, inputs), TOLERANCE)


def generate(module, prompt, count):
    example = runpy.run_path(str(CHECKOUT / "examples/generate_text.py"))
    return list(itertools.islice(example["generate"](module, prompt), count))


@pytest.mark.models
def test_greedy_generation_gives_the_tokens_of_transformers(compiled):
    # "The history of the compiler begins with", and what `generate(do_sample=False)` adds to it.
    prompt = "464 2106 286 262 17050 6140 351"
    expected = (
        "262 9793 286 262 17050 11 543 373 5495 287 262 1903 21489 82 13 383 "
        "17050 373 3562 284 307 257 517 6942 17050 11 290 284 307 517 6942 13"
    )
    tokens = generate(compiled("distilgpt2_decoder"), list(map(int, prompt.split())), 32)
    assert " ".join(map(str, tokens)) == expected


def test_a_decoder_keeps_its_past_on_its_device(device):
    model = parse(
        """(int64[1, n] input_ids, float[1, 1, p, 8] past_key_values_0) => (logits, present_0) {
            x = Gather(table, input_ids)
            q = Unsqueeze(x, one)
            y, present_0, values = Attention<is_causal = 1>(
                q, q, q, , past_key_values_0, past_key_values_0)
            mixed = Squeeze(y, one)
            logits = MatMul(mixed, head)
        }""",
        opset=23,
        one=[1],
        table=random_array((50, 8)),
        head=random_array((8, 50), seed=1),
    )
    tokens, no_past = [3, 1, 4], np.zeros((1, 1, 0, 8), np.float32)
    for _ in range(8):
        whole = onnx_runtime(model, {"input_ids": np.array([tokens]), "past_key_values_0": no_past})
        tokens.append(int(whole["logits"][0, -1].argmax()))
    module = hexir.compile(model, placement=f"*={device}", cpu="native")
    assert generate(module, tokens[:3], 8) == tokens[3:]
    first = {"input_ids": np.array([[3]]), "past_key_values_0": no_past}
    assert module.run(first, keep_on_device=True)["present_0"].device.startswith(device)
