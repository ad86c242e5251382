"""Hexir as pip installs it, used from outside the checkout. These tests need a package index."""

import os
import platform
import re
import shlex
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import onnx
import pytest
from language.tiny_models import reciting_tensors, write_folder

import hexir

from support.needs import need, need_programs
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
WITHOUT_THE_COMPILER = """
import pydoc, numpy as np, hexir
from hexir import *
assert "DeviceArray" in pydoc.render_doc(hexir)
x = {"x": np.load("x.npy")}
np.save("loaded.npy", load("out.hxb", device="cpu").run(x)["y"])
np.save("session.npy", load("out.hxb", device="cpu").session().run(x)["y"])
for refused in (compile, jit, kernel, conv2d):
    try:
        refused("model.onnx")
    except HexirError as error:
        print(error)
"""
GENERATE = """
import hexir
print(*hexir.generate(hexir.load("chat.hxb").session(), "Hi", temperature=0), sep="")
"""


def run(*command, folder, status=0):
    """Gives the standard output, or the standard error of a command that should fail."""
    ours = ("HEXIR_", "PYTHONPATH")
    clean = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    clean["HEXIR_CACHE_DIR"] = str(folder / "cache")
    done = subprocess.run(command, cwd=folder, env=clean, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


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


def check_results(folder, *names):
    for path in (folder / f"{name}.npy" for name in names):
        np.testing.assert_allclose(
            np.load(path), np.maximum(X @ WEIGHT, 0), atol=1e-5, err_msg=str(path)
        )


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
    check_results(folder, "y", "loaded", "compiled", "traced")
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


def test_the_manuals_way_to_install_without_the_compiler(sources, tmp_path):
    programs = new_environment(NEWEST, tmp_path)
    page = (CHECKOUT / "docs" / "deploying.md").read_text()
    for_modules, for_text, itself = map(shlex.split, re.findall(r"^pip install (.*)", page, re.M))
    assert all(f'"{requirement}"' in PROJECT for requirement in for_modules + for_text)

    def call(program, *arguments, status=0):
        return run(programs / program, *arguments, folder=tmp_path, status=status)

    def install(words):
        words = [sources["wheel"] if word == "hexir" else word for word in words]
        return call("pip", "install", "--no-compile", *words)

    def names_in(requirements):
        return {re.match(r"\w+", requirement)[0] for requirement in requirements}

    def check_the_compiler_is_refused():
        for program in ("hexir", "hexir-opt"):
            message = call(program, "model.onnx", "-o", "new.hxb", status=1)
            assert re.fullmatch(rf"{program}: error: .*; run pip install hexir\n", message)

    write_model(tmp_path)
    hexir.compile(tmp_path / "model.onnx", cpu="native").save(tmp_path / "out.hxb")
    reciter = write_folder(tmp_path / "reciter", reciting_tensors("Sure"))
    hexir.compile(reciter, cpu="native", dims={"context": 64}).save(tmp_path / "chat.hxb")

    install(itself)
    call("hexir-run", "out.hxb", "--input=x=x.npy", "--output-dir=.")
    check_the_compiler_is_refused()
    message = call("hexir-chat", "chat.hxb", "Hi", status=1)
    advised = re.fullmatch(r"hexir-chat: error: .*; run pip install (.*)\n", message)[1]
    assert names_in(shlex.split(advised)) == names_in(for_modules + for_text)

    install(for_modules)
    assert call("python", "-c", WITHOUT_THE_COMPILER).count("; run pip install hexir\n") == 4
    check_results(tmp_path, "y", "loaded", "session")
    assert "run pip install jinja2 " in call("python", "-c", GENERATE, status=1)

    install(for_text)
    assert call("python", "-c", GENERATE) == "Sure\n"
    assert call("hexir-chat", "chat.hxb", "Hi", "--temperature=0") == "Sure\n"
    check_the_compiler_is_refused()

    # The messages' remedy: pip keeps the Hexir that is there, and adds what it lacks.
    added = call("pip", "install", "--dry-run", "hexir").partition("Would install")[2]
    assert all(name in added for name in ("highspy", "onnx", "mlir")) and "hexir" not in added


def check_the_tag(wheel, machine, folder):
    """It names a glibc with every symbol that readelf finds in use, and no other library is."""
    tag = re.fullmatch(rf"hexir-.*-py3-none-.*manylinux_2_(\d+)_{machine}.*\.whl", wheel.name)
    assert tag, wheel.name
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if name.endswith((".so", "/hexir-run"))]
        binaries = [archive.extract(name, folder) for name in names]
    needs = run("readelf", "--dynamic", "--version-info", *binaries, folder=folder)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) <= int(tag[1])
    for library in re.findall(r"Shared library: \[(.*)\]", needs):
        assert library.startswith(("libc.", "libdl.", "libpthread.", "ld-linux"))


def test_the_wheel_has_a_true_manylinux_tag(sources, tmp_path):
    check_the_tag(sources["wheel"], platform.machine(), tmp_path)


def build_wheel(folder, *variables):
    """Unoptimised, which is quicker."""
    build = [sys.executable, "-m", "build", "--wheel", "-Ccmake.build-type=None"]
    run("env", *variables, *build, "--outdir", folder, CHECKOUT, folder=folder)
    (wheel,) = folder.glob("*.whl")
    return wheel


def test_a_wheel_for_aarch64_has_a_true_manylinux_tag(tmp_path):
    compiler = "aarch64-linux-gnu-gcc"
    need_programs(compiler)
    wheel = build_wheel(tmp_path, f"CC={compiler}", "_PYTHON_HOST_PLATFORM=linux-aarch64")
    check_the_tag(wheel, "aarch64", tmp_path)


def test_a_wheel_that_needs_another_library_is_built_with_no_such_tag(tmp_path):
    library = tmp_path / "libother.so"
    run("cc", "-shared", "-xc", os.devnull, "-o", library, folder=tmp_path)
    flags = f"LDFLAGS=-Wl,--no-as-needed,-rpath,{tmp_path} -L{tmp_path} -lother"
    wheel = build_wheel(tmp_path, flags, f"LD_LIBRARY_PATH={tmp_path}")
    assert wheel.name.endswith(f"-linux_{platform.machine()}.whl")


def test_the_packages_hold_what_they_should(sources):
    package = (path for path in CHECKOUT.glob("hexir/**/*") if path.is_file())
    expected = {str(path.relative_to(CHECKOUT)) for path in package if path.suffix != ".pyc"}
    with zipfile.ZipFile(sources["wheel"]) as wheel:
        names = {re.sub(r"^hexir-.*?\.(dist-info|data)/", "", name) for name in wheel.namelist()}
    built = {"hexir/host/libhexir.so", "scripts/hexir-run"}
    metadata = {"METADATA", "RECORD", "WHEEL", "entry_points.txt", "licenses/LICENSE"}
    assert {
        name for name in names if name and not name.endswith("/")
    } == expected | built | metadata

    with tarfile.open(sources["sdist"]) as sdist:
        tops = {name.split("/")[1] for name in sdist.getnames() if "/" in name}
    assert tops >= {"LICENSE", "README.md", "docs", "hexir", "runtime", "test"}
    assert not tops & {".git", ".venv", "build"}
