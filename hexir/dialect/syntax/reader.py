"""Reads the short syntax, by rewriting it to the generic form for MLIR's parser.

Each piece of the rewritten text remembers where it came from, so errors and ops keep their place.
"""

from __future__ import annotations

import itertools
import re
from bisect import bisect_right
from typing import NamedTuple, TypeAlias

from mlir import ir

from hexir.dialect import attributes, ops
from hexir.dialect.context import operand_names
from hexir.dialect.limits import MAX_OPS
from hexir.dialect.op import Op
from hexir.dialect.syntax import implied
from hexir.dialect.syntax.screen import screen
from hexir.dialect.syntax.tokens import Source, Token
from hexir.dialect.traversal import operations
from hexir.dialect.verifier import from_diagnostics
from hexir.errors import HexirError
from hexir.spelling import suggest

# All that a graph needs of MLIR. Other dialects' parsers and verifiers never see the text.
_UPSTREAM_OPS = frozenset(
    {"builtin.module", "builtin.unrealized_conversion_cast", "func.func", "func.return"}
    | {"scf.condition", "scf.execute_region", "scf.if", "scf.while", "scf.yield", "tensor.extract"}
)
_UNSUPPORTED_WORDS = frozenset(
    {"affine_map", "affine_set", "array", "call", "call_indirect", "complex", "constant"}
    | {"dense_resource", "distinct", "memref", "sparse", "strided", "tuple", "vector"}
)
_PARSED_TEXT = "-"  # What MLIR calls the file.
# How what the later stages print begins, or the first op in it that no graph has.
_LOWERED = re.compile(
    r"""\A;\ ModuleID | ^\.version\ \d
    | ^[ \t]*(?:%[^=\n]*=[ \t]*)?"?(?:(?:func\.)?call\b|(?:linalg|gpu|llvm|spirv)\.\w)""",
    re.VERBOSE | re.MULTILINE,
)


class _Piece(NamedTuple):
    text: str
    origin: int
    is_copy: bool = False


# Copied from the source, or made up.
_Part: TypeAlias = _Piece | str


def is_lowered(text: str) -> bool:
    return _LOWERED.search(text) is not None


def parse_module(text: str, name: str, *, any_dialect: bool = False) -> ir.Module:
    """`name` is what messages call the text. An op is named after the value that it defines."""
    source = Source(text, name, any_dialect=any_dialect)
    try:
        return _parse(source)
    except HexirError:
        if not any_dialect and (found := _LOWERED.search(text)):
            complaint = (
                "this is lowered code, or another dialect; Hexir reads graphs of hexir ops, "
                "as -emit=mlir and -emit=mlir-hetero print them"
            )
            raise source.error(found.start(), complaint) from None
        raise


def _parse(source: Source) -> ir.Module:
    source.scan()
    screen(source)
    rewriter = _Rewriter(source)
    generic = _Generic(source, rewriter.rewrite())
    try:
        module = ir.Module.parse(generic.text)
    except ir.MLIRError as error:
        if not error.error_diagnostics:
            raise HexirError(f"{source.name}: this is not valid MLIR") from None
        first = error.error_diagnostics[0]
        if not _is_parsed_text(first.location):
            raise from_diagnostics(error) from None
        offset = generic.origin(first.location)
        value = re.match(r"%[\w$.-]+", source.text[offset:])
        which = f" '{value[0]}'" if value and value[0] not in first.message else ""
        raise source.error(offset, first.message + which) from None
    for operation in operations(module.operation):
        if _is_parsed_text(operation.location):
            offset = generic.origin(operation.location)
            place = ir.Location.file(source.name, *source.place(offset))
            label = rewriter.labels.get(offset)
            operation.location = ir.Location.name(label, place) if label else place
    return module


def _is_parsed_text(location: ir.Location) -> bool:
    return bool(location.is_a_file() and location.filename == _PARSED_TEXT)


def _listed(items: list[list[_Part]]) -> list[_Part]:
    return [part for item in items for part in (", ", *item)][1:]


