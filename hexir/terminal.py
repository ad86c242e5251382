"""What `hexir` and `hexir-opt` share: how flags are spelled, and how trouble is reported."""

from __future__ import annotations

import difflib
import sys
import warnings
from typing import Any

import click

from hexir.errors import HexirError, HexirWarning
from hexir.hxb.files import replacing
from hexir.options import UsageError

STANDARD_STREAM = "-"


class Command(click.Command):
    """Flags are declared with one dash and taken with one or two. A mistake gets one message."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        keywords["context_settings"] = {
            "help_option_names": ["-h", "-help"],
            "max_content_width": 100,
        }
        super().__init__(*arguments, **keywords)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [p for p in self.get_params(ctx) if isinstance(p, click.Option)]
        takes_value = {name: not option.is_flag for option in options for name in option.opts}
        spelled: list[str] = []
        words = iter(args)
        for word in words:
            if word == "--":
                spelled += [word, *words]
            elif word.startswith("-") and word != STANDARD_STREAM:
                flag, equals, value = word.partition("=")
                name = flag.removeprefix("-") if flag.startswith("--") else flag
                if name not in takes_value:  # Click would read -output as -o utput.
                    nearest = difflib.get_close_matches(name, takes_value, n=1)
                    raise click.NoSuchOption(flag, possibilities=nearest, ctx=ctx)
                if takes_value[name]:
                    given = value if equals else next(words, None)
                    spelled += [name] if given is None else [name, given]
                else:
                    spelled.append(name + equals + value)
            else:
                spelled.append(word)
        return super().parse_args(ctx, spelled)

    def invoke(self, ctx: click.Context) -> None:
        def report(kind: str, message: object) -> None:
            click.echo(f"{ctx.info_name}: {kind}: {message}", err=True)

        with warnings.catch_warnings():
            warnings.simplefilter("default", HexirWarning)
            warnings.showwarning = lambda message, *_, **__: report("warning", message)
            try:
                super().invoke(ctx)
            except (HexirError, MemoryError) as error:
                report("error", error if isinstance(error, HexirError) else "out of memory")
                ctx.exit(2 if isinstance(error, UsageError) else 1)


def write_output(content: str | bytes, destination: str | None) -> None:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    if destination is not None and destination != STANDARD_STREAM:
        with replacing(destination) as file:
            file.write(data)
        return
    try:
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise  # Click ends quietly on this.
    except OSError as error:
        raise HexirError(f"cannot write the output: {error.strerror}") from None
