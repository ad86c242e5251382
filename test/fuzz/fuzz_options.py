"""Fuzzes rules, budgets and sizes. README.md says how to run it."""

import contextlib
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["hexir.options", "hexir.passes.placement", "fnmatch"]):
    from hexir import HexirError
    from hexir.dialect.context import ir_context
    from hexir.frontend.detect import read_file
    from hexir.options import Options
    from hexir.passes.placement import rules

DEMO = Path(__file__).parents[2] / "hexir" / "frontend" / "demo.mlir"
# Bytes from 128 up stand for these, so that the fuzzer soon gets past the first check.
WORDS = [
    "auto",
    "name:",
    "hexir.linear",
    "=cuda",
    "=gpu:",
    "vulkan",
    "cpu=",
    "GiB",
    "..",
    "sm_86",
    "=texture2d",
    "é",
    "٣",
    "\udcff",  # How Python shows a byte of the command line that is not UTF-8.
]


def check(data):
    given = "".join(chr(byte) if byte < 128 else WORDS[byte % len(WORDS)] for byte in data)
    for keyword in ("placement", "storage", "memory", "gpu_chip", "cpu", "precision", "dims"):
        with contextlib.suppress(HexirError):
            options = Options.parse(**{keyword: {"n": given} if keyword == "dims" else given})
            rules.check_selectors((*options.rules, *options.storage))
            rules.check_names([program], (*options.rules, *options.storage))
            for budget in options.budgets:
                assert Options.parse(memory=str(budget)).budgets == (budget,)


if __name__ == "__main__":
    with ir_context():
        program = read_file(DEMO, {})
        atheris.Setup(sys.argv, check)
        atheris.Fuzz()
