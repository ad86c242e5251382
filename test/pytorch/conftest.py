import warnings

import pytest

import hexir
from hexir.jitting import compiler

from support import entry_points


@pytest.fixture(autouse=True)
def fresh_torch(tmp_path, monkeypatch):
    """A fallback to eager that a test does not expect is an error."""
    torch = pytest.importorskip("torch")
    entry_points.declare_in(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("HEXIR_CACHE_DIR", str(tmp_path / "cache"))
    torch.manual_seed(0)
    torch.compiler.reset()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.filterwarnings("error", ".*eager", hexir.HexirWarning)
        yield


@pytest.fixture
def tapes(monkeypatch):
    """Those that have been compiled."""
    found, compile_tape = [], compiler.module_bytes

    def noting(tape, options):
        found.append(tape)
        return compile_tape(tape, options)

    monkeypatch.setattr(compiler, "module_bytes", noting)
    return found
