"""`hexir-chat`, on a model that always gives the same answer."""

import os
import pty
import select
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from click.testing import CliRunner
from tiny_models import TEMPLATE, byte_tokenizer, reciting_tensors, write_folder

import hexir
from hexir.cli.chat import command

ANSWER, SHOWN = "Sé€\x1b[2J\x07\x9b\tok\r", "Sé€\\x1b[2J\\x07\\x9b\tok\n"


@pytest.fixture(scope="module")
def reciter(tmp_path_factory):
    folder = write_folder(tmp_path_factory.mktemp("reciter"), reciting_tensors(ANSWER))
    hexir.compile(folder, cpu="native", dims={"context": 160}).save(folder / "m.hxb")
    return folder / "m.hxb"


@pytest.fixture
def chat(reciter):
    def run(*arguments, status=0, input=None, file=reciter):
        done = CliRunner().invoke(command, [str(file), *arguments], input, catch_exceptions=False)
        assert done.exit_code == status, done.stderr
        return done

    return run


def test_it_answers_up_to_the_stop_token_and_spells_out_controls(chat):
    done = chat("Hello", "--system", "Be brief", "-temperature=0", "--threads=1")
    assert done.stdout == SHOWN
    assert f"[{len(ANSWER.encode())} tokens, " in done.stderr and "tokens/s" in done.stderr
    assert chat("Hello", "--max-tokens=3").stdout == "Sé\n"


def test_the_c_example_stops_there_too(reciter, generate_tokens):
    colon, *answer = map(str, byte_tokenizer().encode(f":{ANSWER}").ids)
    command = [generate_tokens, reciter, "99", colon]
    assert subprocess.check_output(command, text=True).split() == answer


def test_a_long_conversation_forgets_its_oldest_messages(chat):
    done = chat(input="\ufeffOne\r\n\r\n" + "Another\n" * 5 + "The last")
    assert done.stdout == SHOWN * 7
    assert "oldest messages are forgotten" in done.stderr and "cut short" not in done.stderr


def test_mistakes_get_one_message(chat, reciter, tmp_path):
    assert "top-p must be" in chat("Hi", "--top-p=2", status=2).stderr
    assert "did you mean '--top-k'" in chat("Hi", "--topk=2", status=2).stderr
    assert "the context holds 160" in chat("x" * 200, status=1).stderr
    assert "cut short" in chat("x" * 138).stderr
    assert "not valid UTF-8" in chat(input=b"caf\xe9\n", status=1).stderr
    for source in ("model.gguf", reciter.parent):
        assert "compile it first" in chat("Hi", file=source, status=1).stderr
    assert chat("--", "-5 plus 3?").stdout == SHOWN
    text = "func.func @main(%x: tensor<1xf32>) -> tensor<1xf32> { return %x : tensor<1xf32> }"
    hexir.compile(text, cpu="native").save(tmp_path / "other.hxb")
    assert "not a language model" in chat("Hi", file=tmp_path / "other.hxb", status=1).stderr


def test_it_imports_no_compiler(reciter, build_dir):
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    line = [build_dir / "hexir-chat", reciter, "Hi"]
    done = subprocess.run(line, env=environment, capture_output=True, text=True, check=True)
    imported = {row.split()[-1].partition(".")[0] for row in done.stderr.splitlines()}
    assert "tokenizers" in imported and not imported & {"mlir", "onnx", "torch", "gguf"}


def test_a_closed_pipe_ends_it_quietly(reciter, build_dir):
    reading, writing = os.pipe()
    os.close(reading)
    line = [build_dir / "hexir-chat", reciter, "Hi"]
    done = subprocess.run(line, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")


@contextmanager
def at_a_terminal(*arguments):
    """Gives the process, and a function that types something and reads up to some words."""
    ours, theirs = pty.openpty()
    # A shell starts background jobs with Ctrl-C ignored.
    script = "import signal, hexir.cli as c; signal.signal(2, signal.SIG_DFL); c.chat_main()"
    line = [sys.executable, "-c", script, *arguments]
    process = subprocess.Popen(line, stdin=theirs, stdout=theirs, stderr=theirs)

    def exchange(typed, awaited):
        os.write(ours, typed)
        seen = b""
        while awaited not in seen:
            assert len(seen) < 10000 and select.select([ours], [], [], 60)[0], seen[:200]
            seen += os.read(ours, 1)

    try:
        yield process, exchange
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def test_at_a_terminal_ctrl_c_and_errors_end_only_the_answer(tmp_path):
    tensors = reciting_tensors("ab")
    tensors["lm_head.weight"][tuple(byte_tokenizer().encode("ab").ids)] = 2  # It never ends.
    picky = "{{ raise_exception('No riddles') if messages[-1].content == 'Why?' }}" + TEMPLATE
    write_folder(tmp_path, tensors, picky, max_position_embeddings=1 << 20)
    hexir.compile(tmp_path, cpu="native", dims={"context": 1 << 17}).save(tmp_path / "m.hxb")
    with at_a_terminal(tmp_path / "m.hxb") as (process, exchange):
        exchange(b"", b"> ")
        for _ in range(2):
            exchange(b"Go on\n", b"abab")
            process.send_signal(signal.SIGINT)
            exchange(b"", b"> ")
        exchange(b"Why?\n", b"No riddles")
        exchange(b"", b"> ")
        exchange(b"\x04", b"\n")
        assert process.wait(60) == 0
