"""The part of `jit` that needs MLIR. It is imported only when the cache has no answer."""

from hexir import pipeline
from hexir.dialect.context import ir_context
from hexir.exports.header import export_header
from hexir.frontend.text.sizes import settle_sizes
from hexir.frontend.tracing.replay import replay
from hexir.frontend.tracing.tape import Tape
from hexir.options import Options


def module_bytes(tape: Tape, options: Options) -> bytes:
    with ir_context():
        program = replay(tape)
        # The tracer has put in the sizes that are fixed.
        settle_sizes(program, {k: v for k, v in options.dims.items() if isinstance(v, tuple)})
        return pipeline.compile_program(program, options)


def header(tape: Tape, name: str) -> str:
    with ir_context():
        return export_header(replay(tape), name)
