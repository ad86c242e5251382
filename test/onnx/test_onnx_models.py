"""Real models on real inputs, against ONNX Runtime. `bench/models.py` exports the unpublished ones."""

import itertools
import runpy
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import hexir

from support import real_inputs
from support.onnx_models import assert_close, onnx_runtime, parse, random_array
from support.paths import CHECKOUT
from support.real_inputs import photograph, sentences

pytestmark = pytest.mark.slow

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
TOLERANCE = 1e-4
# Four steps of f16, for a logit between 16 and 32.
NEAR_TIE = 4 / 64
STATE = "past_key_values*=present*"


@pytest.fixture(scope="module")
def compiled(model_path):
    return cache(lambda name, **options: hexir.compile(model_path(name), cpu="native", **options))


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
    path, inputs = model_path("resnet50"), photograph()
    results = through_the_tools(path, inputs)
    assert_close(results, onnx_runtime(path, inputs), TOLERANCE)
    assert real_inputs.labels(real_inputs.RESNET)[results["logits"].argmax()].endswith(" cat")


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
def test_detr_finds_the_cat(model_path):
    path, inputs = (
        model_path("detr"),
        photograph(real_inputs.DETR, size={"height": 480, "width": 640}),
    )
    results = hexir.compile(path, cpu="native").run(inputs)
    assert_close(results, onnx_runtime(path, inputs), TOLERANCE)
    # The last class stands for no object.
    found = set(results["logits"][0].argmax(-1)) - {results["logits"].shape[-1] - 1}
    assert "cat" in {real_inputs.labels(real_inputs.DETR)[label] for label in found}


@pytest.mark.models
def test_whisper_hears_what_is_said(model_path, tmp_path):
    said, recording = "Hello, how are you today?", tmp_path / "speech.wav"
    subprocess.run(["espeak-ng", "-ven-us", "-s140", "-w", recording, said], check=True)
    example = runpy.run_path(str(CHECKOUT / "examples/transcribe.py"))
    samples = example["read_recording"](recording)
    # A second window, which must start from fresh state.
    windows = np.pad(samples, (0, example["WINDOW"] - len(samples))), samples[: len(samples) // 3]
    (folder,) = {model_path(name).parent for name in ("whisper_encode", "whisper_decode")}
    texts = list(example["transcribe"](folder, np.concatenate(windows)))
    assert texts == real_inputs.transcripts(windows)
    assert texts[0] == said


@pytest.mark.parametrize("path", sorted(LIGHT.glob("*.onnx")), ids=lambda path: path.stem)
def test_light_models(path):
    module = hexir.compile(path, cpu="native")
    inputs = {port.name: random_array(port.shape) for port in module.inputs}
    assert_close(module.run(inputs), onnx_runtime(path, inputs), TOLERANCE)


def generate(module, prompt, count):
    example = runpy.run_path(str(CHECKOUT / "examples/generate_text.py"))
    return list(itertools.islice(example["generate"](module, prompt), count))


def logits_along(path, prompt, tokens):
    """ONNX Runtime's logits at each step, when it is made to go on with these tokens."""
    session = onnxruntime.InferenceSession(path)
    ports = session.get_inputs()[1:]
    dtype = np.float16 if "float16" in ports[0].type else np.float32
    past = [np.zeros((*port.shape[:2], 0, port.shape[3]), dtype) for port in ports]
    for new in [prompt, *([token] for token in tokens[:-1])]:
        inputs = {port.name: x for port, x in zip(ports, past, strict=True)}
        logits, *past = session.run(None, {"input_ids": np.array([new]), **inputs})
        yield logits[0, -1].astype(np.float32)


@pytest.mark.models
def test_greedy_generation_gives_the_tokens_of_transformers(model_path, compiled):
    path, tokenizer = model_path("distilgpt2_decoder"), real_inputs.tokenizer(real_inputs.GPT2)
    prompt = tokenizer.encode("The history of the compiler begins with")
    tokens = generate(compiled("distilgpt2_decoder", state=STATE), prompt, 32)
    assert tokens == [logits.argmax() for logits in logits_along(path, prompt, tokens)]
    # What `generate(do_sample=False)` adds to the prompt.
    assert " ".join(map(str, tokens)) == (
        "262 9793 286 262 17050 11 543 373 5495 287 262 1903 21489 82 13 383 "
        "17050 373 3562 284 307 257 517 6942 17050 11 290 284 307 517 6942 13"
    )


@pytest.mark.models
def test_f16_smollm2_gives_the_tokens_of_onnx_runtime(model_path, compiled):
    path, tokenizer = model_path("smollm2_f16"), real_inputs.tokenizer(real_inputs.SMOLLM2)
    chat = [{"role": "user", "content": "What is the capital of France, and what is it known for?"}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    tokens = generate(compiled("smollm2_f16", state=STATE), prompt, 32)
    text = tokenizer.decode(tokens)
    for token, logits in zip(tokens, logits_along(path, prompt, tokens), strict=True):
        assert logits.max() - logits[token] <= NEAR_TIE, text
    assert "Paris" in text


def test_a_token_at_a_time_gives_what_the_whole_text_does(device):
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
    module = hexir.compile(model, state=STATE, placement=f"*={device}", cpu="native")
    assert generate(module, tokens[:3], 8) == tokens[3:]


def in_four_bits(source, path):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    # It would raise the opset for a 4-bit table, but leave the nodes as they are.
    model, kinds = (
        onnx.version_converter.convert_version(onnx.load(source), 21),
        ("MatMul", "Gather"),
    )
    quantiser = MatMulNBitsQuantizer(model, block_size=32, op_types_to_quantize=kinds)
    quantiser.process()
    onnx.save(quantiser.model.model, path)


def optimised(source, path):
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(str(source), "bert", 12, 384, opt_level=2).save_model_to_file(str(path))


@pytest.mark.models
@pytest.mark.parametrize("rewrite", [in_four_bits, optimised])
def test_minilm_as_onnx_runtime_rewrites_it(rewrite, model_path, tmp_path):
    path, inputs = tmp_path / "m.onnx", sentences(3, 17)
    rewrite(model_path("minilm"), path)
    assert "com.microsoft" in {node.domain for node in onnx.load(path).graph.node}
    module = hexir.compile(path, cpu="native")
    assert_close(module.run(inputs), onnx_runtime(path, inputs), TOLERANCE)
    module.save(tmp_path / "m.hxb")
    assert (tmp_path / "m.hxb").stat().st_size < 1.1 * path.stat().st_size
