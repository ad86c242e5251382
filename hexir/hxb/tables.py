"""Encodes all of a module but its weights. docs/format.md describes each record."""

import struct
from collections.abc import Sequence

from hexir.errors import HexirError
from hexir.hxb.bytecode import Strings, SymbolTables, assemble
from hexir.hxb.dtypes import DTYPE_CODES, MAX_RANK
from hexir.hxb.module import Module, Plan, Port

ALIGNMENT = 64
MAX_SLOTS = 32

_RECORDS = {
    "SLOT": "<I",
    "DIMS": "<qqI4x",
    "AXES": "<qII",
    "INPT": "<IIII",
    "RSLT": "<IIII",
    "KERN": "<IIIIII",
    "ENTR": "<QII3I4x",
    "IMAG": "<QQII",
    "PLAN": "<III8I",
    "ARNA": "<qI4x",
    "NEED": "<qqI4x",
    "CNST": "<q",
    "CODE": "<I",
}


def encode_tables(module: Module) -> dict[str, bytes]:
    """The sections, by tag."""
    return _Encoder(module).encode()


def _or_unknown(size: int | None) -> int:
    return -1 if size is None or size >= 1 << 63 else size


class _Encoder:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._rows: dict[str, list[tuple[int, ...]]] = {tag: [] for tag in _RECORDS}
        self._strings = Strings()
        self._string = self._strings.offset
        gpus = {need.device for plan in module.plans for need in plan.needs} - {"cpu"}
        self._slots = {device: slot for slot, device in enumerate(["cpu", *sorted(gpus)])}
        if len(self._slots) > MAX_SLOTS:
            raise HexirError(f"a module can use at most {MAX_SLOTS} devices")

    def encode(self) -> dict[str, bytes]:
        module = self._module
        self._add("SLOT", [(self._string(device),) for device in self._slots])
        self._add("DIMS", [(d.low, d.high, self._string(d.name)) for d in module.dimensions])
        self._add("INPT", [self._port(port) for port in module.inputs])
        self._add("RSLT", [self._port(port) for port in module.results])
        self._add_kernels()
        blob = self._add_images()
        self._add("PLAN", [self._plan(plan) for plan in module.plans])
        tables = {
            tag: b"".join(struct.pack(_RECORDS[tag], *row) for row in rows)
            for tag, rows in self._rows.items()
        }
        return {"STRS": bytes(self._strings.data), **tables, "BLOB": blob}

    def _add(self, tag: str, rows: Sequence[tuple[int, ...]]) -> tuple[int, int]:
        """Returns the range of the new rows."""
        first = len(self._rows[tag])
        self._rows[tag] += rows
        return first, len(rows)

    def _port(self, port: Port) -> tuple[int, ...]:
        if len(port.shape) > MAX_RANK:
            raise HexirError(f"'{port.name}' has rank {len(port.shape)}; the limit is {MAX_RANK}")
        dimensions = {d.name: index for index, d in enumerate(self._module.dimensions)}
        axes = [
            (size, 0, 0)
            if isinstance(size, int)
            else (-1, self._string(size), dimensions.get(size, 0))
            for size in port.shape
        ]
        return self._string(port.name), DTYPE_CODES[port.dtype], *self._add("AXES", axes)

    def _add_kernels(self) -> None:
        entries: dict[str, list[tuple[int, ...]]] = {}
        for index, image in enumerate(self._module.images):
            for entry in image.entries:
                row = entry.scratch_bytes, index, self._string(entry.symbol), *entry.block
                entries.setdefault(entry.kernel, []).append(row)
        for kernel in self._module.kernels:
            if kernel.name not in entries:
                raise HexirError(f"the kernel '{kernel.name}' was compiled for no device")
            head = self._string(kernel.name), DTYPE_CODES[kernel.dtype]
            counts = kernel.buffer_count, kernel.size_count
            self._add("KERN", [(*head, *counts, *self._add("ENTR", entries[kernel.name]))])

    def _add_images(self) -> bytes:
        """Returns their bytes: equal images once, and a NUL after each."""
        blob = bytearray()
        offsets: dict[bytes, int] = {}
        for image in self._module.images:
            if image.data not in offsets:
                offsets[image.data] = len(blob)
                blob += image.data + bytes(ALIGNMENT - len(image.data) % ALIGNMENT)
            row = offsets[image.data], len(image.data), image.format, self._string(image.target)
            self._add("IMAG", [row])
        return bytes(blob)

    def _plan(self, plan: Plan) -> tuple[int, ...]:
        kernels = {kernel.name: index for index, kernel in enumerate(self._module.kernels)}
        symbols = SymbolTables(self._strings, self._slots, kernels, len(self._module.dimensions))
        assembly = assemble(plan.code, symbols)
        arenas = [(_or_unknown(a.peak_bytes), self._slots[a.device]) for a in plan.arenas]
        needs = [
            (max(_or_unknown(n.least_bytes), 0), _or_unknown(n.peak_bytes), self._slots[n.device])
            for n in plan.needs
        ]
        return (
            self._string(plan.name),
            assembly.register_count,
            assembly.buffer_count,
            *self._add("CODE", [(word,) for word in assembly.words]),
            *self._add("CNST", [(constant,) for constant in assembly.constants]),
            *self._add("ARNA", arenas),
            *self._add("NEED", needs),
        )
