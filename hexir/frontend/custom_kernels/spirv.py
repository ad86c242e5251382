"""A user's GLSL or SPIR-V, as SPIR-V that binds the arguments of a generated kernel."""

from __future__ import annotations

import shutil
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import lru_cache
from pathlib import Path

from hexir.dialect.op import require
from hexir.errors import HexirError
from hexir.frontend.custom_kernels.entries import choose_entry

_MAGIC, _NEWEST_VERSION, _HEADER_WORDS = 0x07230203, 0x10500, 5
_TARGET = ("--target-env", "vulkan1.2")
_COMPUTE, _LOCAL_SIZE = 5, 17
_BUFFER_BLOCK, _BINDING, _DESCRIPTOR_SET, _OFFSET = 3, 33, 34, 35
_UNIFORM, _WORKGROUP, _PUSH_CONSTANT, _STORAGE_BUFFER = 2, 4, 9, 12


class _Opcode(IntEnum):
    ENTRY_POINT = 15
    EXECUTION_MODE = 16
    BOOL = 20
    INT = 21
    FLOAT = 22
    VECTOR = 23
    MATRIX = 24
    ARRAY = 28
    STRUCT = 30
    POINTER = 32
    CONSTANT = 43
    SPEC_CONSTANT = 50
    VARIABLE = 59
    DECORATE = 71
    MEMBER_DECORATE = 72


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Where spirv-val is not installed, `Shader` may meet missing operands and unknown ids."""
    try:
        yield
    except (LookupError, RecursionError, StopIteration, ValueError):
        raise HexirError("the shader is not valid SPIR-V") from None


class Shader:
    """One entry point of a module."""

    def __init__(self, source: str | bytes, name: str | None) -> None:
        code = _compile(source) if isinstance(source, str) else source
        is_whole = len(code) % 4 == 0 and len(code) > 4 * _HEADER_WORDS
        self._words = list(struct.unpack(f"<{len(code) // 4}I", code)) if is_whole else [0]
        require(self._words[0] == _MAGIC, "the shader's bytes are not SPIR-V")
        require(self._words[1] <= _NEWEST_VERSION, "the shader needs to be SPIR-V 1.5 or older")
        self._instructions = list(self._read())
        if isinstance(source, bytes) and (validator := shutil.which("spirv-val")):
            _run([validator, *_TARGET, "-"], code, "the shader is not valid")

        points = (x for x in self._all(_Opcode.ENTRY_POINT) if x[0] == _COMPUTE)
        entries = {_text(x[2:]): x[1] for x in points}
        self.name = name = choose_entry(entries, name)
        sizes = [
            x[2:]
            for x in self._all(_Opcode.EXECUTION_MODE)
            if x[:2] == [entries[name], _LOCAL_SIZE]
        ]
        require(sizes, f"the kernel '{name}' needs a fixed local size")
        self.block = tuple(sizes[0])

    @property
    def shared_bytes(self) -> int:
        return sum(self._size_of(kind) for kind, _ in self._variables(_WORKGROUP))

    def adapted(self, inputs: int, spare_inputs: int, sizes: int) -> bytes:
        """The SPIR-V, with its result bound after the inputs that it ignores."""
        self._check_buffers(inputs)
        pushed = sum(self._size_of(kind) for kind, _ in self._variables(_PUSH_CONSTANT))
        require(
            pushed <= 4 * sizes,
            f"the kernel '{self.name}' has {pushed} bytes of push constants, but sizes= gives {sizes} int32(s)",
        )
        words = list(self._words)
        for opcode, start, operands in self._instructions:
            if opcode == _Opcode.DECORATE and operands[1:] == [_BINDING, inputs]:
                words[start + 3] += spare_inputs
        return struct.pack(f"<{len(words)}I", *words)

    def _check_buffers(self, inputs: int) -> None:
        bindings, sets = self._decorated(_BINDING), self._decorated(_DESCRIPTOR_SET)
        # Before SPIR-V 1.3, a storage buffer was a uniform whose type says so.
        old_types = self._decorated(_BUFFER_BLOCK)
        buffers = {variable for _, variable in self._variables(_STORAGE_BUFFER)}
        buffers |= {variable for kind, variable in self._variables(_UNIFORM) if kind in old_types}
        require(
            max(bindings.values(), default=None) == inputs
            and not any(sets.values())
            and buffers >= set(bindings),
            f"the kernel '{self.name}' must have storage buffers in set 0, with its {inputs} "
            f"operand(s) from binding 0 and its result at binding {inputs}, and no other bindings",
        )

    def _read(self) -> Iterator[tuple[int, int, list[int]]]:
        """Each instruction's opcode, position and operands."""
        start = _HEADER_WORDS
        while start < len(self._words):
            length, opcode = divmod(self._words[start], 1 << 16)
            require(0 < length <= len(self._words) - start, "the shader's SPIR-V is cut short")
            yield opcode, start, self._words[start + 1 : start + length]
            start += length

    def _all(self, *opcodes: _Opcode) -> list[list[int]]:
        return [operands for opcode, _, operands in self._instructions if opcode in opcodes]

    def _decorated(self, decoration: int) -> dict[int, int]:
        return {x[0]: x[-1] for x in self._all(_Opcode.DECORATE) if x[1] == decoration}

    def _variables(self, storage: int) -> list[tuple[int, int]]:
        """The type and the id of each."""
        pointees = {x[0]: x[2] for x in self._all(_Opcode.POINTER)}
        return [(pointees[x[0]], x[1]) for x in self._all(_Opcode.VARIABLE) if x[2] == storage]

    def _size_of(self, kind: int) -> int:
        types = (x for x in self._instructions if _Opcode.BOOL <= x[0] <= _Opcode.POINTER)
        opcode, _, (_, *parts) = next(x for x in types if x[2][0] == kind)
        match opcode:
            case _Opcode.INT | _Opcode.FLOAT:
                return parts[0] // 8
            case _Opcode.VECTOR | _Opcode.MATRIX:
                return self._size_of(parts[0]) * parts[1]
            case _Opcode.ARRAY:
                lengths = {x[1]: x[2] for x in self._all(_Opcode.CONSTANT, _Opcode.SPEC_CONSTANT)}
                return self._size_of(parts[0]) * lengths.get(parts[1], 1)
            case _Opcode.STRUCT:
                members = self._all(_Opcode.MEMBER_DECORATE)
                offsets = {x[1]: x[3] for x in members if (x[0], x[2]) == (kind, _OFFSET)}
                end = 0
                for position, member in enumerate(parts):
                    end = offsets.get(position, end) + self._size_of(member)
                return end
        return 4


def _text(words: list[int]) -> str:
    return struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0].decode(errors="replace")


@lru_cache
def _compile(source: str) -> bytes:
    compiler = shutil.which("glslangValidator") or shutil.which("glslang")
    if compiler is None:
        raise HexirError("GLSL needs glslang: install glslang-tools, or give the shader as SPIR-V")
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "kernel.spv")
        command = [compiler, "--stdin", "-S", "comp", *_TARGET, "-o", str(output)]
        _run(command, source.lstrip().encode(), "the kernel does not compile")
        return output.read_bytes()


def _run(command: list[str], given: bytes, complaint: str) -> None:
    done = subprocess.run(command, input=given, capture_output=True, check=False)
    if done.returncode:
        log = (done.stdout + done.stderr).decode(errors="replace").removeprefix("stdin\n")
        raise HexirError(f"{complaint}:\n{log.strip()}")
