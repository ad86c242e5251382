"""The runtime's folders form layers: each uses only itself and those below it."""

import re
from pathlib import Path

from support.paths import CHECKOUT

RUNTIME = CHECKOUT / "runtime"
LAYERS = [
    ["include"],
    ["base"],
    ["module"],
    ["hal"],
    ["hal/gpu"],
    ["hal/cpu", "hal/cuda", "hal/vulkan"],
    ["device"],
    ["vm"],
    ["tools"],
]
HEIGHTS = {folder: height for height, layer in enumerate(LAYERS) for folder in layer}
# A function with a body or a variable with a value, at the top level and not static.
DEFINITION = re.compile(
    r"^(?!static)\w[\w *]*?\b((?:hx|hexir)_\w+)(?:\([^;{]*\) \{|(?:\[\w*\])? =)", re.MULTILINE
)


def sources(pattern):
    for path in RUNTIME.rglob(pattern):
        code = re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL)
        yield path.relative_to(RUNTIME), code


def may_use(user, used):
    return user.parent == used.parent or HEIGHTS[str(user.parent)] > HEIGHTS[str(used.parent)]


def test_includes_point_down():
    includes = [
        (path, Path(header))
        for path, code in sources("*.[ch]")
        for header in re.findall(r'#include "(.+/.+)"', code)
    ]
    assert includes
    assert [pair for pair in includes if not may_use(*pair)] == []


def test_symbols_point_down():
    """Includes do not show it all, since hexir.h declares functions of several layers."""
    homes = {name: path for path, code in sources("*.c") for name in DEFINITION.findall(code)}
    assert {"hexir_version", "hexir_run", "hx_cpu_driver"} <= homes.keys()
    upward = [
        (path, name)
        for path, code in sources("*/**/*.[ch]")
        for name in homes.keys() & set(re.findall(r"\w+", code))
        if path.parent.name != "include" and not may_use(path, homes[name])
    ]
    assert upward == []
