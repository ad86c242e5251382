"""Builds and runs the C programs in native/."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from handmade import NATIVE

CHECKOUT = Path(__file__).resolve().parents[2]
ASAN = "address,undefined"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done


def run_sanitized(*command, **options):
    """Sanitizers of older compilers cannot cope with today's address randomisation."""
    return run("setarch", "-R", *command, **options)


def need(is_present, what):
    if not is_present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_programs(*programs):
    for program in programs:
        need(shutil.which(program), program)


def link(folder, source, compiler, *options, with_main=False):
    """A program of the objects in a build of the runtime, so that it reaches what they hide."""
    objects = [
        o for o in folder.glob("CMakeFiles/hexir-*.dir/**/*.o") if with_main or o.name != "main.c.o"
    ]
    includes = f"-I{CHECKOUT}/runtime", f"-I{CHECKOUT}/runtime/include"
    program = folder / Path(source).stem
    if not program.exists():
        run(compiler, "-g", *includes, NATIVE / source, *objects, *options, "-ldl", "-o", program)
    return program
