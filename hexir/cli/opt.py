"""`hexir-opt`: runs single passes, for tests and for work on the compiler."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import click
from mlir import ir
from mlir.passmanager import PassManager

from hexir import __version__, pipeline
from hexir.cli.terminal import STANDARD_STREAM, Command, read_input, write_output
from hexir.dialect.context import ir_context
from hexir.dialect.graph import Program
from hexir.dialect.syntax import format_program
from hexir.dialect.verifier import from_diagnostics
from hexir.frontend import text
from hexir.options import Options, UsageError
from hexir.passes.placement.rules import check_selectors
from hexir.spelling import suggest

_UPSTREAM_PASSES = ("canonicalize", "cse", "symbol-dce")


@click.command("hexir-opt", cls=Command)
@click.argument("file", default=STANDARD_STREAM)
@click.option("-p", "passes", metavar="PASS,...", multiple=True, help="The passes, in order.")
@click.option("-o", "output", metavar="FILE", default=STANDARD_STREAM, help="As for hexir.")
@click.option("-placement", metavar="RULES", help="As for hexir.")
@click.option("-precision", metavar="TYPE", default="f32", help="As for hexir.")
@click.option("-storage", metavar="RULES", help="As for hexir.")
@click.option("-list-passes", is_flag=True, help="Print the passes, in the pipeline's order.")
@click.version_option(__version__, "-version", message="%(prog)s %(version)s")
def command(
    file: str,
    passes: tuple[str, ...],
    output: str,
    placement: str | None,
    precision: str,
    storage: str | None,
    list_passes: bool,
) -> None:
    """Runs passes on each function of FILE, which is MLIR text, and prints the results.

    It is a tool for work on the compiler: its passes and its other flags change between releases.
    """
    options = Options.parse(placement=placement, precision=precision, storage=storage)
    check_selectors((*options.rules, *options.storage))
    known = pipeline.named_passes(options)
    known |= {name: partial(_run_upstream, name) for name in _UPSTREAM_PASSES}
    if list_passes:
        write_output("".join(f"{name}\n" for name in known), output)
        return
    chosen = [_find(name.strip(), known) for listed in passes for name in listed.split(",") if name]
    content, label = read_input(file)
    with ir_context():
        printed = []
        for name, program in text.read_functions(text.decode(content), label, {}).items():
            for run in chosen:
                run(program)
            program.function.attributes["sym_name"] = ir.StringAttr.get(name)
            printed.append(format_program(program))
    write_output("".join(printed), output)


def _find(name: str, known: dict[str, Callable[[Program], None]]) -> Callable[[Program], None]:
    if name not in known:
        raise UsageError(f"unknown pass '{name}'{suggest(name, known)}")
    return known[name]


def _run_upstream(name: str, program: Program) -> None:
    try:
        PassManager.parse(f"builtin.module({name})").run(program.module.operation)
    except ir.MLIRError as error:
        raise from_diagnostics(error) from None
