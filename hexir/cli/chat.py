"""The `hexir-chat` command."""

from __future__ import annotations

import os
import re
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click

from hexir import __version__, host
from hexir.cli.signals import raising_on_interrupt
from hexir.cli.terminal import STANDARD_STREAM, Command, write_output
from hexir.errors import HexirError, warn
from hexir.generation import decoding, sampling
from hexir.options import UsageError

# All but tab and newline. A model's text must not move the cursor or retitle the window.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@click.command("hexir-chat", cls=Command)
@click.argument("file", metavar="FILE.hxb")
@click.argument("prompt", required=False)
@click.option("--system", metavar="TEXT", help="The system message.")
@click.option("--max-tokens", metavar="N", type=click.IntRange(0), help="The longest answer.")
@click.option(
    "--temperature",
    metavar="T",
    default=sampling.TEMPERATURE,
    show_default=True,
    help="0 is greedy.",
)
@click.option(
    "--top-k",
    metavar="K",
    default=sampling.TOP_K,
    show_default=True,
    help="Draw from the K likeliest tokens; 0 keeps all.",
)
@click.option(
    "--top-p",
    metavar="P",
    default=sampling.TOP_P,
    show_default=True,
    help="Draw from the fewest tokens whose chances add up to P.",
)
@click.option("--seed", metavar="N", type=int, help="Makes the answers repeat.")
@click.option("--device", metavar="DEVICE", default="auto", help="As for hexir-run.")
@click.option("--threads", metavar="N", type=click.IntRange(1), help="Default: the usable cores.")
@click.version_option(__version__, "--version", message="%(prog)s %(version)s")
def command(
    file: str,
    prompt: str | None,
    system: str | None,
    max_tokens: int | None,
    device: str,
    threads: int | None,
    **settings: Any,
) -> None:
    """Answers PROMPT with a language model that hexir compiled, or holds a conversation.

    In a conversation each line is a message. Ctrl-C stops an answer, and Ctrl-D ends it all.
    """
    try:
        sampler = sampling.Sampler(**settings)
    except HexirError as error:
        raise UsageError(error) from None
    if file.startswith("hf:") or file.endswith(".gguf") or os.path.exists(f"{file}/config.json"):
        raise HexirError(f"{file} is not a module; compile it first: hexir {file} -o model.hxb")
    module = host.load(file, device=device, threads=threads)
    chat = _Chat(module, sampler, max_tokens, system)
    if prompt is not None:
        chat.answer(prompt)
    elif sys.stdin and sys.stdin.isatty():
        _converse(chat)
    else:
        for line in sys.stdin.buffer if sys.stdin else ():
            if message := line.decode("utf-8-sig", "surrogateescape").strip():
                chat.answer(message)


def _converse(chat: _Chat) -> None:
    """At a terminal, a message that fails or is interrupted does not end the conversation."""
    with suppress(ImportError):
        import readline  # noqa: F401  It gives `input` editing and a history.
    with raising_on_interrupt():
        while message := _ask():
            try:
                chat.answer(message)
            except KeyboardInterrupt:
                write_output("\n", STANDARD_STREAM)
            except HexirError as error:
                if isinstance(error.__cause__, OSError):
                    raise
                click.echo(f"hexir-chat: error: {error}", err=True)


def _ask() -> str | None:
    """None once the user has had enough."""
    try:
        message = ""
        while not message:
            if not sys.stdout.isatty():
                click.echo("> ", err=True, nl=False)
            message = input("> " if sys.stdout.isatty() else "").strip()
        return message
    except (EOFError, KeyboardInterrupt):
        click.echo(err=True)
        return None


class _Chat:
    def __init__(
        self,
        module: host.Module,
        sampler: sampling.Sampler,
        max_tokens: int | None,
        system: str | None,
    ) -> None:
        self._codec = decoding.codec_of(module)
        self._session = module.session()
        self._sampler, self._max_tokens = sampler, max_tokens
        self._system = [] if system is None else [{"role": "system", "content": system}]
        self._history: list[dict[str, str]] = []

    def answer(self, text: str) -> None:
        history, prompt = self._prompt(text)
        tokens = decoding.continuation(self._session, prompt, self._sampler, self._max_tokens)
        speed, pieces = _Speed(), []
        try:
            with warnings.catch_warnings(record=True) as notices:
                for piece in self._codec.decode(speed.watching(tokens), after=prompt):
                    pieces.append(piece)
                    write_output(_CONTROLS.sub(_spelled_out, piece), STANDARD_STREAM)
        finally:
            self._history = [*history, {"role": "assistant", "content": "".join(pieces)}]
        write_output("\n", STANDARD_STREAM)
        for notice in notices:  # Only now, so as not to break into the answer's last line.
            warn(str(notice.message))
        click.echo(speed, err=True)

    def _prompt(self, text: str) -> tuple[list[dict[str, str]], list[int]]:
        """The messages that are kept, and their tokens."""
        if self._codec.format.chat_template is None and not self._system:
            return [], self._codec.encode(text)
        history = [*self._history, {"role": "user", "content": text}]
        prompt = self._codec.encode([*self._system, *history])
        context = self._session._module._capacity
        room = min(context // 4, self._max_tokens or context)
        if self._history and len(prompt) > context - room:
            # All that is kept must be read again, so make room for several turns at once.
            while len(history) > 1 and len(prompt) > context // 2:
                history = history[2:]
                prompt = self._codec.encode([*self._system, *history])
            if len(prompt) <= context:
                click.echo("[the context is full, so the oldest messages are forgotten]", err=True)
        return history, prompt


class _Speed:
    def __init__(self) -> None:
        self._times = [time.perf_counter()]

    def watching(self, tokens: Iterator[int]) -> Iterator[int]:
        for token in tokens:
            self._times.append(time.perf_counter())
            yield token

    def __str__(self) -> str:
        start, *times = self._times
        if len(times) < 2:
            return f"[{len(times)} token{'s' * (not times)}]"
        rate = (len(times) - 1) / (times[-1] - times[0])
        return (
            f"[{len(times)} tokens, {rate:.1f} tokens/s, the first after {times[0] - start:.2f} s]"
        )


def _spelled_out(control: re.Match[str]) -> str:
    return "" if control[0] == "\r" else f"\\x{ord(control[0]):02x}"
