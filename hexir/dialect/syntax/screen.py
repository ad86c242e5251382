"""Refuses the text on which MLIR or its bindings would abort, hang or fill the memory."""

from __future__ import annotations

import math
import re

from hexir.dialect.limits import MAX_OPS
from hexir.dialect.syntax.tokens import Source, Token
from hexir.hxb.dtypes import MAX_RANK

_ESCAPE = re.compile(rb"\\(?:([0-9A-Fa-f]{2})|.)")
_INTEGER_TYPE = re.compile(r"[su]?i(\d+)")
# The time to read a number grows with the square of its length.
_MOST_DIGITS = 1000
# Aliases that use other aliases can nest without brackets, and double in size with each line.
_MOST_BRACKETS_IN_ALIAS = 256


def screen(source: Source) -> None:
    for index, token in enumerate(source.tokens):
        if complaint := _complaint(source, index, token):
            raise source.error(token.start, complaint)
    _screen_aliases(source)


def _complaint(source: Source, index: int, token: Token) -> str | None:
    text = token.text
    if token.kind == "string":
        return _string_complaint(text) if "\\" in text else None
    if token.kind == "value":
        # MLIR sets aside room for all the results before this one.
        number = text.partition("#")[2]
        is_absurd = number and float(number) > min(len(source.tokens), MAX_OPS)
        return "there is no such result" if is_absurd else None
    if token.kind == "end" or _is_key(source, index):
        return None
    if text[0] in "-x0123456789" and len(text) > _MOST_DIGITS:
        return "this number is too long"
    if text == "tensor" and index + 1 in source.closer:
        inside = source.tokens[index + 2 : source.closer[index + 1]]
        return _shape_complaint("".join(part.text for part in inside))
    if (width := _INTEGER_TYPE.fullmatch(text)) and not 0 < float(width[1]) <= 64:
        return f"the type {text} is not supported"
    return None


def _is_key(source: Source, index: int) -> bool:
    """A key is a name, even if it looks like a type: a size may be called i0."""
    before, after = source.tokens[index - 1].text, source.tokens[index + 1].text
    return source.tokens[index].kind == "word" and before in ("{", ",") and after == "="


def _string_complaint(text: str) -> str | None:
    raw = _ESCAPE.sub(lambda found: bytes.fromhex((found[1] or b"").decode()), text.encode())
    return "this string is not UTF-8" if raw.decode(errors="ignore").encode() != raw else None


def _shape_complaint(text: str) -> str | None:
    shape = re.match(r"[\dx?]*", text)
    sizes = re.findall(r"\d+|\?", shape[0] if shape else "")
    if len(sizes) > MAX_RANK:
        return f"a tensor has {len(sizes)} axes; the limit is {MAX_RANK}"
    if math.prod(max(float(size), 1) for size in sizes if size != "?") >= 2**62:
        return "this tensor has too many elements"
    return None


def _screen_aliases(source: Source) -> None:
    """A definition, `#name = ...` or `!name = ...`, ends at the next one, or at an op."""
    brackets: dict[str, int] = {}
    alias = None
    for index, token in enumerate(source.tokens[:-1]):
        text = token.text
        if text[0] in "#!" and source.tokens[index + 1].text == "=":
            alias = token
            brackets[text] = 0
        elif text.strip('"') in ("module", "builtin.module", "func.func") and _is_op(source, index):
            alias = None
        elif alias:
            brackets[alias.text] += brackets.get(text, index in source.closer)
            if text in brackets and brackets[alias.text] > _MOST_BRACKETS_IN_ALIAS:
                raise source.error(alias.start, "this alias expands to too much")


def _is_op(source: Source, index: int) -> bool:
    """Rather than a string or a key inside an attribute."""
    return index == 0 or source.tokens[index - 1].text not in ("(", "[", "{", "<", ",", "=", "at")
