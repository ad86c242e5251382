"""Writes runtime/hal/vulkan/api.h: just the part of Vulkan that the runtime's sources name.

Usage: python scripts/declare_vulkan.py [vk.xml]
"""

from __future__ import annotations

import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, parse

HAL = Path(__file__).resolve().parents[1] / "runtime/hal/vulkan"
REGISTRY = "/usr/share/vulkan/registry/vk.xml"
NAME = re.compile(r"\b(?:(?:Vk|vk|PFN_vk)[A-Z][A-Za-z0-9]+|VK_[A-Z0-9_x]+)\b")
# The runtime passes only NULL for these.
OPAQUE = {"VkAllocationCallbacks", "VkBufferMemoryBarrier", "VkCopyDescriptorSet"}
OPAQUE |= {"VkSpecializationInfo"}
HEAD = """\
/* Written by scripts/declare_vulkan.py, from Khronos's registry. It suits 64-bit machines. */
#ifndef HX_HAL_VULKAN_API_H
#define HX_HAL_VULKAN_API_H

#include <stddef.h>
#include <stdint.h>

/* clang-format off */
typedef void (*PFN_vkVoidFunction)(void);
"""


class Declarations:
    def __init__(self, registry: Element) -> None:
        self.lines: list[str] = []
        self._done = {"PFN_vkVoidFunction"}
        self._types = {_name(x): x for x in _find(registry, "types/type")}
        self._commands = {x.findtext("proto/name"): x for x in _find(registry, "commands/command")}
        self._constants = dict(_constants(registry))

    def add(self, name: str) -> None:
        """Declares a name, after all that its declaration needs."""
        name = f"PFN_{name}" if name.startswith("vk") else name
        if name in self._done:
            return
        self._done.add(name)
        if name.startswith("VK_"):
            self.lines.append(f"#define {name} {self._constants[name]}")
            return
        text = self._function(name) if name.startswith("PFN_") else self._type(name)
        for needed in NAME.findall(text):
            self.add(needed)
        self.lines += textwrap.wrap(text, 100, subsequent_indent="  ")

    def _function(self, name: str) -> str:
        command = self._commands[name.removeprefix("PFN_")]
        parameters = ", ".join(map(_code, _find(command, "param")))
        return f"typedef {command.findtext('proto/type')} (*{name})({parameters});"

    def _type(self, name: str) -> str:
        category = self._types[name].get("category")
        if name in OPAQUE:
            return f"typedef struct {name} {name};"
        if category == "handle":
            return f"typedef struct {name}_T *{name};"
        if category == "enum":
            return f"typedef {'int32_t' if name == 'VkResult' else 'uint32_t'} {name};"
        if category == "struct":
            members = " ".join(f"{_code(x)};" for x in _find(self._types[name], "member"))
            return f"typedef struct {{ {members} }} {name};"
        return _code(self._types[name])


def _find(parent: Element, path: str) -> list[Element]:
    """Leaves out what belongs to Vulkan's safety-critical variant."""
    return [x for x in parent.iterfind(path) if "vulkan" in x.get("api", "vulkan").split(",")]


def _name(element: Element) -> str | None:
    return element.get("name") or element.findtext("name")


def _code(element: Element) -> str:
    parts = ((x.text or "") * (x.tag != "comment") + (x.tail or "") for x in element)
    return " ".join(((element.text or "") + "".join(parts)).split())


def _constants(registry: Element) -> Iterator[tuple[str, str]]:
    core = (*_find(registry, "enums/enum"), *_find(registry, "feature/require/enum"))
    added = (
        {"extnumber": extension.attrib["number"], **item.attrib}
        for extension in _find(registry, "extensions/extension")
        for item in _find(extension, "require/enum")
    )
    for facts in (*(item.attrib for item in core), *added):
        name = facts["name"]
        if "bitpos" in facts:
            yield name, hex(1 << int(facts["bitpos"]))
        elif "offset" in facts:
            number = 10**9 + 1000 * (int(facts["extnumber"]) - 1) + int(facts["offset"])
            yield name, f"(-{number})" if "dir" in facts else str(number)
        elif "value" in facts:
            yield name, re.sub(r"^-.*", r"(\g<0>)", facts["value"])


def main(registry: str = REGISTRY) -> None:
    sources = (path.read_text() for path in HAL.glob("*.[ch]") if path.name != "api.h")
    declarations = Declarations(parse(registry).getroot())
    for name in sorted({name for source in sources for name in NAME.findall(source)}):
        declarations.add(name)
    body = "\n".join(declarations.lines)
    (HAL / "api.h").write_text(f"{HEAD}{body}\n/* clang-format on */\n\n#endif\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
