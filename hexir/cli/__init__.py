"""The programs written in Python. Each is imported only once Ctrl-C gives no traceback."""

from hexir.cli.signals import end_at_once_on_interrupt


def main() -> None:
    end_at_once_on_interrupt()
    from hexir.cli.compiler import command

    command(prog_name=command.name)


def opt_main() -> None:
    end_at_once_on_interrupt()
    from hexir.cli.opt import command

    command(prog_name=command.name)


def chat_main() -> None:
    end_at_once_on_interrupt()
    from hexir.cli.chat import command

    command(prog_name=command.name)
