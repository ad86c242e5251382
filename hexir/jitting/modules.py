"""From a tape to its module, through the cache."""

import os

from hexir.errors import needing_compiler
from hexir.frontend.tracing.tape import Tape
from hexir.jitting.cache import cached
from hexir.options import Options


def compiled(tape: Tape, options: Options) -> bytes:
    def compile_now() -> bytes:
        with needing_compiler():
            from hexir.jitting import compiler

        return compiler.module_bytes(tape, options)

    if options.costs:  # The file may have changed since the function was last compiled.
        options = options.with_costs(options.costs.path)
    costs = options.costs and options.costs.contents
    return cached(repr((tape, options, costs, os.environ.get("HEXIR_PTXAS"))), compile_now)
