"""MLIR text as tokens that know their place."""

from __future__ import annotations

import math
import re
from bisect import bisect_right
from dataclasses import dataclass

from hexir.errors import HexirError

# MLIR's parser recurses on brackets and signs, and has no limit of its own.
MAX_NESTING = 64

_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_ESCAPE = re.compile(rb"\\(?:([0-9A-Fa-f]{2})|.)")
_INTEGER_TYPE = re.compile(r"[su]?i(\d+)")
_TOKEN = re.compile(
    r"""
      (?P<space>  \s+ | //[^\n]* )
    | (?P<string> "(?: [^"\\\n] | \\[^\n] )*" )
    | (?P<value>  %[\w$.-]+ (?:\#\d+)? )
    | (?P<number> -?\d+ (?:\.\d*)? (?:[eE][-+]?\d+)? )
    | (?P<word>   [A-Za-z_\#!@^][\w$.]* )
    | (?P<mark>   -> | [][(){}<>:,=?*] )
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
    """A text, and its tokens. Brackets are known to balance."""

    def __init__(self, text: str, name: str) -> None:
        self.text = text
        self.name = name
        self.tokens: list[Token] = []
        self.closer: dict[int, int] = {}
        """The index of the token that closes the bracket at an index."""
        self._line_starts = [0, *(newline.end() for newline in re.finditer("\n", text))]
        self._scan()
        self._match_brackets()
        for index, token in enumerate(self.tokens):
            if complaint := self._hazard(index, token):
                raise self.error(token.start, complaint)

    def place(self, offset: int) -> tuple[int, int]:
        """Line and column, from 1."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def error(self, offset: int, complaint: object) -> HexirError:
        line, column = self.place(offset)
        return HexirError(f"{self.name}:{line}:{column}: {complaint}")

    def _scan(self) -> None:
        offset = 0
        while offset < len(self.text):
            found = _TOKEN.match(self.text, offset)
            if found is None:
                character = self.text[offset]
                unclosed = character == '"'
                complaint = "this string never ends" if unclosed else f"unexpected {character!r}"
                raise self.error(offset, complaint)
            if found.lastgroup != "space":
                self.tokens.append(Token(str(found.lastgroup), found[0], offset))
            offset = found.end()
        self.tokens.append(Token("end", "", offset))

    def _hazard(self, index: int, token: Token) -> str | None:
        """What MLIR or its bindings would abort on."""
        if token.kind == "string" and "\\" in token.text:
            raw = _ESCAPE.sub(
                lambda found: bytes.fromhex((found[1] or b"").decode()), token.text.encode()
            )
            if raw.decode(errors="ignore").encode() != raw:
                return "this string is not UTF-8"
        elif token.text == "tensor" and index + 1 in self.closer:
            inside = self.tokens[index + 2 : self.closer[index + 1]]
            shape = re.match(r"[\dx?]*", "".join(part.text for part in inside))
            sizes = re.findall(r"\d+", shape[0] if shape else "")
            if math.prod(max(float(size), 1) for size in sizes) >= 2**62:
                return "this tensor has too many elements"
        elif (width := _INTEGER_TYPE.fullmatch(token.text)) and not 0 < float(width[1]) <= 64:
            return f"the type {token.text} is not supported"
        return None

    def _match_brackets(self) -> None:
        opened: list[int] = []
        for index, token in enumerate(self.tokens):
            if token.text in _CLOSERS:
                opened.append(index)
                if len(opened) > MAX_NESTING:
                    raise self.error(token.start, f"brackets nest more than {MAX_NESTING} deep")
            elif token.text in _CLOSERS.values() or (token.kind == "end" and opened):
                if not opened:
                    raise self.error(token.start, f"unexpected '{token.text}'")
                opener = self.tokens[opened[-1]]
                if token.text != _CLOSERS[opener.text]:
                    raise self.error(opener.start, f"this '{opener.text}' is never closed")
                self.closer[opened.pop()] = index
