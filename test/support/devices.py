"""Fixtures for tests that run on each device, or on Vulkan. CUDA is the simulator."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path
from unittest import mock

import pytest

import hexir

from support.needs import need
from support.vulkan import HEADER, VALIDATION, assert_valid


@cache
def _start_with_layers():
    """What is missing, if anything. The runtime makes one instance, so this precedes all tests."""
    try:
        with mock.patch.dict(os.environ, VALIDATION):
            array = hexir.DeviceArray.empty([1], "f4", "vulkan")
    except hexir.HexirError as error:
        return str(error)
    del array
    if "libVkLayer_khronos_validation" not in Path("/proc/self/maps").read_text():
        return "vulkan-validationlayers is not installed"
    return None if shutil.which("spirv-val") else "spirv-tools is not installed"


def pytest_collection_finish(session):
    if any({"device", "vulkan"} & set(item.fixturenames) for item in session.items):
        _start_with_layers()


@pytest.fixture
def vulkan(monkeypatch, capfd):
    """Runs the test under the validation layers. Gives the images that it compiles, each of which
    spirv-val has checked."""
    from hexir.targets import vulkan as target

    missing = _start_with_layers()
    need(not missing, missing)
    compile_kernels, compiled = target.compile, []

    def recording(program, options):
        kernels = compile_kernels(program, options)
        for image in kernels.images:
            command = ["spirv-val", "--target-env", "vulkan1.2", "-"]
            done = subprocess.run(command, input=image.data, capture_output=True)
            assert done.returncode == 0, done.stderr.decode()
        compiled.extend(kernels.images)
        return kernels

    monkeypatch.setattr(target, "compile", recording)
    yield compiled
    assert_valid(capfd.readouterr().out)


@pytest.fixture(scope="session")
def fake_loader(tmp_path_factory):
    if not HEADER.exists():
        return None
    folder = tmp_path_factory.mktemp("loader")
    mapped = Path("/proc/self/maps").read_text().split()
    real = next((path for path in mapped if "/libvulkan.so" in path), "")
    flags = ["-shared", "-fPIC", "-Wall", "-Werror", f'-DREAL_LOADER="{real}"', "-ldl"]
    subprocess.run(
        ["cc", Path(__file__).with_name("fake_loader.c"), *flags, "-o", folder / "libvulkan.so.1"],
        check=True,
    )
    return folder


@pytest.fixture(params=["cpu", "cuda", "vulkan"])
def device(request):
    if request.param != "cpu":
        request.getfixturevalue({"cuda": "cuda_sim", "vulkan": "vulkan"}[request.param])
    return request.param
