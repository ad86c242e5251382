"""What format 2 adds: entries, state, kernels in place or with several outputs, streaming and metadata."""

import struct

import format_reader
import handmade
import numpy as np
import pytest
from handmade import F32, TABLE, dispatch, lookup, op
from journal import check_journal, journal

from hexir import host, hxb
from hexir.errors import HexirError, HexirWarning

from support import simulator


def runner(session):
    return lambda entry, inputs: session.run(inputs, entry=entry)


def version_of(module):
    return struct.unpack_from("<I", hxb.to_bytes(module), 8)[0]


def test_entries_share_their_state_on_the_cpu(load):
    module = load(journal())
    check_journal(runner(module.session()))
    assert module.run(entry="read")["log"].size == 0
    assert [port.name for port in module.inputs] == ["x"]
    with pytest.raises(HexirError, match="no entry 'main', only 'push', 'read'"):
        module.run(entry="main")


def test_entries_share_their_state_and_one_upload_of_the_weights_on_simulated_cuda(load, cuda_sim):
    module = load(journal("cuda", "cpu"), device="cuda")
    assert (module.plan, cuda_sim.counters()["htod_bytes"]) == ("cuda", TABLE.nbytes)
    check_journal(runner(module.session()))


@pytest.mark.parametrize("on_gpu", [("add", "put"), ("add", "pair")])
def test_the_cpu_runs_a_kernel_in_place_or_with_two_outputs_for_its_gpu(load, cuda_sim, on_gpu):
    with pytest.warns(HexirWarning, match="leaves 1 of its 3 kernels"):
        module = load(journal("cuda", on_gpu=on_gpu))
    check_journal(runner(module.session()))


def test_variants_by_size_and_a_copy_of_a_weight_need_nothing_new(load, cuda_sim):
    source = lookup(handmade.streaming_plan())
    module = load(source, device="cuda")
    assert (version_of(source), cuda_sim.counters()["htod_bytes"]) == (1, 0)
    for n, launches, uploaded in [(2, 0, 0), (7, 2, TABLE.nbytes + 7 * 12), (1, 0, 0)]:
        cuda_sim.reset_counters()
        inputs, expected = handmade.lookup_case(n)
        np.testing.assert_array_equal(module.run(inputs)["y"], expected)
        counters = cuda_sim.counters()
        assert (counters["launches"], counters["htod_bytes"]) == (launches, uploaded)


def test_hexir_run_takes_an_entry_and_shows_and_tests_it_all(run_tool, files, cuda_sim):
    path, x = files(journal("cuda"), x=np.ones(3, F32))
    environment = simulator.environment()
    assert "20.000000 40.000000" in run_tool(path, "--entry=read", "--device=cpu").stdout
    assert "2 GPU kernel calls agree" in run_tool(path, x, "--selftest", env=environment).stdout
    assert "median" in run_tool(path, x, "--benchmark=9", env=environment).stdout
    assert "only 'push', 'read'" in run_tool(path, "--entry=main", "--device=cpu", status=1).stderr
    shown = run_tool(path, "--inspect").stdout
    for line in [
        "entry read",
        "state: 52 bytes",
        "log: f32[8], filled along axis 0 up to used",
        "note: 7 bytes",
        "SET_LENGTH 'used'",
        "NEXT_STATE b3, 'total', cuda",
    ]:
        assert line in shown


def test_a_module_is_version_2_only_if_it_must_be():
    assert (
        version_of(lookup()) == version_of(handmade.module([dispatch("add", (0, 0, 1), (1,))])) == 1
    )
    assert version_of(handmade.module([dispatch("add", (0, 1, 0), (1,))])) == 2
    assert version_of(handmade.module([op("GROW", 0, 1)], arenas=[0])) == 2
    assert version_of(handmade.module([], metadata={"key": b""})) == 2


@pytest.mark.parametrize(
    ("tag", "at", "layout", "value", "message"),
    [
        ("FUNC", 8, "<I", 2, "record 0 of its functions"),
        ("FUNC", 8, "<I", 0, "record 0 of its inputs"),
        ("FUNC", 32, "<I", 2, "record 1 of its functions"),
        ("FUNC", 36 + 24, "<I", 1, "RESULT at word"),
        ("LENS", 0, "<q", -1, "record 0 of its lengths"),
        ("LENS", 0, "<q", 9, "record 0 of its states"),
        ("STAT", 16, "<i", 1, "record 0 of its states"),
        ("STAT", 20, "<I", 1, "record 0 of its states"),
        ("STAT", 24 + 8, "<I", 0, "record 1 of its states"),
        ("OUTS", 0, "<I", 3, "record 0 of its outputs"),
        ("OUTS", 4, "<I", 13, "record 0 of its outputs"),
        ("META", 8, "<Q", 1 << 40, "record 0 of its metadata"),
        ("CODE", 8, "<I", 1, "LENGTH at word 0 has a bad operand"),
    ],
)
def test_the_verifier_refuses_a_bad_record(tag, at, layout, value, message):
    found = format_reader.sections(hxb.to_bytes(journal()))
    found[tag] = bytearray(found[tag])
    struct.pack_into(layout, found[tag], at, value)
    with pytest.raises(HexirError, match=message):
        host.load(format_reader.container(found.items(), version=2))


def test_version_1_has_none_of_the_new_opcodes():
    found = format_reader.sections(hxb.to_bytes(handmade.module([op("GROW", 0, 1)], arenas=[0])))
    with pytest.raises(HexirError, match="unknown opcode 27"):
        host.load(format_reader.container(found.items(), version=1))


def test_bytecode_cannot_break_a_state(load):
    states = journal().states
    with pytest.raises(HexirError, match="NEXT_STATE at word 0 has a bad operand"):
        load(handmade.module([op("NEXT_STATE", 0, "log", "cpu")], states=states))
    with pytest.raises(HexirError, match="a length outside its capacity"):
        load(handmade.module([op("SET_LENGTH", "used", 9)], states=states)).run()


@pytest.mark.parametrize("offset", [-256, 4, 512])
def test_a_stream_must_fit_its_arena(load, cuda_sim, offset):
    code = [op("RESERVE", 0, 512), op("STREAM", 0, 0, 0, offset), op("RETURN")]
    plan = hxb.Plan(code, [hxb.Arena("cuda")], [hxb.Need("cuda")])
    with pytest.raises(HexirError, match="a streamed weight does not fit its arena"):
        load(handmade.with_one_entry([plan], weights=[lambda: TABLE]), device="cuda").run()
