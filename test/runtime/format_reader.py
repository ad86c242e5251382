"""Reads an .hxb file and runs it on the CPU, by docs/format.md and with nothing of Hexir's.

The layouts of the records, the opcodes and the element types are parsed from the page itself.
"""

import copy
import ctypes
import math
import operator
import platform
import re
import struct
import subprocess
import tempfile
import zlib
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np

PAGE = (Path(__file__).resolve().parents[2] / "docs/format.md").read_text()
MAGIC = bytes.fromhex(re.search(r"\| 8 bytes \| `(.*)`", PAGE)[1])
RECORDS = {
    version: dict(re.findall(r"^\| `([A-Z]{4})` \| (.*?) \|", part, re.MULTILINE))
    for version, part in [(1, PAGE.partition("## Version 2")[0]), (2, PAGE)]
}
OPCODES = {
    int(number): (name, operands)
    for number, name, operands in re.findall(r"^\| (\d+) \| ([A-Z_]+) \| (\w*) \|", PAGE, re.M)
}
FIELDS = {"u32": "I", "i32": "i", "u64": "Q", "i64": "q", "string": "I", "range": "II"}
ARITHMETIC = {
    "MOVE": int,
    "ADD": operator.add,
    "MUL": operator.mul,
    "FLOOR_DIV": lambda a, b: a // b if b else 0,
    "MIN": min,
    "MAX": max,
}
TARGETS = {"x86_64": ("x86-64", "x86-64-v2"), "aarch64": ("aarch64",)}[platform.machine()]
THREADS = 3


def _dtype(name):
    special = {"bool": bool, "bf16": ml_dtypes.bfloat16}
    return np.dtype(special.get(name) or f"{name[0]}{int(name[1:]) // 8}")


TYPES = list(map(_dtype, re.search(r"numbered from 0: (.*)\.", PAGE)[1].split(", ")))


def sections(data):
    """Tag -> bytes."""
    magic, version, count, size, _, checksum = struct.unpack_from("<8sIIQII", data)
    table = data[32 : 32 + 24 * count]
    assert (magic, size) == (MAGIC, len(data)) and version in RECORDS
    assert checksum == zlib.crc32(data[:28] + table)
    found = {}
    for tag, checksum, offset, size in struct.iter_unpack("<4sIQQ", table):
        found[tag.decode()] = data[offset : offset + size]
        assert offset % 64 == 0 and zlib.crc32(found[tag.decode()]) == checksum
    return found


