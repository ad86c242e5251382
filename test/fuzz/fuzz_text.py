"""Fuzzes the short syntax, and the passes behind it. README.md says how to run it.

Any outcome but a HexirError, or a program that prints and reads back, is a finding.
"""

import contextlib
import re
import sys
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["hexir.dialect", "hexir.frontend"]):
    from hexir import HexirError, HexirWarning, pipeline, plan
    from hexir.dialect.context import ir_context
    from hexir.dialect.ops import OPS
    from hexir.dialect.syntax import format_program
    from hexir.frontend import text
    from hexir.options import Options

SOURCES = [path.read_text() for path in sorted((Path(__file__).parents[1] / "lit").rglob("*.mlir"))]
FUNCTION = re.compile(r"^func\.func.*?^}", re.MULTILINE | re.DOTALL)
TOKEN = re.compile(r'"[^"\n]*"|(?<=[\d?])x|[%@]?[A-Za-z_][\w.]*|[%-]?\d+|\s+|.', re.DOTALL)
FUNCTIONS = [re.sub(r"//.*", "", found) for source in SOURCES for found in FUNCTION.findall(source)]
SEEDS = list(map(TOKEN.findall, FUNCTIONS))
EXTREMES = ["0", "-1", "65537", str(2**31), str(2**63 - 1), "9" * 20, '""', "i1", "ui64", "bf16"]
WORDS = sorted({*OPS, *EXTREMES, *(token for seed in SEEDS for token in seed)})
OPTIONS = Options.parse(placement="*=cuda,hexir.add=cpu")


def kind_of(token):
    if token in OPS:
        return "op"
    return "number" if re.fullmatch(r"-?\d+", token) else token[0]


ALIKE = {kind: [w for w in WORDS if kind_of(w) == kind] for kind in set(map(kind_of, WORDS))}


def edited(data):
    """The bytes choose a seed and edits to it, since random text never gets past the parser."""
    choices = atheris.FuzzedDataProvider(data)
    tokens = list(choices.PickValueInList(SEEDS))
    places = [index for index, token in enumerate(tokens) if not token.isspace()]
    for _ in range(choices.ConsumeIntInRange(1, 4)):
        at = choices.PickValueInList(places)
        old = tokens[at]
        alike = ALIKE.get(kind_of(old or " "), WORDS)
        match choices.ConsumeIntInRange(0, 5):
            case 0 | 1:
                new = choices.PickValueInList(alike)
                tokens = [new if token == old else token for token in tokens]
            case 2 | 3:
                tokens[at] = choices.PickValueInList(alike)
            case 4:
                tokens[at] = choices.PickValueInList(WORDS)
            case 5:
                tokens[at] = text.decode(choices.ConsumeBytes(choices.ConsumeIntInRange(0, 64)))
    return "".join(tokens)


def check(data):
    source = edited(data)
    with ir_context():
        try:
            program = text.read_program(source, "fuzz", {})
            pipeline.check_options([program], Options())
        except HexirError:
            return
        text.read_program(format_program(program), "printed", {})  # This must not fail.
        if not re.search(r"\d{5}x", source):  # Large constants are slow to fold.
            with contextlib.suppress(HexirError):
                (placed,) = pipeline.make_plans([program], OPTIONS)
                pipeline.run_to_linalg(placed.program, OPTIONS)
                plan.memory_use(placed.program)


if __name__ == "__main__":
    warnings.simplefilter("ignore", HexirWarning)
    atheris.Setup([*sys.argv, "-len_control=0", "-max_len=128"], check)
    atheris.Fuzz()