class _Generic:
    """The rewritten text, and the way back from a place in it."""

    def __init__(self, source: Source, pieces: list[_Piece]) -> None:
        self.text = "".join(piece.text for piece in pieces)
        self._pieces = pieces
        self._starts = [0, *itertools.accumulate(len(piece.text) for piece in pieces[:-1])]
        self._lines = self.text.split("\n")
        self._line_starts = [0, *(newline.end() for newline in re.finditer("\n", self.text))]
        self._limit = len(source.text)

    def origin(self, location: ir.Location) -> int:
        line = min(max(location.start_line, 1), len(self._lines)) - 1
        # MLIR counts columns in bytes.
        before = self._lines[line].encode()[: max(location.start_col - 1, 0)]
        offset = self._line_starts[line] + len(before.decode(errors="ignore"))
        index = bisect_right(self._starts, offset) - 1
        piece = self._pieces[index]
        return min(piece.origin + piece.is_copy * (offset - self._starts[index]), self._limit)


class _Rewriter:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.labels: dict[int, str] = {}
        """The name of the op that starts at an offset."""
        self._index = 0

    def rewrite(self) -> list[_Piece]:
        starts = [i for i in range(len(self.source.tokens) - 1) if self._starts_hexir_op(i)]
        if len(starts) > MAX_OPS:
            complaint = f"the program has more than {MAX_OPS:,} ops, which is the limit"
            raise self.source.error(self.source.tokens[starts[MAX_OPS]].start, complaint)
        pieces: list[_Piece] = []
        copied = 0
        for start in starts:
            head = self.source.tokens[start]
            self.labels[head.start] = self._label(start)
            if head.kind == "word" and head.start >= copied:
                pieces.append(_Piece(self.source.text[copied : head.start], copied, True))
                self._index = start + 1
                pieces += self._short_op(head)
                copied = self.source.tokens[self._index - 1].end
        return [*pieces, _Piece(self.source.text[copied:], copied, True)]

    def _starts_hexir_op(self, index: int) -> bool:
        """Also refuses what has no place in a graph."""
        token, following = self.source.tokens[index : index + 2]
        word, in_dialect = token.text, token.kind == "word" and "." in token.text
        if self.source.any_dialect:
            return word in ops.OPS and following.text != "="
        is_key = following.text in ("=", ",", "}") and word not in _UPSTREAM_OPS
        is_foreign = word in _UNSUPPORTED_WORDS or (word[0] in "#!" and following.text == "<")
        if is_foreign and not is_key:
            raise self.source.error(token.start, f"'{word}' is not supported")
        if token.kind == "string" and following.text == "(" and not self._in_location(index):
            word = word[1:-1]
        elif not in_dialect or is_key or word[0] in "@^" or word in _UPSTREAM_OPS:
            return False
        if word not in ops.OPS and word not in _UPSTREAM_OPS:
            complaint = f"unknown op '{word}'{suggest(word, ops.OPS)}"
            raise self.source.error(token.start, complaint)
        return word in ops.OPS

    def _in_location(self, index: int) -> bool:
        return index > 0 and self.source.tokens[index - 1].text in ("(", "[", ",", "at")

    def _label(self, index: int) -> str:
        head, tokens = self.source.tokens[index], self.source.tokens
        if index < 2 or tokens[index - 1].text != "=" or tokens[index - 2].kind != "value":
            return head.text.strip('"').removeprefix("hexir.")
        value = tokens[index - 2].text
        return value if value[1].isdigit() else value[1:]

    def _short_op(self, head: Token) -> list[_Piece]:
        """NAME OPERANDS {ATTRIBUTES} VALUE : TYPES ALPHA, of which an op has those that it needs."""
        definition = ops.OPS[head.text]
        count = len(operand_names(definition))
        operands = self._operands(head, count)
        given, entries = self._attributes()
        missing = [key for key in attributes.required(definition) if key not in given]
        literal = self._literal() if implied.VALUE in missing else None
        signature, result = self._signature(definition, count)
        for key in missing:
            if literal and result:
                value: list[_Part] = [literal, " : ", result]
            elif key == implied.ALPHA:
                alpha = self._take("number", f"the alpha of {head.text}, a number")
                value = [str(ir.FloatAttr.get_f64(float(alpha.text)))]
            elif result and key in (supplied := self._implied(definition, result)):
                value = [str(supplied[key])]
            else:
                raise self.source.error(head.start, f"{head.text} needs the attribute '{key}'")
            entries.append([f"{key} = ", *value])
        parts = [f'"{head.text}"(', *operands, ") {", *_listed(entries), "} : ", *signature]
        return [_Piece(part, head.start) if isinstance(part, str) else part for part in parts]

    def _operands(self, head: Token, count: int) -> list[_Part]:
        first, what = self._index, f"{count} operand{'s' * (count != 1)} of {head.text}"
        for position in range(count):
            if position:
                self._take(",", what)
            self._take("value", what)
        if self._next.text == ",":
            raise self.source.error(self._next.start, f"expected only {what}")
        return [self._copy(first)] if count else []

    def _attributes(self) -> tuple[set[str], list[list[_Part]]]:
        """The keys in the braces, and the text between them."""
        if self._next.text != "{":
            return set(), []
        first, last = self._index + 1, self.source.closer[self._index]
        inside = self.source.tokens[first:last]
        keys = {key.text for key, sign in itertools.pairwise(inside) if sign.text == "="}
        self._index = last
        entries: list[list[_Part]] = [[self._copy(first)]] if inside else []
        self._index += 1
        return keys, entries

    def _literal(self) -> _Piece:
        return self._with_brackets("dense", "a value such as dense<1.0>")

    def _signature(self, definition: type[Op], count: int) -> tuple[list[_Part], _Piece | None]:
        """The op's function type, and its result's type."""
        if definition.has_effect and not count:
            return ["() -> ()"], None
        self._take(":", "':' and a type")
        if self._next.text != "(":
            kind = self._type()
            result = None if definition.has_effect else kind
            return ["(", *_listed([[kind]] * count), ") -> ", result or "()"], result
        first = self._index
        self._skip_brackets()
        self._take("->", "'->' and the result's type")
        if definition.has_effect:
            self._take("(", "'()'")
            self._take(")", "'()'")
        result = None if definition.has_effect else self._type()
        return [self._copy(first)], result

    def _type(self) -> _Piece:
        return self._with_brackets("tensor", "a type such as tensor<2x3xf32>")

    def _implied(self, definition: type[Op], result: _Piece) -> dict[str, ir.Attribute]:
        try:
            return implied.by_result(definition, ir.Type.parse(result.text))
        except ir.MLIRError as error:
            complaint = next((found.message for found in error.error_diagnostics), "a bad type")
            raise self.source.error(result.origin, complaint) from None
        except HexirError as error:
            raise self.source.error(result.origin, error) from None

    @property
    def _next(self) -> Token:
        return self.source.tokens[self._index]

    def _take(self, expected: str, what: str) -> Token:
        """The next token, which must have that kind or that text."""
        token = self._next
        if expected != (token.kind if expected in ("value", "number") else token.text):
            found = f"'{token.text[:40]}'" if token.text else "the end"
            previous = self.source.tokens[self._index - 1]
            # What is missing at the end of a line is reported there, not on the next line.
            same_line = "\n" not in self.source.text[previous.end : token.start]
            offset = token.start if same_line else previous.end
            raise self.source.error(offset, f"expected {what}, found {found}")
        self._index += 1
        return token

    def _with_brackets(self, keyword: str, what: str) -> _Piece:
        first = self._index
        self._take(keyword, what)
        self._take("<", what)
        self._index = self.source.closer[first + 1] + 1
        return self._copy(first)

    def _skip_brackets(self) -> None:
        self._index = self.source.closer[self._index] + 1

    def _copy(self, first: int) -> _Piece:
        """The text from the token at `first` up to the next one."""
        start, end = self.source.tokens[first].start, self.source.tokens[self._index - 1].end
        return _Piece(self.source.text[start:end], start, True)
