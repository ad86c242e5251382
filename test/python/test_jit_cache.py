"""The cache of compiled modules on disk."""

import os
import subprocess
import sys

import numpy as np
import pytest

import hexir
from hexir.jitting.cache import cached

SCRIPT = """
import sys, numpy as np, hexir
table = np.full(100, float(sys.argv[1]))
print(hexir.jit(lambda x: (x * table).sum(), cpu=sys.argv[2])(np.ones(100)), "mlir" in sys.modules)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HEXIR_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def start(value, cpu="native"):
    command = [sys.executable, "-c", SCRIPT, str(value), cpu]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def output(process):
    return process.communicate()[0].split()


def test_a_later_process_needs_no_mlir_unless_program_or_options_differ(folder):
    racing = [start(1), start(1)]
    assert [output(process)[0] for process in racing] == ["100.0", "100.0"]
    assert len(list(folder.iterdir())) == 1
    assert output(start(1)) == ["100.0", "False"]
    assert output(start(2)) == ["200.0", "True"]
    assert output(start(1, "portable")) == ["100.0", "True"]


def test_with_no_compiler_a_function_says_how_to_install_it():
    script = """
import sys, hexir
sys.modules["mlir"] = None
function = hexir.jit(lambda x: x + 1)
for compiling in (function, function.header):
    try:
        compiling(1.0)
    except hexir.HexirError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.count("; run pip install hexir\n") == 2


def test_a_module_is_built_from_the_costs_that_its_key_has(tmp_path):
    (costs := tmp_path / "costs.json").write_text("{}")
    function = hexir.jit(lambda x: x + 1, costs=costs)
    function(np.ones(2))
    costs.write_text('{"schedules": {"sm_75": {"0": {"config": ""}}}}')
    with pytest.warns(hexir.HexirWarning, match="the schedules for sm_75"):
        function(np.ones(3))


def test_a_damaged_entry_is_compiled_again(folder):
    cached("program", lambda: b"first")
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert cached("program", lambda: b"second") == b"second"
    assert cached("program", lambda: b"third") == b"second"


def test_the_least_recently_used_entry_goes_first(folder, monkeypatch):
    monkeypatch.setenv("HEXIR_CACHE_MEGABYTES", "0.0025")
    for name in "ab":
        cached(name, lambda: bytes(1000))
    (folder / "notes.txt").write_text("not an entry")
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    cached("a", lambda: b"new")
    cached("c", lambda: bytes(1000))
    cached("too large", lambda: bytes(3000))
    assert [len(cached(name, lambda: b"new")) for name in ("a", "c", "b")] == [1000, 1000, 3]
    assert (folder / "notes.txt").exists()


def test_the_default_folder_is_the_users(tmp_path, monkeypatch):
    monkeypatch.delenv("HEXIR_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cached("program", lambda: b"module")
    assert len(list((tmp_path / "hexir").iterdir())) == 1


def test_a_folder_that_cannot_be_written_only_warns(folder):
    folder.write_text("a file is in the way")
    with pytest.warns(hexir.HexirWarning, match="HEXIR_CACHE_DIR"):
        assert cached("program", lambda: b"module") == b"module"
