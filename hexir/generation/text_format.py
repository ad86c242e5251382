"""What a module carries, as metadata, to turn text into tokens and back."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tokenizers import Tokenizer

from hexir.errors import HexirError


@dataclass(frozen=True)
class TextFormat:
    tokenizer: str | None = None
    """The contents of a `tokenizer.json`."""
    chat_template: str | None = None
    named_tokens: Mapping[str, str] = field(default_factory=dict)
    """The template's variables, such as `bos_token`."""
    stop_tokens: frozenset[int] = frozenset()

    def to_metadata(self) -> dict[str, bytes]:
        entries = {
            "tokenizer": self.tokenizer,
            "chat_template": self.chat_template,
            "named_tokens": json.dumps(self.named_tokens) if self.named_tokens else None,
            "stop_tokens": " ".join(map(str, sorted(self.stop_tokens))),
        }
        return {key: text.encode(errors="replace") for key, text in entries.items() if text}

    @staticmethod
    def from_metadata(metadata: Callable[[str], bytes | None]) -> TextFormat:
        return TextFormat(
            (metadata("tokenizer") or b"").decode() or None,
            (metadata("chat_template") or b"").decode() or None,
            json.loads(metadata("named_tokens") or b"{}"),
            frozenset(map(int, (metadata("stop_tokens") or b"").split())),
        )


def parse_tokenizer(text: str) -> Tokenizer:
    try:
        tokenizer = Tokenizer.from_str(text)
    except Exception as error:  # The library raises no class of its own.
        raise HexirError(f"tokenizer.json is cut off or damaged: {str(error)!r:.200}") from None
    # A file may still have the settings that it was trained with.
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer
