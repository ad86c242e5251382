"""`hexir-opt`: runs single passes, for tests and for work on the compiler."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any

import click
from mlir import ir
from mlir.passmanager import PassManager

from hexir import __version__, pipeline
from hexir.cli.terminal import STANDARD_STREAM, Command, read_input, write_output
from hexir.dialect.context import ir_context
from hexir.dialect.graph import Program
from hexir.dialect.syntax import format_program, is_lowered
from hexir.dialect.verifier import from_diagnostics
from hexir.errors import HexirError
from hexir.frontend import text
from hexir.options import Options, UsageError
from hexir.passes import Pass
from hexir.passes.placement.rules import check_selectors
from hexir.spelling import suggest

# Commas inside the options or the nested passes of one of MLIR's do not end it.
_PASS = re.compile(r"(?:\{[^}]*\}|\([^)]*\)|[^,])+")
_ON_LOWERED_IR = {"verify-linalg"}


@click.command("hexir-opt", cls=Command)
@click.argument("file", default=STANDARD_STREAM)
@click.option("-p", "passes", metavar="PASS,...", multiple=True, help="The passes, in order.")
@click.option("-o", "output", metavar="FILE", default=STANDARD_STREAM, help="As for hexir.")
@click.option("-placement", metavar="RULES", help="As for hexir.")
@click.option("-precision", metavar="TYPE", default="f32", help="As for hexir.")
@click.option("-quantize", metavar="FORMAT", help="As for hexir.")
@click.option("-storage", metavar="RULES", help="As for hexir.")
@click.option("-weights", metavar="RULES", help="As for hexir.")
@click.option("-list-passes", is_flag=True, help="Print Hexir's passes, in the pipeline's order.")
@click.version_option(__version__, "-version", message="%(prog)s %(version)s")
def command(
    file: str, passes: tuple[str, ...], output: str, list_passes: bool, **flags: Any
) -> None:
    """Runs Hexir's and MLIR's passes on FILE, the text of any mlir stage, and prints the result.

    It is a tool for work on the compiler: its passes and its other flags change between releases.
    """
    options = Options.parse(**flags)
    check_selectors(options.all_rules)
    known = pipeline.named_passes(options)
    if list_passes:
        write_output("".join(f"{name}\n" for name in known), output)
        return
    names = [name.strip() for listed in passes for name in _PASS.findall(listed)]
    with ir_context():
        chosen = [known.get(name) or _upstream(name, known) for name in names]
        content, label = read_input(file)
        source = text.decode(content)
        if not is_lowered(source):
            programs = text.read_functions(source, label, {})
        elif on_graphs := [name for name in names if name in known.keys() - _ON_LOWERED_IR]:
            raise HexirError(f"{label} is lowered code, and '{on_graphs[0]}' takes a graph")
        else:
            programs = {"": text.read_lowered(source, label)}
        printed = []
        for name, program in programs.items():
            for run in chosen:
                for variant in program.variants:
                    run(variant)
            for variant in reversed(program.variants):
                if name:
                    ir.SymbolTable.set_symbol_name(_main(variant), name)
                printed += [f"// If {variant.size_class}\n"] if variant.size_class else []
                printed.append(format_program(variant))
    write_output("".join(printed), output)


def _main(program: Program) -> ir.OpView:
    """Found anew, since an upstream pass may have replaced it."""
    return ir.SymbolTable(program.module.operation)["main"]


def _upstream(name: str, known: Collection[str]) -> Pass:
    """One of MLIR's, as mlir-opt spells it. A pass on functions runs on each."""
    for nested in (name, f"func.func({name})"):
        with suppress(ValueError):
            return partial(_run, PassManager.parse(f"builtin.module({nested})"))
    advice = suggest(name, [*known, "canonicalize", "cse"])
    raise UsageError(f"unknown pass '{name}'{advice}")


def _run(passes: PassManager, program: Program) -> None:
    try:
        passes.run(program.module.operation)
    except ir.MLIRError as error:
        raise from_diagnostics(error) from None
