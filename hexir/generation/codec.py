"""Prompts and conversations as tokens, and tokens as a stream of text."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NoReturn, TypeAlias

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import normalizers

from hexir.errors import HexirError
from hexir.generation.text_format import TextFormat, parse_tokenizer

Messages: TypeAlias = Sequence[Mapping[str, Any]]

# A noncharacter. Put inside a special token's spelling, it keeps the tokenizer from seeing that
# token, and is then dropped by the normalizer, which runs after the search for special tokens.
_BREAK = "\ufdd0"
_INCOMPLETE = "\ufffd"
_LOOKBACK = 8


class Codec:
    """Threads may share it."""

    def __init__(self, text_format: TextFormat) -> None:
        if text_format.tokenizer is None:
            raise HexirError(
                "the module has no tokenizer; compile it from a GGUF file that has one, "
                "or from a folder with tokenizer.json"
            )
        self.format = text_format
        self._tokenizer = parse_tokenizer(text_format.tokenizer)
        own = [self._tokenizer.normalizer] if self._tokenizer.normalizer is not None else []
        self._tokenizer.normalizer = normalizers.Sequence([normalizers.Replace(_BREAK, ""), *own])
        added = self._tokenizer.get_added_tokens_decoder().values()
        spellings = [re.escape(token.content) for token in added if token.special]
        self._special_start = re.compile(f"(?={'|'.join(spellings) or '(?!)'}).", re.DOTALL)

    def encode(self, prompt: str | Messages) -> list[int]:
        """A string is a user's message or, for a model with no chat template, text to continue."""
        if isinstance(prompt, str) and self.format.chat_template is None:
            return list(self._tokenizer.encode(self._escaped(prompt)).ids)
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return list(self._tokenizer.encode(self._render(messages), add_special_tokens=False).ids)

    def decode(self, tokens: Iterable[int], after: Sequence[int] = ()) -> Iterator[str]:
        """Pieces of whole characters. A token's text depends on whether it starts the text.

        The library's `DecodeStream` raises on bytes that are not UTF-8, which a model may give.
        """
        window = list(after[-_LOOKBACK:])
        shown, piece = len(window), ""
        for token in tokens:
            window.append(token)
            piece = self._tokenizer.decode(window)[len(self._tokenizer.decode(window[:shown])) :]
            if piece and not piece.endswith(_INCOMPLETE):
                yield piece
                window, shown, piece = window[shown:], len(window) - shown, ""
        if piece:
            yield piece

    def _render(self, messages: Messages) -> str:
        if (
            not isinstance(messages, Sequence)
            or not messages
            or not all(map(_is_message, messages))
        ):
            raise HexirError(
                "the prompt must be a string, or a list of messages such as "
                "{'role': 'user', 'content': 'Hello'}"
            )
        if self.format.chat_template is None:
            raise HexirError("the model has no chat template, so it can only continue one text")
        plain = self._escaped(messages)
        try:
            named = self.format.named_tokens
            return self._template.render(named, messages=plain, add_generation_prompt=True)
        except Exception as error:  # A template can raise whatever Python's operators do.
            raise HexirError(f"the model's chat template failed: {str(error)!r:.300}") from None

    def _escaped(self, value: Any) -> Any:
        """Plain data, in whose strings "<|im_end|>" is ten characters and not the end of a turn."""
        if isinstance(value, str):
            if re.search(r"[\ud800-\udfff]", value):
                raise HexirError("the text is not valid UTF-8")
            return self._special_start.sub(rf"\g<0>{_BREAK}", value)
        if isinstance(value, Mapping):
            return {self._escaped(key): self._escaped(item) for key, item in value.items()}
        if isinstance(value, Sequence):
            return list(map(self._escaped, value))
        if not isinstance(value, int | float | None):
            raise HexirError(f"a message cannot hold a value of type {type(value).__name__}")
        return value

    @cached_property
    def _template(self) -> jinja2.Template:
        """In the dialect that transformers set, and with no way to reach files or Python."""
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        sandbox.filters["tojson"] = partial(json.dumps, ensure_ascii=False)
        sandbox.globals |= {"raise_exception": _refuse, "strftime_now": time.strftime}
        # The block `generation` only marks text for training.
        source = re.sub(
            r"(\{%[-+]?\s*(?:end)?)generation\b", r"\1with", self.format.chat_template or ""
        )
        return sandbox.from_string(source)


def _is_message(message: object) -> bool:
    return isinstance(message, Mapping) and all(
        isinstance(message.get(key), str) for key in ("role", "content")
    )


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
