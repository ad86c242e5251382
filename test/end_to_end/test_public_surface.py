"""What docs/stability.md promises. A release may add to public_surface.txt, and may take nothing.

hexir.h and hexir-run are pinned in test/runtime.
"""

import dataclasses
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import hexir
import hexir.onnx_backend
import hexir.ray
from hexir import options
from hexir.cli import chat, compiler

from support.paths import CHECKOUT

RELEASED = Path(__file__).with_name("public_surface.txt")
PROTOCOLS = ("__array__", "__call__", "__dlpack__", "__dlpack_device__")


def parameters(function):
    signature = inspect.signature(function, follow_wrapped=False)
    plain = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(inspect.Signature(plain))


def members(label, instance):
    fields = dataclasses.fields(instance) if dataclasses.is_dataclass(instance) else ()
    for name in sorted({*dir(instance), *(field.name for field in fields)}):
        if name in PROTOCOLS or not name.startswith("_"):
            member = getattr(instance, name)
            yield f"{label}.{name}{parameters(member) if callable(member) else ''}"


def python_surface():
    for module in (hexir, hexir.onnx_backend, hexir.ray):
        for name in module.__all__:
            found = inspect.unwrap(getattr(module, name))
            yield f"{module.__name__}.{name}{'' if inspect.isclass(found) else parameters(found)}"
    function = hexir.jit(np.negative, cpu="native")
    module = function.compile(np.ones(1))
    yield from members("Module", module)
    yield from members("session", module.session())
    yield from members("port", module.inputs[0])
    yield from members("device", hexir.devices()[0])
    yield from members("DeviceArray", hexir.DeviceArray.empty([1], "f4", "cpu"))
    yield from (f"Stream.{stream.name}" for stream in hexir.Stream)
    yield from members("jitted", function)


def command_line_surface():
    yield from (f"flag {name}" for flag in compiler.command.params[1:] for name in flag.opts)
    yield from (f"chat {name}" for flag in chat.command.params[2:] for name in flag.opts)
    yield from (f"stage {name}" for name in compiler.STAGES)
    for kind in (
        "DEVICES",
        "CPUS",
        "GPU_CHIPS",
        "PRECISIONS",
        "STORAGES",
        "QUANTIZATIONS",
        "RESIDENCES",
    ):
        yield from (f"{kind.lower()[:-1]} {name}" for name in getattr(options, kind))


def variables():
    sources = [*CHECKOUT.glob("hexir/**/*.py"), *CHECKOUT.glob("runtime/**/*.c")]
    return {name for path in sources for name in re.findall(r'"(HEXIR_\w+)"', path.read_text())}


def surface():
    stable = sorted(variables() - {"HEXIR_LIBRARY"})
    return [*python_surface(), *command_line_surface(), *(f"variable {name}" for name in stable)]


def test_the_surface_is_as_released():
    assert surface() == RELEASED.read_text().splitlines()
    assert set(dir(hexir)) == {*hexir.__all__, "__version__"}
    assert issubclass(hexir.HexirWarning, UserWarning)


def test_jit_takes_the_options_of_compile():
    keywords = list(inspect.signature(hexir.compile).parameters.values())[1:]
    function = hexir.jit(np.negative, static=(), axes={}, **{k.name: k.default for k in keywords})
    assert function(np.float32(2)) == -2
    with pytest.raises(hexir.HexirError, match="no option 'verify'"):
        hexir.jit(np.negative, verify=True)


def test_the_manual_has_all_of_it():
    pages = (CHECKOUT / "docs" / name for name in ("cli.md", "language-models.md", "python.md"))
    code = " ".join(re.findall(r"`+([^`]+)`+", "".join(page.read_text() for page in pages)))
    names = (re.split(r"[. ]", line.partition("(")[0])[-1] for line in surface())
    missing = [name for name in names if not re.search(rf"(?<!\w){re.escape(name)}\b", code)]
    assert set(missing) <= set(PROTOCOLS)
