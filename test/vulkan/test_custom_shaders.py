"""A user's compute shader as an op."""

import shutil
import subprocess

import numpy as np
import pytest

import hexir

from support.needs import need

REVERSE = """
#version 450
layout(local_size_x = 16) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Sizes { int n; };
shared float held[16];

void main() {
  uint i = gl_GlobalInvocationID.x, t = gl_LocalInvocationID.x;
  held[t] = i < n ? x[n - 1 - i] : 0;
  barrier();
  if (i < n) y[i] = held[t] + i;
}
"""
X = np.linspace(-1, 1, 100, dtype=np.float32)
RAMP = np.arange(100, dtype=np.float32)
LAUNCH = {
    "device": "vulkan",
    "result": lambda x: x,
    "grid": lambda x: (x.size + 15) // 16,
    "sizes": lambda x: x.shape,
}


@pytest.fixture(autouse=True)
def glslang(vulkan):
    need(shutil.which("glslangValidator"), "glslang-tools is not installed")


def assemble(source, folder, version="vulkan1.0"):
    command = ["glslangValidator", "--stdin", "-S", "comp", "--target-env", version]
    subprocess.run([*command, "-o", folder / "x.spv"], input=source.lstrip().encode(), check=True)
    return (folder / "x.spv").read_bytes()


def test_a_source_may_be_as_windows_saves_it():
    source = "\ufeff" + REVERSE.lstrip().replace("\n", "\r\n")
    np.testing.assert_array_equal(hexir.kernel(source, **LAUNCH)(X), X[::-1] + RAMP)


def test_glsl_runs_among_generated_kernels(vulkan):
    reverse = hexir.kernel(REVERSE, **LAUNCH)
    found = hexir.jit(lambda x: reverse(np.tanh(x)) * 2, placement="*=vulkan")(X)
    np.testing.assert_allclose(found, (np.tanh(X)[::-1] + RAMP) * 2, rtol=1e-5)
    (entry,) = (image.entries[0] for image in vulkan if image.entries[0].symbol == "main")
    assert (entry.block, entry.scratch_bytes) == ((16, 1, 1), 64)


def test_spirv_runs_when_its_cpu_equivalent_has_a_table(tmp_path):
    table = RAMP + 1000  # Unlike the shader's, so that a fallback would show.
    reverse = hexir.kernel(assemble(REVERSE, tmp_path), cpu=lambda x: x[::-1] + table, **LAUNCH)
    assert np.array_equal(reverse(X), X[::-1] + RAMP)


def test_too_much_shared_memory_falls_back():
    greedy = REVERSE.replace("held[16]", "held[1 << 20]")
    reverse = hexir.kernel(greedy, cpu=lambda x: x[::-1] + RAMP, **LAUNCH)
    with pytest.warns(hexir.HexirWarning, match="4194304 bytes of workgroup memory"):
        assert np.array_equal(reverse(X), X[::-1] + RAMP)


def test_too_large_a_grid_is_an_error():
    with pytest.raises(hexir.HexirError, match="2147483648 blocks along one axis"):
        hexir.kernel(REVERSE, **{**LAUNCH, "grid": (1, 1 << 31)})(X)


@pytest.mark.parametrize(
    ("source", "changes", "complaint"),
    [
        (REVERSE.replace("barrier()", "barrier("), {}, "does not compile:\nERROR"),
        (REVERSE.replace("binding = 1", "binding = 2"), {}, "its result at binding 1"),
        (REVERSE.replace("binding = 0", "set = 1, binding = 0"), {}, "in set 0"),
        (
            REVERSE.replace("readonly buffer X { float x[]", "uniform X { float x[9]"),
            {},
            "storage buffers",
        ),
        (REVERSE, {"sizes": ()}, "4 bytes of push constants"),
        (REVERSE, {"name": "mian"}, "did you mean"),
        (REVERSE, {"block": 16}, "declares its own block"),
        (b"not a shader, but long enough...", {}, "not SPIR-V"),
    ],
    ids=range(8),
)
def test_mistakes(source, changes, complaint):
    with pytest.raises(hexir.HexirError, match=complaint):
        hexir.kernel(source, **{**LAUNCH, **changes})(X)


def test_spirv_that_is_cut_short(tmp_path):
    with pytest.raises(hexir.HexirError, match=r"cut short|not valid"):
        hexir.kernel(assemble(REVERSE, tmp_path)[:200], **LAUNCH)(X)


def test_spirv_that_lacks_an_operand_where_there_is_no_validator(tmp_path, monkeypatch):
    entry_point_of_one_word = (1 << 16 | 15).to_bytes(4, "little")
    damaged = assemble(REVERSE, tmp_path) + entry_point_of_one_word
    monkeypatch.setattr(shutil, "which", lambda _: None)
    with pytest.raises(hexir.HexirError, match="not valid"):
        hexir.kernel(damaged, **LAUNCH)(X)


def test_without_glslang_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    with pytest.raises(hexir.HexirError, match="install glslang-tools"):
        hexir.kernel(REVERSE + "// new", **LAUNCH)(X)
