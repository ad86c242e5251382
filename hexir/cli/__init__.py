"""The programs written in Python. Each is imported only once Ctrl-C gives no traceback."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from hexir.cli.signals import end_at_once_on_interrupt
from hexir.errors import HexirError, needing, needing_compiler


def main() -> None:
    with _starting("hexir"), needing_compiler():
        from hexir.cli.compiler import command
    command(prog_name=command.name)


def opt_main() -> None:
    with _starting("hexir-opt"), needing_compiler():
        from hexir.cli.opt import command
    command(prog_name=command.name)


def chat_main() -> None:
    packages = 'click jinja2 ml_dtypes numpy "tokenizers<1"'
    with _starting("hexir-chat"), needing(packages, "chatting"):
        from hexir.cli.chat import command
    command(prog_name=command.name)


@contextmanager
def _starting(program: str) -> Iterator[None]:
    end_at_once_on_interrupt()
    try:
        yield
    except HexirError as error:
        sys.exit(f"{program}: error: {error}")
