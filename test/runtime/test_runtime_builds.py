"""The runtime built on its own: installed for a C program, and cross-compiled."""

import os
import platform
import re
import shutil

import pytest
from handmade import lookup
from programs import run
from released import CASES

from support.needs import need_programs
from support.paths import CHECKOUT

pytestmark = pytest.mark.slow


def test_it_installs_without_python_and_the_example_finds_it(files, tmp_path):
    """From a copy of runtime/ alone, with nothing on the path but CMake, make and the compiler."""
    tools = "cmake", "make", "cc", "as", "ld", "pkg-config"
    need_programs(*tools)
    (tmp_path / "bin").mkdir()
    for tool in tools:
        (tmp_path / "bin" / tool).symlink_to(native_program(tool))
    shutil.copytree(CHECKOUT / "runtime", tmp_path / "runtime")
    shutil.copytree(CHECKOUT / "examples/c", tmp_path / "example")

    def sh(line, *more):
        return run(*line.split(), *more, cwd=tmp_path, env={"PATH": f"{tmp_path}/bin"}).stdout

    sh("cmake -S runtime -B build")
    sh("cmake --build build --parallel 2")
    sh("cmake --install build --prefix staged")
    assert not re.search(r"^_?Python", (tmp_path / "build/CMakeCache.txt").read_text(), re.M | re.I)
    shutil.rmtree(tmp_path / "build")
    shutil.rmtree(tmp_path / "runtime")
    prefix = (tmp_path / "staged").rename(tmp_path / "moved")

    sh("cmake -S example -B by-cmake", f"-DCMAKE_PREFIX_PATH={prefix}")
    sh("cmake --build by-cmake")
    (description,) = prefix.glob("**/hexir.pc")
    flags = sh("pkg-config --cflags --libs", description).split()
    sh("cc example/run_on_ones.c -o by-pkg-config", *flags, f"-Wl,-rpath,{description.parents[1]}")
    for program in ("by-cmake/run_on_ones", "./by-pkg-config"):
        assert sh(program, *files(lookup())) == "y: 1 element, the first is 21\n"
    assert sh("moved/bin/hexir-run --version").startswith("hexir-run ")


def native_program(name):
    """The CMake of a virtual environment is a Python script in front of the program."""
    with open(path := shutil.which(name), "rb") as file:
        if name != "cmake" or file.read(2) != b"#!":
            return path
    return os.path.join(pytest.importorskip("cmake").CMAKE_BIN_DIR, name)


@pytest.mark.skipif(platform.machine() == "aarch64", reason="all the tests cover it here")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_released_modules_on_emulated_aarch64(build_runtime, case, tmp_path):
    need_programs("aarch64-linux-gnu-gcc", "qemu-aarch64")
    tool = build_runtime("-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc") / "hexir-run"
    emulator = "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"
    done = run(*emulator, tool, *case.arguments(tmp_path), "--device=cpu", "--threads=3")
    assert done.stdout == case.printed
    case.check_folder(tmp_path)
