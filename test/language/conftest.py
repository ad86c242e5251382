import subprocess

import pytest
from tiny_models import write_folder

import hexir

from support.paths import CHECKOUT


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return hexir.compile(write_folder(tmp_path_factory.mktemp("tiny")), cpu="native")


@pytest.fixture(scope="session")
def generate_tokens(build_dir, tmp_path_factory):
    """The C example, linked with libhexir alone."""
    program = tmp_path_factory.mktemp("example") / "generate_tokens"
    flags = [f"-I{CHECKOUT}/runtime/include", f"-L{build_dir}", f"-Wl,-rpath,{build_dir}"]
    source = CHECKOUT / "examples/c/generate_tokens.c"
    command = ["cc", "-Wall", "-Wextra", "-Werror", source, *flags, "-lhexir", "-o", program]
    subprocess.run(command, check=True)
    return program
