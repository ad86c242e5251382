"""Fixtures for all tests. What they run is in `build/`, or in `$HEXIR_BUILD_DIR`."""

import os
import signal
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from support import simulator
from support.needs import need
from support.paths import BUILD, CHECKOUT

pytest_plugins = ["support.devices"]

PUBLISHED_MODELS = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm_int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
}

os.environ.setdefault("HEXIR_LIBRARY", str(BUILD / "libhexir.so"))
os.environ.setdefault("HEXIR_SIM_DIR", str(BUILD / "cuda-sim"))
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ["PYTHONPATH"] = str(CHECKOUT)

settings.register_profile("hexir", derandomize=True, deadline=None, database=None)
settings.load_profile("hexir")


def pytest_sessionstart(session):
    # A shell's background job ignores Ctrl-C, and some tests would then wait for it for ever.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    jit_cache = tempfile.TemporaryDirectory(prefix="hexir-cache-")
    session.config.add_cleanup(jit_cache.cleanup)
    os.environ["HEXIR_CACHE_DIR"] = jit_cache.name
    # The runtime opens its driver once, so the simulator must be there before any test runs.
    if simulator.library().exists():
        simulator.load()


@pytest.fixture
def ir_context():
    from hexir.dialect.context import ir_context

    with ir_context() as context:
        yield context


@pytest.fixture(scope="session")
def build_dir():
    if not (BUILD / "hexir-run").exists():
        pytest.fail(f"there is no runtime in {BUILD}: run scripts/build", pytrace=False)
    return BUILD


@pytest.fixture(scope="session")
def build_runtime(tmp_path_factory):
    """`build_runtime("-DOPTION=...")` builds the runtime alone, once, and gives the folder."""
    folders = {}

    def build(*options):
        if options not in folders:
            folder = tmp_path_factory.mktemp("runtime")
            configure = ["cmake", CHECKOUT / "runtime", "-DCMAKE_BUILD_TYPE=Debug", *options]
            subprocess.run(configure, cwd=folder, check=True, stdout=subprocess.DEVNULL)
            subprocess.run(["cmake", "--build", folder], check=True, stdout=subprocess.DEVNULL)
            folders[options] = folder
        return folders[options]

    return build


@pytest.fixture
def cuda_sim():
    """The `simulator` module, with this process's counters at zero."""
    need(simulator.library().exists(), "the CUDA simulator is not built")
    simulator.reset_counters()
    return simulator


def _program(*command):
    def run(*arguments, status=0, text=True, **options):
        line = [*command, *map(str, arguments)]
        done = subprocess.run(line, capture_output=True, text=text, **options)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def hexir_run(build_dir):
    """`hexir_run(*arguments, status=0, env=...)` checks the exit status and gives the process."""
    return _program(build_dir / "hexir-run")


@pytest.fixture(scope="session")
def hexir_cli():
    """The same for the compiler."""
    return _program(sys.executable, "-c", "from hexir.cli import main; main()")


@pytest.fixture(scope="session")
def model_path():
    """`model_path("minilm")` is NAME.onnx in `$HEXIR_MODEL_DIR`, or else a cached download."""

    @cache
    def fetch(name):
        local = Path(os.environ.get("HEXIR_MODEL_DIR") or BUILD / "models") / f"{name}.onnx"
        if local.exists():
            return local
        export = f"python bench/models.py {local.parent} {name}"
        need(name in PUBLISHED_MODELS, f"{name} must be exported: {export}")
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(*PUBLISHED_MODELS[name]))

    return fetch


@pytest.fixture
def hexir_main(tmp_path, monkeypatch):
    """Like `hexir_cli`, but in this process, which is quicker, and in a temporary folder."""
    from click.testing import CliRunner

    from hexir.cli.compiler import command

    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, input=None):
        done = CliRunner().invoke(command, list(map(str, arguments)), input, catch_exceptions=False)
        assert done.exit_code == status, done.stderr
        return done

    return run
