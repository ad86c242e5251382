"""MLIR text as tokens that know their place."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass

from hexir.dialect.limits import MAX_BRACKET_NESTING
from hexir.errors import HexirError

_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_TOKEN = re.compile(
    r"""
      (?P<space>  \s+ | //[^\n]* )
    | (?P<string> " [^"\\\n]* (?: \\[^\n] [^"\\\n]* )* " )
    | (?P<value>  %[\w$.-]+ (?:\#\d+)? )
    | (?P<number> -?\d+ (?:\.\d*)? (?:[eE][-+]?\d+)? )
    | (?P<word>   [A-Za-z_\#!@^][\w$.]* )
    | (?P<mark>   -> | [][(){}<>:,=?*] )
    | (?P<sign>   [-+|.] )  # Only other dialects have these.
    """,
    re.VERBOSE | re.ASCII,
)


@dataclass(frozen=True, slots=True)
class Token:
    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class Source:
    """A text and, after `scan`, its tokens, whose brackets are known to balance."""

    def __init__(self, text: str, name: str, *, any_dialect: bool = False) -> None:
        self.text, self.name, self.any_dialect = text, name, any_dialect
        self.tokens: list[Token] = []
        self.closer: dict[int, int] = {}
        """The index of the token that closes the bracket at an index."""
        self._line_starts = [0, *(newline.end() for newline in re.finditer("\n", text))]

    def place(self, offset: int) -> tuple[int, int]:
        """Line and column, from 1."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def error(self, offset: int, complaint: object) -> HexirError:
        line, column = self.place(offset)
        return HexirError(f"{self.name}:{line}:{column}: {complaint}")

    def scan(self) -> None:
        offset = 0
        while offset < len(self.text):
            found = _TOKEN.match(self.text, offset)
            if found is None or (found.lastgroup == "sign" and not self.any_dialect):
                character = self.text[offset]
                unclosed = character == '"'
                complaint = "this string never ends" if unclosed else f"unexpected {character!r}"
                raise self.error(offset, complaint)
            if found.lastgroup != "space":
                self.tokens.append(Token(str(found.lastgroup), found[0], offset))
            offset = found.end()
        self.tokens.append(Token("end", "", offset))
        self._match_brackets()

    def _match_brackets(self) -> None:
        opened: list[int] = []
        for index, token in enumerate(self.tokens):
            if token.text in _CLOSERS:
                opened.append(index)
                if len(opened) > MAX_BRACKET_NESTING:
                    raise self.error(
                        token.start, f"brackets nest more than {MAX_BRACKET_NESTING} deep"
                    )
            elif token.text in _CLOSERS.values() or (token.kind == "end" and opened):
                if not opened:
                    raise self.error(token.start, f"unexpected '{token.text}'")
                opener = self.tokens[opened[-1]]
                if token.text != _CLOSERS[opener.text]:
                    raise self.error(opener.start, f"this '{opener.text}' is never closed")
                self.closer[opened.pop()] = index
