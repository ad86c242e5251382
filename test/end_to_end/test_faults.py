"""A full disk, Ctrl-C and a closed pipe leave the old file, and nothing else."""

import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

import hexir
from hexir.files import replacing
from hexir.jitting.cache import cached

HEXIR = [sys.executable, "-c", "from hexir.cli import main; main()"]
QUICK = ["-cpu=native", "-placement=*=cpu"]
ENDLESS = """func.func @main() -> tensor<i1> {
  %go = hexir.constant dense<true> : tensor<i1>
  %end = scf.while (%flag = %go) : (tensor<i1>) -> tensor<i1> {
    %again = tensor.extract %flag[] : tensor<i1>
    scf.condition(%again) %flag : tensor<i1>
  } do {
  ^bb0(%flag: tensor<i1>):
    scf.yield %flag : tensor<i1>
  }
  return %end : tensor<i1>
}"""
X = np.ones(3, np.float32)
negative = hexir.jit(np.negative, cpu="native")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def old(tmp_path):
    """A file that is still there afterwards, and alone in its folder."""
    folder = tmp_path / "a folder"
    folder.mkdir()
    (folder / "a file").write_text("old")
    yield folder / "a file"
    assert contents(folder) == {"a file": b"old"}


@pytest.fixture(params=["nameless drafts", "named drafts"])
def drafts(request, monkeypatch):
    if request.param == "named drafts":
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)  # Which cannot be opened to write.


@contextmanager
def full_disk():
    """No file grows past 100 bytes. Python would cut its own .pyc files short."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def interrupt_at_the_last_moment():
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", interrupt)
        yield


@pytest.mark.parametrize("stage", ["hxb", "mlir", "placement", "report"])
def test_hexir_on_a_full_disk(stage, old, drafts, hexir_main):
    with full_disk():
        done = hexir_main(f"-emit={stage}", "-o", old, *QUICK, status=1)
    assert done.stderr == f"hexir: error: cannot write {old}: File too large\n"


def test_a_full_temporary_folder_gets_one_message(old, hexir_main, monkeypatch):
    monkeypatch.setenv("HEXIR_PTXAS", "true")
    monkeypatch.setattr(tempfile, "tempdir", str(old.parent))
    with full_disk():
        done = hexir_main("-emit=hxb", "-cpu=native", "-o", old, status=1)
    (message,) = done.stderr.splitlines()
    assert "File too large" in message


@pytest.mark.parametrize("saver", ["module", "function"])
def test_save_on_a_full_disk_or_interrupted(saver, old, drafts):
    module = negative.compile(X)
    save = module.save if saver == "module" else lambda path: negative.save(path, X)
    with full_disk(), pytest.raises(hexir.HexirError, match=r"cannot write .*File too large"):
        save(old)
    with interrupt_at_the_last_moment():
        save(old)
    for wrong in (None, f"{old}\0", old.parent, old / "below"):
        with pytest.raises(hexir.HexirError):
            save(wrong)


def test_the_cache_on_a_full_disk_or_interrupted(old, drafts, monkeypatch):
    monkeypatch.setenv("HEXIR_CACHE_DIR", str(old.parent))
    with full_disk(), pytest.warns(hexir.HexirWarning, match="cannot write to the cache"):
        assert cached("program", lambda: bytes(1000)) == bytes(1000)
    with interrupt_at_the_last_moment():
        cached("program", lambda: bytes(1000))


def test_a_writer_that_is_killed_leaves_no_draft(old):
    try:
        os.close(os.open(old.parent, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("this file system has no nameless files")
    script = f"""if True:
        import signal, hexir.files
        with hexir.files.replacing({str(old)!r}) as file:
            file.write(bytes(100_000))
            signal.raise_signal(signal.SIGKILL)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL


def test_a_replaced_file_keeps_its_mode_and_the_links_to_it(drafts, tmp_path):
    (tmp_path / "file").touch(0o600)
    (tmp_path / "link").symlink_to("file")
    with replacing(tmp_path / "link") as file:
        file.write(b"new")
    assert contents(tmp_path) == {"file": b"new", "link": b"new"}
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o600


def test_dev_stdout_is_added_to_and_not_replaced():
    with tempfile.TemporaryFile(buffering=0) as log:
        log.write(b"earlier\n")
        subprocess.run([*HEXIR, "-emit=jit", *QUICK, "-o", "/dev/stdout"], stdout=log, check=True)
        log.seek(0)
        assert log.read() == b"earlier\n8.000000 17.000000\n12.000000 14.000000\n"


def test_the_output_may_not_be_the_input(old, hexir_main, tmp_path):
    (tmp_path / "link").symlink_to(old)
    assert "would replace the input" in hexir_main(old, "-emit=hxb", "-o=link", status=2).stderr


@contextmanager
def started(*arguments, **variables):
    """In a group of its own, which gets a signal as from a terminal. None of it may survive."""
    process = subprocess.Popen(
        [*HEXIR, *map(str, arguments)],
        env={**os.environ, **{name: str(value) for name, value in variables.items()}},
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        yield process
        assert process.communicate(timeout=60)[1] == b""
        with pytest.raises(ProcessLookupError):
            os.killpg(process.pid, 0)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition, process):
    deadline = time.monotonic() + 60
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "kill"])
def test_a_signal_while_a_child_compiles(number, old, tmp_path):
    ptxas = tmp_path / "ptxas"
    ptxas.write_text('#!/bin/sh\n: > "$0.started"\nexec sleep 100\n')
    ptxas.chmod(0o755)
    with started("-emit=hxb", "-o", old, HEXIR_PTXAS=ptxas, TMPDIR=old.parent) as process:
        wait_until((tmp_path / "ptxas.started").exists, process)
        os.killpg(process.pid, number)
    assert process.returncode == -number


def test_ctrl_c_while_starting(tmp_path):
    (tmp_path / "click.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    with started("-emit=mlir", PYTHONPATH=f"{tmp_path}:{os.environ['PYTHONPATH']}") as process:
        pass
    assert process.returncode == -signal.SIGINT


def test_ctrl_c_stops_a_model_that_never_ends(old, tmp_path):
    (tmp_path / "endless.mlir").write_text(ENDLESS)
    with started(tmp_path / "endless.mlir", "-emit=jit", "-o", old) as process:
        wait_until(lambda: "libhexir" in Path(f"/proc/{process.pid}/maps").read_text(), process)
        time.sleep(0.2)
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == -signal.SIGINT


@pytest.mark.parametrize("flags", ["-help", "-emit=mlir", "-emit=mlir -o /dev/stdout", "-verify"])
def test_a_closed_pipe_is_quiet(flags):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*HEXIR, *QUICK, *flags.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("-help >/dev/full", "No space left"),
        ("-emit=mlir >/dev/full", "No space left"),
        ("-emit=mlir >&-", "cannot write the output"),
        ("-emit=mlir - <&-", "cannot read <stdin>"),
    ],
)
def test_a_standard_stream_that_fails_gets_one_message(line, cause):
    done = subprocess.run(
        ["sh", "-c", f'"$@" {line}', "sh", *HEXIR], capture_output=True, text=True
    )
    (message,) = done.stderr.splitlines()
    assert (done.returncode, cause in message) == (1, True)
