"""A user's CUDA C or PTX, as PTX whose entry takes the arguments of a generated kernel."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

from hexir.dialect.op import require
from hexir.errors import HexirError
from hexir.frontend.custom_kernels.entries import choose_entry

# The oldest chip, whose PTX runs on all. NVRTC's cache would start the driver in this process.
_OPTIONS = [b"--gpu-architecture=compute_75", b"--no-cache"]
_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_ENTRY = re.compile(r"\.entry\s+([\w$]+)\s*\(([^)]*)\)")
_POINTER = re.compile(r"\.[bus]64\s[^\[]*$")
_INTEGER = re.compile(r"\.[bus](32|64)\s[^\[]*$")


@dataclass(frozen=True)
class Entry:
    match: re.Match[str]

    @property
    def name(self) -> str:
        return self.match[1]

    def adapted(self, inputs: int, spare_inputs: int, sizes: int, spare_sizes: int) -> str:
        """The PTX, with parameters added for the fault flag and the other arguments it ignores."""
        given = [text.strip() for text in self.match[2].split(",") if text.strip()]
        pointers, integers = given[: inputs + 1], given[inputs + 1 :]
        require(
            len(given) == inputs + 1 + sizes
            and all(map(_POINTER.search, pointers))
            and all(map(_INTEGER.search, integers)),
            f"the kernel '{self.name}' must take {inputs} pointer(s) to its operands, one to its "
            f"result and {sizes} integer(s) for sizes=, but takes: {', '.join(given)}",
        )
        spare = [f".param .u64 hexir_unused_{i}" for i in range(spare_inputs + 1 + spare_sizes)]
        tables, (fault, *names) = spare[:spare_inputs], spare[spare_inputs:]
        parameters = [*pointers[:-1], *tables, pointers[-1], fault, *integers, *names]
        text, (start, end) = self.match.string, self.match.span(2)
        return text[:start] + ", ".join(parameters) + text[end:]


def find_entry(source: str, name: str | None) -> Entry:
    is_ptx = re.search(r"^\s*\.version\s+\d", source, re.MULTILINE)
    text = _COMMENT.sub(r"\1", source if is_ptx else _compile(source))
    entries = {_unmangled(match[1]): Entry(match) for match in _ENTRY.finditer(text)}
    return entries[choose_entry(entries, name)]


def _unmangled(symbol: str) -> str:
    """Spares the user `extern "C"`."""
    found = re.match(r"_Z(\d+)", symbol)
    return symbol[found.end() :][: int(found[1])] if found else symbol


@lru_cache
def _compile(source: str) -> str:
    try:
        from cuda.bindings import nvrtc

        status, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    except (ImportError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise HexirError(
            f"CUDA C needs NVRTC, which Hexir's [cuda] extra installs: {reason}"
        ) from None
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(_OPTIONS), _OPTIONS)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = bytes(nvrtc.nvrtcGetProgramLogSize(program)[1])
            nvrtc.nvrtcGetProgramLog(program, log)
            raise HexirError(f"the kernel does not compile:\n{_text(log)}")
        code = bytes(nvrtc.nvrtcGetPTXSize(program)[1])
        nvrtc.nvrtcGetPTX(program, code)
        return _text(code)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _text(buffer: bytes) -> str:
    return buffer.rstrip(b"\0").decode(errors="replace").strip() + "\n"
