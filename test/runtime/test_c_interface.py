"""What the runtime has released: hexir.h, the library's symbols, hexir-run's flags, its variables.

A later version may add to these lists, and may never change or drop an entry.
"""

import ctypes
import re
import shutil

import pytest
from handmade import NATIVE, lookup
from programs import run

from hexir import hxb
from hexir.errors import HexirError
from hexir.host import library

from support.paths import CHECKOUT

HEADER = CHECKOUT / "runtime/include/hexir.h"
RELEASED = NATIVE / "released_interface.c"
FLAGS = """
    --input=NAME=FILE.npy --output-dir=DIR --device=DEVICE --threads=N --entry=NAME --seed=N
    --quiet --benchmark[=RUNS] --trace=FILE.json --selftest --inspect --list-devices --version --help
"""
VARIABLES = {"HEXIR_CACHE_DIR", "HEXIR_CPU", "HEXIR_CUDA_PER_THREAD_DEFAULT_STREAM"}


def output(*command):
    return run(*command).stdout


def found_in_code(pattern, path):
    return set(re.findall(pattern, re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL)))


def test_the_header_declares_what_was_released_and_nothing_else():
    output("cc", "-fsyntax-only", "-Werror", f"-I{HEADER.parent}", RELEASED)
    names = r"\b(?:hexir|HEXIR)_\w+"
    assert found_in_code(names, HEADER) - {"HEXIR_H", "HEXIR_API"} == found_in_code(names, RELEASED)


@pytest.mark.parametrize(("compiler", "language"), [("cc", "c99"), ("c++", "c++11")])
def test_the_header_is_strict_c_and_cpp(compiler, language):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    warnings = "-pedantic", "-Wall", "-Wextra", "-Werror"
    output(compiler, "-fsyntax-only", *warnings, f"-std={language}", "-x", language[:-2], HEADER)


def test_the_library_exports_those_functions_under_its_first_soname(build_dir):
    path = build_dir / "libhexir.so"
    exported = {
        line.split()[-1] for line in output("nm", "-D", "--defined-only", path).splitlines()
    }
    for_python = {"hx_tensor_lend", "hx_context_time_kernels"}
    assert exported - for_python == found_in_code(r"\b(hexir_\w+)\(", RELEASED)
    assert "Library soname: [libhexir.so.1]" in output("readelf", "-d", path)


def test_python_lays_out_the_structs_as_c_does():
    mirrors = {
        "error": library.Error,
        "device_info": library.DeviceInfo,
        "tensor": library.Tensor,
        "load_options": library.LoadOptions,
        "port": library.Port,
    }
    assert found_in_code(r"sizeof\(hexir_(\w+)\), (\d+)", RELEASED) == {
        (name, str(ctypes.sizeof(mirror))) for name, mirror in mirrors.items()
    }
    assert found_in_code(r"FIELD\(hexir_(\w+), (\w+), .*, (\d+)\)", RELEASED) == {
        (name, field, str(getattr(mirror, field).offset))
        for name, mirror in mirrors.items()
        for field, _ in mirror._fields_
        if field != "reserved"
    }


def test_a_request_that_only_a_later_runtime_could_meet_is_refused():
    runtime, data = library.runtime(), hxb.to_bytes(lookup())
    options, module = library.LoadOptions(), ctypes.byref(ctypes.c_void_p())
    options.reserved[-1] = 1
    with pytest.raises(HexirError, match="options are not zeroed, or are for a later runtime"):
        library.call(runtime.hexir_module_load_bytes, data, len(data), options, module)
    with pytest.raises(HexirError, match="2 is no kind of storage"):
        library.call(runtime.hexir_tensor_allocate, library.Tensor(), b"cpu", 2)
    with pytest.raises(HexirError, match="13 is no element type"):
        library.call(runtime.hexir_tensor_allocate, library.Tensor(dtype=13), b"cpu", 0)


def test_the_flags_of_hexir_run(hexir_run):
    """The help is printed from the table that the parser reads."""
    assert re.findall(r"^  (--\S+)", hexir_run("--help").stdout, re.MULTILINE) == FLAGS.split()


def test_the_variables_that_the_runtime_reads():
    sources = (CHECKOUT / "runtime").rglob("*.[ch]")
    assert {name for path in sources for name in found_in_code(r'"(HEXIR_\w+)', path)} == VARIABLES
    page = (CHECKOUT / "docs/cli.md").read_text()
    assert set(re.findall(r"^\| `(HEXIR_[A-Z_]+)`", page, re.MULTILINE)) >= VARIABLES


def test_the_tool_is_small_and_links_only_the_c_library(build_dir):
    headers = output("readelf", "-d", build_dir / "hexir-run")
    needed = set(re.findall(r"Shared library: \[(\w+)", headers))
    assert "libc" in needed and needed <= {"libc", "libdl", "libpthread", "ld"}
    assert (build_dir / "hexir-run").stat().st_size < 400_000
