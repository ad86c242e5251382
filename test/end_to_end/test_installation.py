"""Hexir as pip installs it, used from outside the checkout. These tests need a package index."""

import os
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).resolve().parents[2]
PROJECT = (CHECKOUT / "pyproject.toml").read_text()
FIRST, END = map(int, re.search(r'requires-python = ">=3\.(\d+),<3\.(\d+)"', PROJECT).groups())
OLDEST, NEWEST = f"3.{FIRST}", f"3.{END - 1}"

X = np.linspace(-1, 1, 3 * 20, dtype=np.float32).reshape(3, 20)
WEIGHT = np.cos(np.arange(20 * 17, dtype=np.float32)).reshape(20, 17)
FROM_PYTHON = """
import sys, numpy as np, hexir
assert hexir.__file__.startswith(sys.prefix), hexir.__file__
x = np.load("x.npy")
np.save("loaded.npy", hexir.load("out.hxb", device="cpu").run({"x": x})["y"])
np.save("compiled.npy", hexir.compile("model.onnx", placement="auto").run({"x": x})["y"])
np.save("traced.npy", hexir.jit(lambda x, w: np.maximum(x @ w, 0))(x, np.load("w.npy")))
"""


def run(*command, folder):
    ours = ("HEXIR_", "PYTHONPATH")
    clean = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    clean["HEXIR_CACHE_DIR"] = str(folder / "cache")
    done = subprocess.run(command, cwd=folder, env=clean, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def write_model(folder):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        layer (float[batch, 20] x) => (float[batch, 17] y) {
          product = MatMul(x, w)
          y = Relu(product)
        }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHT, "w"))
    onnx.save(model, folder / "model.onnx")
    np.save(folder / "x.npy", X)
    np.save(folder / "w.npy", WEIGHT)


def least_dependencies():
    listed = re.search(r"^dependencies = \[(.*?)^\]", PROJECT, re.MULTILINE | re.DOTALL)[1]
    return [f"{name}=={least}" for name, least in re.findall(r'"([\w-]+)>=([\d.]+)', listed)]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """What pip may be given. The wheel is built from the sdist."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, CHECKOUT, folder=folder)
    (wheel,), (sdist,) = folder.glob("*.whl"), folder.glob("*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git": f"git+{CHECKOUT.as_uri()}"}


@pytest.fixture(scope="module", params=[OLDEST, NEWEST])
def programs(request, sources, tmp_path_factory):
    """The bin/ of an environment. The oldest Python also gets the oldest dependencies."""
    finder = [CHECKOUT / "scripts" / "find_python", request.param]
    found = subprocess.run(finder, capture_output=True, text=True)
    if found.returncode:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"there is no Python {request.param}: {found.stderr}")
    folder = tmp_path_factory.mktemp("environment")
    run(found.stdout.strip(), "-m", "venv", "a venv", folder=folder)
    pins = least_dependencies() if request.param == OLDEST else []
    programs = folder / "a venv" / "bin"
    run(programs / "pip", "install", "--no-compile", sources["wheel"], *pins, folder=folder)
    return programs


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_an_installed_hexir_does_the_main_job(kind, sources, programs, tmp_path):
    if kind == "git" and not (CHECKOUT / ".git").exists():
        pytest.skip("this is no git checkout")

    def call(program, *arguments):
        return run(programs / program, *arguments, folder=tmp_path)

    call("pip", "uninstall", "--yes", "hexir")
    assert list(programs.glob("hexir*")) == []
    call("pip", "install", sources[kind])

    write_model(tmp_path)
    call("hexir", "model.onnx", "-emit=hxb", "-placement=hexir.linear=cuda")
    assert (programs / "hexir-run").read_bytes().startswith(b"\x7fELF")
    call("hexir-run", "out.hxb", "--device=cpu", "--input=x=x.npy", "--output-dir=.")
    call("python", "-c", FROM_PYTHON)
    for name in ("y", "loaded", "compiled", "traced"):
        got = np.load(tmp_path / f"{name}.npy")
        np.testing.assert_allclose(got, np.maximum(X @ WEIGHT, 0), atol=1e-5, err_msg=name)
    assert "<svg" in call("hexir", "-emit=report")
    assert "partition" in call("hexir-opt", "-list-passes")


def test_the_packages_hold_what_they_should(sources):
    package = (path for path in CHECKOUT.glob("hexir/**/*") if path.is_file())
    expected = {str(path.relative_to(CHECKOUT)) for path in package if path.suffix != ".pyc"}
    with zipfile.ZipFile(sources["wheel"]) as wheel:
        names = {re.sub(r"^hexir-.*?\.(dist-info|data)/", "", name) for name in wheel.namelist()}
    built = {"hexir/host/libhexir.so", "scripts/hexir-run"}
    metadata = {"METADATA", "RECORD", "WHEEL", "entry_points.txt", "licenses/LICENSE"}
    assert {name for name in names if not name.endswith("/")} == expected | built | metadata

    with tarfile.open(sources["sdist"]) as sdist:
        tops = {name.split("/")[1] for name in sdist.getnames() if "/" in name}
    assert tops >= {"LICENSE", "README.md", "docs", "hexir", "runtime", "test"}
    assert not tops & {".git", ".venv", "build"}


def test_the_readmes_tests_can_be_installed(sources, programs, tmp_path):
    run(
        programs / "pip", "install", "--dry-run", f"{sources['wheel']}[test,tools]", folder=tmp_path
    )
