"""Encodes all of a module but its weights. docs/format.md describes each record."""

import struct
from collections.abc import Sequence

from hexir.errors import HexirError
from hexir.hxb.bytecode import Strings, SymbolTables, assemble
from hexir.hxb.dtypes import DTYPE_CODES, MAX_RANK
from hexir.hxb.module import Dimension, Function, Module, Plan, Port

ALIGNMENT = 64
MAX_SLOTS = 32

_RECORDS = {
    "SLOT": "<I",
    "DIMS": "<qqI4x",
    "AXES": "<qII",
    "INPT": "<IIII",
    "RSLT": "<IIII",
    "KERN": "<IIIIII",
    "ENTR": "<QII3II",
    "IMAG": "<QQII",
    "PLAN": "<III8I",
    "ARNA": "<qI4x",
    "NEED": "<qqI4x",
    "CNST": "<q",
    "CODE": "<I",
    "FUNC": "<I8I",
    "STAT": "<IIIIiI",
    "LENS": "<qI4x",
    "OUTS": "<II",
    "META": "<QQI4x",
}
_SINCE_VERSION_2 = ("FUNC", "STAT", "LENS", "OUTS", "META")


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
        self._blob = bytearray()
        self._lengths: dict[str, int] = {}
        plans = [plan for function in module.functions for plan in function.plans]
        gpus = {need.device for plan in plans for need in plan.needs} - {"cpu"}
        self._slots = {device: slot for slot, device in enumerate(["cpu", *sorted(gpus)])}
        if len(self._slots) > MAX_SLOTS:
            raise HexirError(f"a module can use at most {MAX_SLOTS} devices")

    def encode(self) -> dict[str, bytes]:
        module = self._module
        self._add("SLOT", [(self._string(device),) for device in self._slots])
        signatures = [self._signature(function) for function in module.functions]
        self._add_kernels()
        self._add_images()
        self._add_states()
        for key, data in sorted(module.metadata.items()):
            self._add("META", [(self._add_blob(data), len(data), self._string(key))])
        is_version_1 = module.version == 1
        for function, signature in zip(module.functions, signatures, strict=True):
            plans = self._add("PLAN", [self._plan(function, plan) for plan in function.plans])
            if not is_version_1:
                self._add("FUNC", [(self._string(function.name), *signature, *plans)])
        tables = {
            tag: b"".join(struct.pack(_RECORDS[tag], *row) for row in rows)
            for tag, rows in self._rows.items()
            if not (is_version_1 and tag in _SINCE_VERSION_2)
        }
        return {"STRS": bytes(self._strings.data), **tables, "BLOB": bytes(self._blob)}

    def _add(self, tag: str, rows: Sequence[tuple[int, ...]]) -> tuple[int, int]:
        """Returns the range of the new rows."""
        first = len(self._rows[tag])
        self._rows[tag] += rows
        return first, len(rows)

    def _add_blob(self, data: bytes) -> int:
        """Returns its offset. A NUL follows it."""
        offset = len(self._blob)
        self._blob += data + bytes(ALIGNMENT - len(data) % ALIGNMENT)
        return offset

    def _signature(self, function: Function) -> tuple[int, ...]:
        dimensions = function.dimensions
        return (
            *self._add("DIMS", [(d.low, d.high, self._string(d.name)) for d in dimensions]),
            *self._add("INPT", [self._port(port, dimensions) for port in function.inputs]),
            *self._add("RSLT", [self._port(port, dimensions) for port in function.results]),
        )

    def _port(self, port: Port, dimensions: Sequence[Dimension] = ()) -> tuple[int, ...]:
        if len(port.shape) > MAX_RANK:
            raise HexirError(f"'{port.name}' has rank {len(port.shape)}; the limit is {MAX_RANK}")
        numbers = {d.name: index for index, d in enumerate(dimensions)}
        axes = [
            (size, 0, 0)
            if isinstance(size, int)
            else (-1, self._string(size), numbers.get(size, 0))
            for size in port.shape
        ]
        return self._string(port.name), DTYPE_CODES[port.dtype], *self._add("AXES", axes)

    def _add_kernels(self) -> None:
        entries: dict[str, list[tuple[int, ...]]] = {}
        for index, image in enumerate(self._module.images):
            for entry in image.entries:
                row = (
                    entry.scratch_bytes,
                    index,
                    self._string(entry.symbol),
                    *entry.block,
                    entry.may_round,
                )
                entries.setdefault(entry.kernel, []).append(row)
        for number, kernel in enumerate(self._module.kernels):
            if kernel.name not in entries:
                raise HexirError(f"the kernel '{kernel.name}' was compiled for no device")
            head = self._string(kernel.name), DTYPE_CODES[kernel.dtype]
            counts = kernel.buffer_count, kernel.size_count
            self._add("KERN", [(*head, *counts, *self._add("ENTR", entries[kernel.name]))])
            self._add("OUTS", [(number, DTYPE_CODES[dtype]) for dtype in kernel.other_outputs])

    def _add_images(self) -> None:
        """Equal images share their bytes."""
        offsets: dict[bytes, int] = {}
        for image in self._module.images:
            if image.data not in offsets:
                offsets[image.data] = self._add_blob(image.data)
            row = offsets[image.data], len(image.data), image.format, self._string(image.target)
            self._add("IMAG", [row])

    def _add_states(self) -> None:
        for state in self._module.states:
            if state.length and state.length not in self._lengths:
                row = int(state.port.shape[state.axis]), self._string(state.length)
                self._lengths[state.length], _ = self._add("LENS", [row])
            length = self._lengths.get(state.length, -1)
            self._add("STAT", [(*self._port(state.port), length, state.axis)])

    def _plan(self, function: Function, plan: Plan) -> tuple[int, ...]:
        kernels = {kernel.name: index for index, kernel in enumerate(self._module.kernels)}
        states = {state.port.name: index for index, state in enumerate(self._module.states)}
        symbols = SymbolTables(
            self._strings, self._slots, kernels, states, self._lengths, len(function.dimensions)
        )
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
