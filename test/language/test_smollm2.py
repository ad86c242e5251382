"""The real SmolLM2-135M, from the hub to a chat."""

import fcntl
import gc
import os
import pty
import struct
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest
from tiny_models import greedy_tokens, logits_of

import hexir
from bench.gguf_files import convert
from hexir.frontend.language.gguf_file import read_gguf
from hexir.frontend.language.hub import fetch
from hexir.generation.codec import Codec
from hexir.generation.decoding import codec_of

from conformance.tolerances import assert_close
from support.real_inputs import SENTENCES, SMOLLM2

pytestmark = [pytest.mark.models, pytest.mark.filterwarnings("ignore:.*compiled the PTX")]

AWKWARD = [
    *SENTENCES,
    "  two spaces,\ttabs\t\t and\r\n\r\n lines \n ",
    "I'LL say: it's 1234567.89 or ½, 3 × ٣",  # noqa: RUF001
    "naïve cafe\u0301 日本語のテキスト 👩‍👩‍👧 🏳️‍🌈",
    "def f(x):\n        return x**2  # !!!???...",
]


@cache
def tokenizer():
    """As tokenizer.json has it. AutoTokenizer would replace the way that it splits digits."""
    from transformers import PreTrainedTokenizerFast

    return PreTrainedTokenizerFast.from_pretrained(SMOLLM2)


def prompt(*turns):
    messages = [{"role": ("user", "assistant")[i % 2], "content": x} for i, x in enumerate(turns)]
    return tokenizer().apply_chat_template(messages, add_generation_prompt=True).input_ids


@pytest.fixture(scope="module")
def file(hexir_cli, tmp_path_factory):
    path = tmp_path_factory.mktemp("smol") / "smol.hxb"
    hexir_cli(f"hf:{SMOLLM2}", "-cpu=native", "-o", path)
    return path


@pytest.fixture(scope="module")
def quantised(build_dir, tmp_path_factory):
    """The README's first command, typed at a terminal. Gives the file and what was shown."""
    path, (ours, theirs) = tmp_path_factory.mktemp("smol") / "smol.hxb", pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    command = [build_dir / "hexir", f"hf:{SMOLLM2}", "-quantize=q4_0", "-cpu=native", "-o", path]
    shown = b""
    with subprocess.Popen(command, stderr=theirs, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(theirs)
        with open(ours, "rb", 0) as terminal, suppress(OSError):  # Which is how a terminal ends.
            while piece := terminal.read(4096):
                shown += piece
    assert process.returncode == 0, shown[-2000:]
    return path, shown.decode()


@pytest.fixture(scope="module")
def reference():
    """Gives transformers' logits after each of some tokens."""
    torch = pytest.importorskip("torch")
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32).requires_grad_(False)
    return lambda tokens: model(torch.tensor([tokens])).logits[0].numpy()


def test_its_logits_are_those_of_transformers(file, reference):
    tokens = prompt(SENTENCES[3])
    expected, session = reference(tokens), hexir.load(file).session()
    for part, index in ((tokens[:-2], -3), (tokens[-2:-1], -2), (tokens[-1:], -1)):
        assert_close(logits_of(session, part), expected[index], 1e-2)


def test_a_conversation_goes_as_in_transformers(file, reference, build_dir):
    questions = "What is the capital of France?", "And of Italy?"
    command = [build_dir / "hexir-chat", file, "--temperature=0", "--max-tokens=7"]
    lines = "\n".join(questions)
    first, second = subprocess.check_output(command, input=lines, text=True).splitlines()
    assert "Paris" in first and "Rome" in second
    asked, answer = prompt(questions[0], first, questions[1]), tokenizer()(second).input_ids
    assert reference(asked + answer)[len(asked) - 1 : -1].argmax(1).tolist() == answer


def test_the_two_commands(quantised, build_dir):
    path, shown = quantised
    assert "Fetching" in shown and "Compiling kernels" in shown and "Writing weights" in shown
    command = [build_dir / "hexir-chat", path, "What is the capital of France?"]
    assert b"Paris" in subprocess.check_output([*command, "--temperature=0", "--max-tokens=40"])


def test_both_of_its_tokenizers_give_the_tokens_of_transformers(file, tmp_path):
    convert(fetch(f"hf:{SMOLLM2}"), tmp_path / "smol.gguf")
    for codec in (codec_of(hexir.load(file)), Codec(read_gguf(tmp_path / "smol.gguf").text)):
        for text in AWKWARD:
            assert codec.encode(text) == prompt(text)
            assert "".join(codec.decode(tokenizer()(text).input_ids)) == text


def test_eight_sessions_on_eight_threads_give_what_each_gives_alone(quantised):
    module = hexir.load(quantised[0])
    prompts = [tokenizer()(text).input_ids for text in AWKWARD[:8]]
    alone = [greedy_tokens(module, tokens, 8) for tokens in prompts]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda tokens: greedy_tokens(module, tokens, 8), prompts)) == alone


def test_a_warm_token_allocates_nothing(quantised, generate_tokens, tmp_path):
    file, _ = quantised
    source, counter = Path(__file__).with_name("count_allocations.c"), tmp_path / "counter.so"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", counter], check=True)

    def allocations(count):
        command = [generate_tokens, file, *map(str, [count, *prompt("Tell me a long story.")])]
        environment = {**os.environ, "LD_PRELOAD": str(counter)}
        done = subprocess.run(command, env=environment, capture_output=True, check=True)
        assert len(done.stdout.split()) == count
        return int(done.stderr)

    assert 0 < allocations(2) == allocations(100)


@pytest.mark.parametrize(("gpu", "bound"), [("cuda", 2e-2), ("vulkan", 2e-3)])
def test_a_gpu_gives_the_logits_of_the_cpu(gpu, bound, file, request):
    """CUDA is the simulator. docs/language-models.md states the bounds."""
    request.getfixturevalue({"cuda": "cuda_sim", "vulkan": "vulkan"}[gpu])
    options = {"placement": f"*={gpu}", "device": gpu, "cpu": "native", "dims": {"context": 64}}
    session = hexir.compile(f"hf:{SMOLLM2}", **options).session()
    on_cpu, tokens = hexir.load(file).session(), tokenizer()("The sky is blue").input_ids
    for part in (tokens[:-1], tokens[-1:]):
        assert_close(logits_of(session, part), logits_of(on_cpu, part), bound)


def test_within_48_mib_it_generates_what_the_cpu_does(quantised, cuda_sim):
    """On simulated CUDA. The prompt streams weights, and a token leaves most of those on the CPU."""
    options = {"placement": "auto", "memory": "cuda=48MiB", "dims": {"context": 256}}
    gc.collect()  # Earlier tests' modules.
    cuda_sim.reset_counters()
    before = cuda_sim.counters()["live_bytes"]
    module = hexir.compile(f"hf:{SMOLLM2}", quantize="q4_0", cpu="native", **options)
    session, on_cpu = module.session(), hexir.load(quantised[0]).session()
    tokens, uploads = tokenizer()("The capital of France is").input_ids, []
    for _ in range(3):
        earlier = cuda_sim.counters()["htod_bytes"]
        found, expected = logits_of(session, tokens), logits_of(on_cpu, tokens)
        uploads.append(cuda_sim.counters()["htod_bytes"] - earlier)
        assert expected[found.argmax()] > expected.max() - 0.25  # The same, but for a near tie.
        tokens = [int(expected.argmax())]
    assert uploads[0] > 4 * uploads[-1]
    assert 24 << 20 < cuda_sim.counters()["high_water_bytes"] - before <= 48 << 20
