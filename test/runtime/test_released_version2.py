"""Modules of format version 2 run on this runtime, and on a reader written from the manual."""

import hashlib
import re
from pathlib import Path

import format_reader
import numpy as np
import pytest
from journal import check_journal
from released import eighths

import hexir
from hexir import hxb

from support.paths import CHECKOUT

FOLDER = Path(__file__).parent / "version2"
HASHES = {
    "digits": "f55e5774d8945c1e",
    "entries_cuda": "5c58e528becb7d75",
    "entries_vulkan": "318406875a958dad",
    "journal": "8d081d634decefbb",
    "noise": "40b67f8e040ea8bf",
    "streamed_cuda": "079000675e4823ad",
    "streamed_vulkan": "e169187530ade650",
}


def check_streamed(run):
    """Two rows take the first variant, and nine the second."""
    a, b, c = eighths(3, 1536)
    for x in (eighths(2, 32), eighths(9, 32)):
        hidden = np.maximum(x.astype(np.float64) @ a.reshape(32, 48), 0)
        expected = hidden @ b.reshape(48, 32) @ c.reshape(32, 48)
        np.testing.assert_allclose(run("main", {"x": x})["y"], expected, rtol=1e-5, atol=1e-3)


def check_entries(run):
    rows = eighths(7, 4)
    np.testing.assert_array_equal(run("append", {"x": rows[:2]})["y"], rows[:2])
    np.testing.assert_array_equal(run("square", {"x": rows[2:3]})["y"], rows[:3] ** 2)
    np.testing.assert_array_equal(run("append", {"x": rows[3:6]})["y"], rows[3:6] - rows[:2].sum(0))
    np.testing.assert_array_equal(run("square", {"x": rows[6:]})["y"], rows**2)


def check_digits(run):
    """The next token is the sum of all so far, modulo 8."""
    for ids, following in [([2, 3], 5), ([5], 2)]:
        logits = run("main", {"input_ids": np.array([ids])})["logits"]
        np.testing.assert_array_equal(logits, np.eye(8)[[following]])


CHECKS = {
    "journal": check_journal,
    "streamed": check_streamed,
    "entries": check_entries,
    "digits": check_digits,
}


def check(name, run):
    CHECKS[name.partition("_")[0]](run)


def by_the_runtime(name, device):
    session = hexir.load(FOLDER / f"{name}.hxb", device=device).session()
    return lambda entry, inputs: session.run(inputs, entry=entry)


def by_the_manual(name, executed=None, session=None):
    file, session = format_reader.File((FOLDER / f"{name}.hxb").read_bytes()), session or {}

    def run(entry, inputs):
        view = file.entry(entry)
        done = format_reader.Run(view, view.PLAN[0], inputs, session)
        if executed is not None:
            executed.update(done.executed)
        return done.results

    return run


def test_the_files_are_as_they_were_released():
    hashes = {p.stem: hashlib.sha256(p.read_bytes()).hexdigest()[:16] for p in FOLDER.glob("*.hxb")}
    assert hashes == HASHES


@pytest.mark.parametrize("name", sorted(HASHES.keys() - {"noise"}))
def test_on_the_cpu_and_by_the_manual(name):
    check(name, by_the_runtime(name, "cpu"))
    check(name, by_the_manual(name))


@pytest.mark.parametrize(
    ("name", "device"),
    [("journal", "cuda"), *((name, name.partition("_")[2]) for name in HASHES if "_" in name)],
    indirect=["device"],
)
def test_on_simulated_cuda_and_on_vulkan(name, device):
    check(name, by_the_runtime(name, device))


def test_random_numbers_follow_the_seed_and_the_number_of_runs():
    session = hexir.load(FOLDER / "noise.hxb").session()
    session.seed = 7
    run = by_the_manual("noise", session={"seed": 7})
    first, second = (session.run()["y"] for _ in range(2))
    assert len({*first, *second}) == 128 and 0.3 < first.mean() < 0.7
    np.testing.assert_array_equal([run("main", {})["y"] for _ in range(2)], [first, second])


def test_a_language_model_generates_text():
    session = hexir.load(FOLDER / "digits.hxb").session()
    answer = hexir.generate(session, "6", temperature=0)  # The template puts a 3 before it.
    assert "".join(answer).split() == ["1", "2", "4"]


def test_the_files_cover_every_section_and_opcode():
    """What is to be covered is taken from the runtime, the writer and the manual."""
    contents = [path.read_bytes() for path in FOLDER.glob("*.hxb")]
    assert {data[8] for data in contents} == {2}
    filled = {tag for data in contents for tag, it in format_reader.sections(data).items() if it}
    read = re.findall(r'X\("(\w{4})"', (CHECKOUT / "runtime/module/format.h").read_text())
    assert filled == set(read) == set(format_reader.RECORDS[2])
    (note,) = (file := format_reader.File((FOLDER / "journal.hxb").read_bytes())).META
    assert (note.key, file.BLOB[note.offset :][: note.size]) == ("note", b"by\0hand")

    executed = set()
    check_journal(by_the_manual("journal", executed))
    assert executed >= {opcode.name for opcode in hxb.Opcode if opcode.version == 2}
