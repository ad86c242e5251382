"""The writer, and what the loader makes of good and damaged files."""

import os
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import handmade
import numpy as np
import pytest
from handmade import F32, dispatch, lookup, lookup_case, op

from hexir import host, hxb
from hexir.errors import HexirError
from hexir.hxb import Label, Port, opcodes

HERE = Path(__file__).parent
CHECKOUT = HERE.parents[1]


def sections(data):
    """Tag -> (place of its table entry, offset, size), read as docs/format.md says."""
    (count,) = struct.unpack_from("<I", data, 12)
    entries = {at: struct.unpack_from("<4sIQQ", data, at) for at in range(32, 32 + 24 * count, 24)}
    return {tag.decode(): (at, offset, size) for at, (tag, _, offset, size) in entries.items()}


def patched(module, tag, at, layout, *values):
    """The module's file with part of a section changed, and its checksums made good."""
    data = bytearray(hxb.to_bytes(module))
    found = sections(data)
    entry, offset, size = found[tag]
    struct.pack_into(layout, data, offset + at % size, *values)
    struct.pack_into("<I", data, entry + 4, zlib.crc32(data[offset : offset + size]))
    struct.pack_into("<I", data, 28, zlib.crc32(data[:28] + data[32 : 32 + 24 * len(found)]))
    return bytes(data)


def test_the_runtime_and_the_docs_have_the_current_opcodes():
    assert (CHECKOUT / "runtime/module/opcodes.def").read_text() == opcodes.c_table() + "\n"
    page = (CHECKOUT / "docs/format.md").read_text()
    for opcode in hxb.Opcode:
        assert f"| {opcode.number} | {opcode.name} | {opcode.operands} | {opcode.effect} |" in page


def test_a_file_is_reproducible_and_equal_weights_are_stored_once(tmp_path):
    big = np.arange(10_000, dtype=F32)
    weights = [
        lambda: handmade.TABLE,
        lambda: big,
        lambda: big.reshape(100, 100),
        lambda: big[::-1],
    ]
    module = replace(lookup(), weights=weights)
    hxb.write(module, tmp_path / "m.hxb")
    data = (tmp_path / "m.hxb").read_bytes()
    assert data == hxb.to_bytes(module)
    _, offset, size = sections(data)["DATA"]
    assert offset % 4096 == 0
    assert data[offset : offset + size] == b"".join(
        [handmade.TABLE.tobytes().ljust(64, b"\0"), big.tobytes(), big[::-1].tobytes()]
    )


def test_the_checksum_agrees_with_zlib_at_every_length(load):
    for length in [*range(0, 530, 7), 1 << 16]:
        assert load(handmade.numbered(["y" * length])).results[0].name == "y" * length


