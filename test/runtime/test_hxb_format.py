"""The writer, and what the loader makes of good and damaged files."""

import os
import re
import struct
import zlib
from dataclasses import replace

import handmade
import numpy as np
import pytest
from format_reader import container, sections
from handmade import F32, dispatch, lookup, lookup_case, op
from released import case_of

import hexir
from hexir import host, hxb
from hexir.errors import HexirError, HexirWarning
from hexir.hxb import Label, Port, opcodes

from support.paths import CHECKOUT

INPUTS, EXPECTED = lookup_case(7)


def patched(module, tag, at, layout, *values):
    """The module's file with part of a section changed, and its checksums made good."""
    found = sections(hxb.to_bytes(module))
    found[tag] = bytearray(found[tag])
    struct.pack_into(layout, found[tag], at % len(found[tag]), *values)
    return container(found.items())


def with_table_entry(data, tag, offset, size):
    """The file with a section's place changed, and the header's checksum made good."""
    changed, table_end = bytearray(data), 32 + 24 * len(sections(data))
    struct.pack_into("<QQ", changed, data.index(tag.encode()) + 8, offset, size)
    struct.pack_into("<I", changed, 28, zlib.crc32(changed[:28] + changed[32:table_end]))
    return bytes(changed)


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
    assert data.index(sections(data)["DATA"]) % 4096 == 0
    assert sections(data)["DATA"] == b"".join(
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
    np.testing.assert_array_equal(module.run(INPUTS)["y"], EXPECTED)


@pytest.mark.parametrize("step", [101, pytest.param(1, marks=pytest.mark.slow)])
def test_any_cut_or_flipped_bit_gives_an_error_or_the_right_result(step, capsys):
    """With a step of 1, every length and every bit, of a file that has every section."""
    case = case_of("every_opcode")
    data = case.path.read_bytes()
    for length in range(0, len(data), step):
        with pytest.raises(HexirError):
            host.load(data[:length], device="cpu")
    harmless = 0
    for bit in range(0, 8 * len(data), step):
        damaged = bytearray(data)
        damaged[bit // 8] ^= 1 << bit % 8
        try:
            module = host.load(bytes(damaged), device="cpu", threads=1)
        except HexirError:
            continue
        assert np.array_equal(module.run(case.inputs)["y"], case.expected["y"])
        assert capsys.readouterr().out == case.printed
        harmless += 1
    assert harmless > 0, "the padding between sections is never read"


def test_a_newer_file_gets_a_message_with_both_versions(hexir_run, tmp_path):
    """Whatever else has changed in it."""
    newer = hxb.to_bytes(lookup())[:8] + struct.pack("<I", 3) + bytes(range(100))
    (tmp_path / "m.hxb").write_bytes(newer)
    message = f"format version 3, but this runtime ({hexir.__version__}) reads up to version 2"
    with pytest.raises(HexirError, match=re.escape(message)):
        host.load(newer)
    for flags in ([], ["--inspect"]):
        assert message in hexir_run(tmp_path / "m.hxb", *flags, status=1).stderr


def test_what_a_later_compiler_may_add_is_skipped():
    found = sections(patched(lookup(), "DIMS", 20, "<I", 0xFFFFFFFF))
    data = container([("NEW1", b"unheard of"), *reversed(found.items()), ("NEW2", b"")])
    np.testing.assert_array_equal(host.load(data).run(INPUTS)["y"], EXPECTED)


def test_the_cpu_stands_in_for_a_kind_of_device_from_the_future(hexir_run, files):
    image = replace(handmade.gpu_image(), format=99, target="npu1")
    module = lookup(handmade.lookup_plan("npu:0"), images=[image, handmade.cpu_image()])
    with pytest.warns(HexirWarning, match="npu:0 cannot be used, .* has no driver for it"):
        np.testing.assert_array_equal(host.load(hxb.to_bytes(module)).run(INPUTS)["y"], EXPECTED)
    assert "unknown code for npu1: 2 kernels" in hexir_run(*files(module), "--inspect").stdout


def test_what_is_no_module_is_named_as_such(tmp_path):
    data = hxb.to_bytes(lookup())
    (tmp_path / "empty").touch()
    for source, message in [
        (b"\x08\x07\x12\x07pytorch", "not a Hexir module"),
        (tmp_path / "empty", "empty: not a Hexir module"),
        (tmp_path, "not a regular file"),
        (tmp_path / "absent", "absent: No such file"),
        (data[:-1], f"it has {len(data) - 1} bytes, but should have {len(data)}"),
        (data[:8] + b"\0" + data[9:], "damaged module: it has format version 0"),
        (data[:16] + struct.pack("<Q", 1 << 40) + data[24:], "but should have 1099511627776"),
        (data[:12] + b"\xff" * 4 + data[16:], "its section table overruns the file"),
        (with_table_entry(data, "DATA", 4096, 1 << 40), "section DATA overruns the file"),
        (with_table_entry(data, "DATA", 4096, (1 << 64) - 4096), "section DATA overruns the file"),
        (with_table_entry(data, "CODE", 4097, 4), "section CODE is misaligned"),
        (container([*sections(data).items(), ("CODE", b"")]), "it has section CODE twice"),
        (container([*sections(data).items()][1:]), "section DATA is missing"),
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
