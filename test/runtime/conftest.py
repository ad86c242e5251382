import itertools
import re
import subprocess

import numpy as np
import pytest

from hexir import host, hxb

from support.needs import need


@pytest.fixture
def load():
    return lambda module, **options: host.load(hxb.to_bytes(module), **options)


@pytest.fixture
def files(tmp_path):
    """`files(module, name=array...)` saves them, and gives the arguments for hexir-run."""
    numbers = itertools.count()

    def save(module, **inputs):
        path = tmp_path / f"module {next(numbers)}.hxb"
        hxb.write(module, path)
        for name, array in inputs.items():
            np.save(tmp_path / f"{name}.npy", array)
        return [path, *(f"--input={name}={tmp_path / name}.npy" for name in inputs)]

    return save


@pytest.fixture(
    scope="session", params=["plain", pytest.param("sanitized", marks=pytest.mark.slow)]
)
def run_tool(request, build_dir, build_runtime):
    """hexir-run as it ships, and again under ASan and UBSan."""
    sanitized = request.param == "sanitized"
    folder = build_runtime("-DHEXIR_SANITIZE=address,undefined") if sanitized else build_dir

    def run(*arguments, status=0, **options):
        options.setdefault("stdout", subprocess.PIPE)
        line = [folder / "hexir-run", *arguments]
        done = subprocess.run(line, stderr=subprocess.PIPE, text=True, **options)
        assert done.returncode == status, done.stderr
        assert "Sanitizer" not in done.stderr and "runtime error" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def need_devices(cuda_sim, hexir_run):
    """Asks a process of its own, which leaves the start of Vulkan in this one to its tests."""

    def check(gpus):
        if "vulkan" in gpus:
            listing = hexir_run("--list-devices").stdout
            need(re.search(r"^vulkan:0 .* free of ", listing, re.MULTILINE), "no Vulkan device")

    return check