def test_a_failed_write_keeps_the_old_file(tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    (tmp_path / "m.hxb").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        hxb.write(replace(lookup(), weights=[interrupt]), tmp_path / "m.hxb")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
    with pytest.raises(HexirError, match=r"cannot write .*absent/m\.hxb: No such file"):
        hxb.write(lookup(), tmp_path / "absent/m.hxb")


def test_writing_to_a_pipe_does_not_replace_it(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    hxb.write(handmade.identity(F32), pipe)
    assert os.read(reader, 1 << 16) == hxb.to_bytes(handmade.identity(F32))
    os.close(reader)


def test_a_loaded_module_survives_the_replacement_of_its_file(tmp_path):
    hxb.write(lookup(), tmp_path / "m.hxb")
    module = host.load(tmp_path / "m.hxb")
    module.save(tmp_path / "m.hxb")
    hxb.write(handmade.identity(F32), tmp_path / "m.hxb")
    inputs, expected = lookup_case(7)
    np.testing.assert_array_equal(module.run(inputs)["y"], expected)


def test_any_cut_or_flipped_bit_gives_an_error_or_the_right_result():
    data = hxb.to_bytes(lookup())
    inputs, expected = lookup_case(7)
    harmless = 0
    for at in [*range(500), *range(500, len(data), 11)]:
        with pytest.raises(HexirError):
            host.load(data[:at])
        try:
            module = host.load(data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :])
        except HexirError:
            continue
        np.testing.assert_array_equal(module.run(inputs)["y"], expected)
        harmless += 1
    assert harmless > 0, "the padding between sections is never read"


def test_what_is_no_module_is_named_as_such(tmp_path):
    data = hxb.to_bytes(lookup())
    (tmp_path / "empty").touch()
    for source, message in [
        (b"\x08\x07\x12\x07pytorch", "not a Hexir module"),
        (tmp_path / "empty", "empty: not a Hexir module"),
        (tmp_path, "not a regular file"),
        (tmp_path / "absent", "absent: No such file"),
        (data[:-1], f"it has {len(data) - 1} bytes, but should have {len(data)}"),
        (
            data[:8] + b"\x07" + data[9:],
            r"format version 7, but this runtime \(.*\) reads up to version 1",
        ),
    ]:
        with pytest.raises(HexirError, match=message):
            host.load(source)


@pytest.mark.parametrize(
    ("tag", "at", "layout", "value", "message"),
    [
        ("STRS", -1, "B", 65, "last string has no end"),
        ("SLOT", 0, "<I", 0, "record 0 of its slots"),
        ("DIMS", 0, "<q", 1 << 40, "record 0 of its dimensions"),
        ("AXES", 12, "<I", 1, "record 0 of its inputs"),
        ("INPT", 4, "<I", 13, "record 0 of its inputs"),
        ("RSLT", 12, "<I", 17, "record 0 of its results"),
        ("KERN", 16, "<I", 0xFFFFFFFF, "record 0 of its kernels"),
        ("ENTR", 8, "<I", 2, "record 0 of its entries"),
        ("IMAG", 8, "<Q", (1 << 64) - 1, "record 0 of its images"),
        ("WGHT", 8, "<Q", 65, "record 0 of its weights"),
        ("ARNA", 8, "<I", 1, "record 0 of its arenas"),
        ("NEED", 16, "<I", 1, "record 0 of its needs"),
        ("PLAN", 4, "<I", 1 << 31, "record 0 of its plans"),
        ("CODE", 0, "<I", 4 << 8 | 200, "unknown opcode 200 at word 0"),
        ("CODE", 0, "<I", 6, "word 0 overruns"),
        ("CODE", 4, "<I", 0, "MUL at word 0 has a bad operand"),
        ("CODE", 8, "<I", 999, "MUL at word 0 has a bad operand"),
        ("CODE", -4, "<I", 1 << 8 | 1, "ends without RETURN"),
        ("BLOB", 0, "B", 0, "not an ELF object"),
    ],
)
def test_the_verifier_refuses_a_bad_record(tag, at, layout, value, message):
    with pytest.raises(HexirError, match=message):
        host.load(patched(lookup(), tag, at, layout, value))


def test_the_verifier_refuses_bad_operands(load):
    result = Port("y", F32, (1,))
    for instruction in [
        dispatch("add", (0, 0), (1,)),
        dispatch("add", (0, 0, 0), ()),
        op("RESULT", 0, 0, "cpu", (1, 1)),
        op("LOAD", handmade.R1, 0, F32),
        op("PRINT", 0, F32, (1,) * 17),
        op("INPUT", 0, 0),
        op("RESERVE", 0, 1),
    ]:
        with pytest.raises(HexirError, match=f"{instruction.opcode.name} at word 0 has a bad"):
            load(handmade.module([instruction], results=[result]))
    jump = handmade.module([Label("top"), op("JUMP", Label("top"))])
    with pytest.raises(HexirError, match="JUMP at word 0 has a bad operand"):
        host.load(patched(jump, "CODE", 4, "<I", 1))


def test_the_first_version_still_runs(capsys):
    """The file is `handmade.every_opcode` as version 1 wrote it. It must never be rewritten."""
    module = host.load(HERE / "version1/every_opcode.hxb", device="cpu")
    x = np.arange(8, dtype=F32).reshape(2, 4)
    np.testing.assert_array_equal(module.run({"x": x, "times": 3})["y"], 8 * x)
    assert capsys.readouterr().out == (
        "-2 8\n2 3\n1.062500 10.625000\n10.000000 20.000000 30.000000 40.000000 50.000000\n"
    )
    used = {
        line.opcode for line in handmade.every_opcode([]).plans[0].code if hasattr(line, "opcode")
    }
    assert used >= {opcode for opcode in hxb.Opcode if opcode.number <= 22}
