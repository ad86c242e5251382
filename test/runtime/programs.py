"""Builds and runs the C programs in native/."""

import subprocess
from pathlib import Path

from handmade import NATIVE

from support.paths import CHECKOUT

ASAN = "address,undefined"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done


def run_sanitized(*command, **options):
    """Sanitizers of older compilers cannot cope with today's address randomisation."""
    return run("setarch", "-R", *command, **options)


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
