"""Hexir as pip installs it, used from outside the checkout. These tests need a package index."""

import os
import re
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import onnx
import pytest

from support.needs import need
from support.paths import CHECKOUT

pytestmark = pytest.mark.slow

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
    from_git = {"git": f"git+{CHECKOUT.as_uri()}"} if (CHECKOUT / ".git").exists() else {}
    return {"wheel": wheel, "sdist": sdist, **from_git}


def new_environment(version, folder):
    """Gives its bin/."""
    finder = [CHECKOUT / "scripts" / "find_python", version]
    found = subprocess.run(finder, capture_output=True, text=True)
    need(found.returncode == 0, f"there is no Python {version}: {found.stderr}")
    run(found.stdout.strip(), "-m", "venv", "a venv", folder=folder)
    return folder / "a venv" / "bin"


def check_the_main_job(programs, folder):
    def call(program, *arguments):
        return run(programs / program, *arguments, folder=folder)

    folder.mkdir()
    write_model(folder)
    call("hexir", "model.onnx", "-emit=hxb", "-placement=hexir.linear=cuda")
    assert (programs / "hexir-run").read_bytes().startswith(b"\x7fELF")
    call("hexir-run", "out.hxb", "--device=cpu", "--input=x=x.npy", "--output-dir=.")
    call("python", "-c", FROM_PYTHON)
    for name in ("y", "loaded", "compiled", "traced"):
        path = folder / f"{name}.npy"
        np.testing.assert_allclose(
            np.load(path), np.maximum(X @ WEIGHT, 0), atol=1e-5, err_msg=str(path)
        )
    assert "<svg" in call("hexir", "-emit=report")
    assert "partition" in call("hexir-opt", "-list-passes")


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_each_way_to_install_does_the_main_job(version, sources, tmp_path):
    """The ways share the dependencies, which on the oldest Python are the oldest allowed."""
    programs = new_environment(version, tmp_path)

    def pip(*arguments):
        run(programs / "pip", *arguments, folder=tmp_path)

    pins = least_dependencies() if version == OLDEST else []
    for way, source in sources.items():
        pip("install", "--no-compile", source, *pins)
        check_the_main_job(programs, tmp_path / way)
        pip("uninstall", "--yes", "hexir")
        assert list(programs.glob("hexir*")) == []
    pip("install", "--dry-run", f"{sources['wheel']}[test,tools]")  # What scripts/test installs.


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
