"""Fuzzes the short syntax, and the passes behind it. Needs atheris.

    python test/fuzz/fuzz_text.py -max_total_time=600

Any outcome but a program or a HexirError is a finding. The lit tests are the seeds.
"""

import contextlib
import random
import re
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["hexir.dialect", "hexir.frontend"]):
    from hexir import HexirError, pipeline, plan
    from hexir.dialect.context import ir_context
    from hexir.dialect.ops import OPS
    from hexir.dialect.syntax import format_program
    from hexir.frontend import text
    from hexir.options import Options

SOURCES = [path.read_text() for path in sorted((Path(__file__).parents[1] / "lit").rglob("*.mlir"))]
FUNCTION = re.compile(r"^func\.func.*?^}", re.MULTILINE | re.DOTALL)
SEEDS = [function for source in SOURCES for function in FUNCTION.findall(source)]
TOKEN = re.compile(r'"[^"\n]*"|[%@]?[A-Za-z_][\w.]*|%?\d+|\s+|.', re.DOTALL)
WORDS = sorted({*OPS, "0", "1", "-1", "65537", "9" * 19, *TOKEN.findall("".join(SEEDS))})
OPTIONS = Options.parse(placement="*=cuda,hexir.add=cpu")


def kind_of(token):
    return (
        "op"
        if token in OPS
        else "digit"
        if token[-1].isdigit() and token[0] in "-0123456789"
        else token[0]
    )


def mutate(data, max_size, seed):
    """Mostly swaps a token for one of its kind, everywhere or once, which gets past the parser."""
    choose = random.Random(seed)
    if choose.random() < 0.1 and data:
        return atheris.Mutate(data, max_size)
    is_stale = choose.random() < 0.3 or b"func" not in data
    tokens = TOKEN.findall(choose.choice(SEEDS) if is_stale else data.decode(errors="replace"))
    at = choose.choice([index for index, token in enumerate(tokens) if not token.isspace()])
    old = tokens[at]
    alike = [word for word in WORDS if kind_of(word) == kind_of(old)]
    new = choose.choice(alike if alike and choose.random() < 0.9 else WORDS)
    everywhere = choose.random() < 0.5
    changed = (new if i == at or (everywhere and t == old) else t for i, t in enumerate(tokens))
    return "".join(changed).encode()[:max_size]


def check(data):
    with ir_context(), contextlib.suppress(HexirError):
        program = text.read_program(text.decode(data), "fuzz", {})
        format_program(program)
        if all(len(digits) < 5 for digits in re.findall(rb"\d+(?=x)", data)):  # Spares the memory.
            (placed,) = pipeline.make_plans(program, OPTIONS)
            pipeline.run_to_linalg(placed.program, OPTIONS)
            plan.memory_use(placed.program)


if __name__ == "__main__":
    atheris.Setup([*sys.argv, "-len_control=0"], check, custom_mutator=mutate)
    atheris.Fuzz()