def container(sections, version=1):
    """The file of these pairs of a tag and bytes."""
    start = -(-(32 + 24 * len(sections)) // 64) * 64
    table, body = b"", b""
    for tag, data in sections:
        body += bytes(-len(body) % 64)
        table += struct.pack("<4sIQQ", tag.encode(), zlib.crc32(data), start + len(body), len(data))
        body += data
    header = struct.pack("<8sIIQI", MAGIC, version, len(sections), start + len(body), 0)
    return (header + struct.pack("<I", zlib.crc32(header + table)) + table).ljust(
        start, b"\0"
    ) + body


class File:
    """Each section is an attribute: bytes, or a list of records in which a range is a slice."""

    def __init__(self, data):
        found = sections(data)
        self.STRS = found["STRS"]
        for tag, record in RECORDS[data[8]].items():
            setattr(self, tag, found[tag] if record == "bytes" else self._read(record, found[tag]))

    def entry(self, name):
        """The file with only that entry's dimensions, inputs, results and plans."""
        view, (found,) = copy.copy(self), [x for x in self.FUNC if x.name == name]
        view.DIMS, view.INPT = self.DIMS[found.dimensions], self.INPT[found.inputs]
        view.RSLT, view.PLAN = self.RSLT[found.results], self.PLAN[found.plans]
        return view

    def string(self, offset):
        return self.STRS[offset : self.STRS.index(0, offset)].decode()

    def _read(self, record, data):
        fields = [field.split() for field in record.split(", ")]
        layout = "<" + "".join(FIELDS[kind] for kind, _ in fields)
        return [
            SimpleNamespace(**{name: self._field(kind, numbers) for kind, name in fields})
            for numbers in map(iter, struct.iter_unpack(layout, data))
        ]

    def _field(self, kind, numbers):
        number = next(numbers)
        if kind == "range":
            return slice(number, number + next(numbers))
        return self.string(number) if kind == "string" else number


class Run:
    """One run of a plan, with every slot on the CPU. A buffer is an array of bytes."""

    def __init__(self, file, plan, inputs, session=None):
        """A session is a dict, which starts empty or with a "seed"."""
        self._session, self._changes = {} if session is None else session, {}
        self.results, self.printed, self.executed = {}, "", set()
        self._file = file
        self._inputs = [inputs[port.name] for port in file.INPT]
        constants = [constant.value for constant in file.CNST[plan.constants]]
        self._registers = self._dimensions() + constants
        self._registers += [None] * (plan.registers - len(self._registers))
        self._buffers = [_memory(0)] * plan.buffers
        self._arenas = [_memory(0) for _ in file.ARNA[plan.arenas]]
        code = [record.word for record in file.CODE[plan.code]]
        self._next = 0
        while "RETURN" not in self.executed:
            name, kinds = OPCODES[code[self._next] & 0xFF]
            start, self._next = self._next, self._next + (code[self._next] >> 8)
            words = iter(code[start + 1 : self._next])
            self._execute(name, *[self._operand(kind, words) for kind in kinds])
            self.executed.add(name)
        self._session.update(self._changes, runs=self._session.get("runs", 0) + 1)

    def _dimensions(self):
        sizes = {}
        for port, array in zip(self._file.INPT, self._inputs, strict=True):
            assert array.dtype == TYPES[port.type]
            for axis, size in zip(self._file.AXES[port.axes], array.shape, strict=True):
                assert size == (
                    sizes.setdefault(axis.dimension, size) if axis.size < 0 else axis.size
                )
        assert all(d.low <= sizes[i] <= d.high for i, d in enumerate(self._file.DIMS))
        return [size for _, size in sorted(sizes.items())]

    def _operand(self, kind, words):
        word = next(words)
        if kind.isupper():
            return [self._operand(kind.lower(), words) for _ in range(word)]
        return self._registers[word] if kind == "r" else word

    def _execute(self, name, *operands):
        file, buffers, arenas = self._file, self._buffers, self._arenas
        match name, *operands:
            case _, w, *values if name in ARITHMETIC:
                self._registers[w] = ARITHMETIC[name](*values)
            case ("JUMP", j) | ("JUMP_IF_ZERO", 0, j):
                self._next = j
            case "REQUIRE", r, s:
                assert r >= 0, file.string(s)
            case "LOAD", w, b, t:
                self._registers[w] = int(buffers[b][: TYPES[t].itemsize].view(TYPES[t])[0])
            case "RESERVE", a, size:
                arenas[a] = arenas[a] if len(arenas[a]) >= size else _memory(size)
            case "GROW", a, size:
                old, arenas[a] = arenas[a], _memory(max(size, len(arenas[a])))
                arenas[a][: len(old)] = old
            case "STATE", b, v, _ if file.STAT[v].name == "hexir.random":
                numbers = [self._session.get(key, 0) for key in ("seed", "runs")]
                buffers[b] = np.array(numbers, np.uint64).view(np.uint8)
            case "STATE", b, v, _:
                buffers[b] = self._session.setdefault(("state", v), self._new_state(v))
            case "NEXT_STATE", b, v, _:
                buffers[b] = self._changes["state", v] = _memory(len(self._new_state(v)))
            case "LENGTH", w, length:
                self._registers[w] = self._session.get(("length", length), 0)
            case "SET_LENGTH", length, r:
                assert 0 <= r <= file.LENS[length].capacity
                self._changes["length", length] = r
            case "SWAP", a1, a2:
                arenas[a1], arenas[a2] = arenas[a2], arenas[a1]
            case "SLICE", b, a, offset, size:
                buffers[b] = arenas[a][offset : offset + size]
                assert len(buffers[b]) == size
            case "TEXTURE", b, a, t, width, height:
                size = width * height * 4 * TYPES[t].itemsize
                self._execute("RESERVE", a, size)
                self._execute("SLICE", b, a, 0, size)
            case (("WEIGHT" | "STREAM"), b, c, *_):
                weight = file.WGHT[c]
                buffers[b] = np.frombuffer(file.DATA, np.uint8, weight.size, weight.offset).copy()
            case (("INPUT" | "UPLOAD_INPUT"), b, i):
                buffers[b] = self._inputs[i].flatten().view(np.uint8)
            case "RESULT", b, o, _, shape:
                dtype = TYPES[file.RSLT[o].type]
                buffers[b] = _memory(math.prod(shape) * dtype.itemsize)
                self.results[file.RSLT[o].name] = buffers[b].view(dtype).reshape(shape)
            case "COPY", b1, b2:
                buffers[b1][:] = buffers[b2]
            case "DISPATCH", k, *_, arguments, sizes:
                if len(buffers[arguments[-1]]):
                    self._dispatch(file.KERN[k], [buffers[b] for b in arguments], sizes)
            case "PRINT", b, t, shape:
                self.printed += _text(buffers[b].view(TYPES[t]).reshape(shape)) + "\n"
            case _:
                assert name in ("RETURN", "JUMP_IF_ZERO", "WAIT", "ACQUIRE", "RELEASE")

    def _new_state(self, number):
        state = self._file.STAT[number]
        count = math.prod(axis.size for axis in self._file.AXES[state.axes])
        memory = _memory(count * TYPES[state.type].itemsize)
        if state.length < 0:
            memory[:] = 0
        return memory

    def _dispatch(self, kernel, buffers, sizes):
        file = self._file
        assert (len(buffers), len(sizes)) == (kernel.buffers, kernel.sizes)
        entry = next(e for e in file.ENTR[kernel.entries] if file.IMAG[e.image].target in TARGETS)
        image = file.IMAG[entry.image]
        function = _link(file.BLOB[image.offset : image.offset + image.size], entry.symbol)
        fault, scratch = np.zeros(1, np.int32), _memory(entry.scratch)
        pointed_at = [buffer if len(buffer) else _memory(64) for buffer in buffers] + [fault]
        arguments = np.array([array.ctypes.data for array in pointed_at] + sizes, np.int64)

        def call(begin, end):
            return function(arguments.ctypes.data, begin, end, THREADS, scratch.ctypes.data)

        for task in reversed(range(call(0, 0))):
            call(task, task + 1)
        assert not fault[0], "a bad index"


def _memory(size):
    """Aligned to 64, and not zeroed."""
    spare = np.full(size + 64, 0xFF, np.uint8)
    return spare[-spare.ctypes.data % 64 :][:size]


def _text(array):
    if array.ndim == 0:
        return f"{int(array)}" if array.dtype.kind in "biu" else f"{float(array):f}"
    return (" ", "\n", "\n\n")[min(array.ndim, 3) - 1].join(map(_text, array))


@cache
def _link(image, symbol):
    """The system's linker places the object, beside a pointer to the symbol, which may be hidden."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "image.o").write_bytes(image)
        source = f'extern char kernel[] __asm__("{symbol}"); void *pointer = kernel;'
        Path(folder, "pointer.c").write_text(source)
        command = "cc -shared -nostdlib -Wl,-Bsymbolic,-z,noexecstack image.o pointer.c -o image.so"
        subprocess.run(command.split(), cwd=folder, check=True)
        pointer = ctypes.c_void_p.in_dll(ctypes.CDLL(f"{folder}/image.so"), "pointer")
    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * 6)(pointer.value)
