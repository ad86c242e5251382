"""What the commands share: how flags are spelled, their streams, and their messages."""

from __future__ import annotations

import difflib
import errno
import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import click

from hexir.errors import HexirError, HexirWarning
from hexir.files import replacing
from hexir.options import UsageError

STANDARD_STREAM = "-"


class Command(click.Command):
    """Flags are taken with one dash or two. A mistake gets one message."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        keywords["context_settings"] = {
            "help_option_names": ["-h", "-help"],
            "max_content_width": 100,
        }
        super().__init__(*arguments, **keywords)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [p for p in self.get_params(ctx) if isinstance(p, click.Option)]
        takes_value = {name: not option.is_flag for option in options for name in option.opts}
        with self._reporting(ctx):
            return super().parse_args(ctx, list(_spelled_for_click(args, takes_value)))

    def invoke(self, ctx: click.Context) -> None:
        with self._reporting(ctx), warnings.catch_warnings():
            warnings.simplefilter("default", HexirWarning)
            warnings.showwarning = lambda message, *_, **__: self._report("warning", message)
            super().invoke(ctx)

    @contextmanager
    def _reporting(self, ctx: click.Context) -> Iterator[None]:
        try:
            yield
        except click.UsageError as error:
            self._report("error", error.format_message())
            ctx.exit(2)
        except (HexirError, OSError, MemoryError) as error:
            # A reader that has had enough, such as `head`, wants no message.
            if not isinstance(error.__cause__ or error, BrokenPipeError):
                self._report("error", "out of memory" if isinstance(error, MemoryError) else error)
            _drop_unwritable_output()
            ctx.exit(2 if isinstance(error, UsageError) else 1)

    def _report(self, kind: str, message: object) -> None:
        click.echo(f"{self.name}: {kind}: {message}", err=True)


def _spelled_for_click(arguments: list[str], takes_value: Mapping[str, bool]) -> Iterator[str]:
    words = iter(arguments)
    for word in words:
        flag, equals, value = word.partition("=")
        other = flag.removeprefix("-") if flag.startswith("--") else f"-{flag}"
        name = other if other in takes_value else flag
        if word == "--":
            yield from (word, *words)
        elif word == STANDARD_STREAM or not word.startswith("-"):
            yield word
        elif name not in takes_value:  # Click would read -output as -o utput.
            nearest = difflib.get_close_matches(flag, takes_value, n=1)
            hint = f"did you mean '{nearest[0]}'?" if nearest else "see -help"
            raise UsageError(f"unknown flag '{flag}'; {hint}")
        elif takes_value[name]:
            given = value if equals else next(words, None)
            yield from [name] if given is None else [name, given]
        else:
            yield name + equals + value


def read_input(source: str) -> tuple[bytes, str]:
    """The contents of a file or of standard input, and what to call it."""
    name = "<stdin>" if source == STANDARD_STREAM else source
    try:
        if source == STANDARD_STREAM:
            return _binary(sys.stdin).read(), name
        return Path(source).read_bytes(), name
    except OSError as error:
        raise HexirError(f"cannot read {name}: {error.strerror}") from None


def write_output(content: str | bytes, destination: str) -> None:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    if destination != STANDARD_STREAM:
        with replacing(destination) as file:
            file.write(data)
        return
    try:
        stream, rest = _binary(sys.stdout), memoryview(data)
        while rest:  # Under PYTHONUNBUFFERED, a write to a filling disk takes only a part.
            rest = rest[stream.write(rest) :]
        stream.flush()
    except OSError as error:
        raise HexirError(f"cannot write the output: {error.strerror}") from error


def _binary(stream: TextIO | None) -> BinaryIO:
    if stream is None:  # The program was started with it closed.
        raise OSError(errno.EBADF, os.strerror(errno.EBADF))
    return stream.buffer


def _drop_unwritable_output() -> None:
    """Python would try it again as it exits, and then print a complaint of its own."""
    try:
        _binary(sys.stdout).flush()
    except OSError:
        with suppress(OSError):
            _binary(sys.stdout).close()
