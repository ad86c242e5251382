"""From a tape to its module, through the cache."""

import os

from hexir.frontend.tracing.tape import Tape
from hexir.jitting.cache import cached
from hexir.options import Options


def compiled(tape: Tape, options: Options) -> bytes:
    def compile_now() -> bytes:
        from hexir.jitting import compiler

        return compiler.module_bytes(tape, options)

    costs = options.costs.read_bytes() if options.costs and options.costs.is_file() else None
    return cached(repr((tape, options, costs, os.environ.get("HEXIR_PTXAS"))), compile_now)
