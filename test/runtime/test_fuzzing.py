"""libFuzzer on the parsers of the runtime. docs/c-api.md says how to make it a long search."""

import os
import re
import shutil
from dataclasses import replace

import format_reader
import handmade
import numpy as np
import pytest
from journal import journal
from programs import ASAN, link, run_sanitized
from released import FOLDER

from hexir import hxb
from hexir.hxb.dtypes import DTYPES

from support.needs import need_programs

pytestmark = pytest.mark.slow


def seed_loader(folder):
    """Small files, so that a mutation is likely to hit a table."""
    for name in ("every_opcode", "types", "control"):
        shutil.copy(FOLDER / f"{name}.hxb", folder)
    plans = handmade.lookup_plan("cuda", "vulkan:1", "a", 64), handmade.lookup_plan(name="b")
    modules = {"plans": handmade.lookup(*plans), "bare": handmade.numbered("ab")}
    modules |= {"entries": journal(), "entries_with_plans": journal("cuda", "cpu")}
    modules["streaming"] = handmade.lookup(handmade.streaming_plan())
    # With a byte in place of each image, nearly all of it is tables.
    whole = modules["entries_with_plans"]
    modules["tables"] = replace(whole, images=[replace(x, data=b"x") for x in whole.images])
    for name, module in modules.items():
        sections = format_reader.sections(hxb.to_bytes(module))
        (folder / name).write_bytes(format_reader.container(sections.items(), module.version))


def seed_npy(folder):
    for number, dtype in enumerate(DTYPES):
        array = np.arange(6).reshape(2, 3).astype(dtype)
        with open(folder / dtype.name, "wb") as file:
            np.lib.format.write_array(file, array.T if number % 2 else array, (1 + number % 3, 0))
    np.save(folder / "big-endian", np.ones((2, 1, 2), ">f8", order="F"))


@pytest.mark.parametrize(
    ("harness", "seed"), [("loader", seed_loader), ("npy", seed_npy)], ids=["loader", "npy"]
)
def test_fuzzing_finds_nothing(build_runtime, harness, seed, tmp_path):
    need_programs("clang")
    sanitizers = f"-DHEXIR_SANITIZE=fuzzer-no-link,{ASAN}"
    folder = build_runtime("-DCMAKE_C_COMPILER=clang", "-DCMAKE_C_FLAGS=-O1", sanitizers)
    program = link(folder, f"fuzz_{harness}.c", "clang", f"-fsanitize=fuzzer,{ASAN}")
    (corpus := tmp_path / "corpus").mkdir()
    seed(corpus)
    seconds = os.environ.get("HEXIR_FUZZ_SECONDS")
    limits = [f"-max_total_time={seconds}"] if seconds else ["-runs=5000", "-seed=1"]
    # A process inherits its parent's peak memory, so each allocation is limited instead.
    limits += ["-rss_limit_mb=0", "-malloc_limit_mb=2048", "-timeout=60"]
    log = run_sanitized(program, corpus, *limits, cwd=tmp_path).stderr
    print(re.search(r"#\d+\s+DONE.*", log)[0])
