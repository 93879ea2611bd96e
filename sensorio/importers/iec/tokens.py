"""Cut PLC source text into tokens. Comments and pragmas are attached to the tokens beside them."""

from __future__ import annotations

import bisect
import re
from dataclasses import dataclass, field

from sensorio.base.errors import Place, SpecError

_TOKEN = re.compile(
    r"""(?P<remark>//[^\n]*|/\*.*?\*/|(?<![^\n])[ \t]*TITLE[ \t]*=[^\n]*)
    |(?P<space>\n|[^\S\n]+|[\ufeff\x1a])
    |(?P<comment>\(\*)
    |(?P<pragma>\{(?:'[^'\n]*'|[^}])*+\})
    |(?P<quoted>"(?:\$"(?=[^"\n]*")|[^"\n])*+")
    |(?P<text>'(?:\$.|[^'\n])*+')
    |(?P<literal>L?(?:D|DT|DTL|DATE|DATE_AND_TIME|TOD|TIME_OF_DAY)\#[-\d:._]+|\w+\#[-+]?(?:[\w\#]|\.(?=\d))*|\d\w*(?:\.\d\w*)*)
    |(?P<word>\w+)
    |(?P<symbol>:=|\.\.|\*\*|.)""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_COMMENT_MARK = re.compile(r"\(\*|\*\)")


@dataclass
class Token:
    """`key` is a word in upper case, or a symbol. It is empty for what is quoted, which is never a keyword.

    Attributes:
        pragmas: Those between it and the token before.
        above: The comment on the lines right above it.
        beside: The comment that follows it on its line.
    """

    kind: str
    text: str
    key: str
    place: Place
    pragmas: list[Token] = field(default_factory=list)
    above: str = ""
    beside: str = ""

    @property
    def shown(self) -> str:
        return self.text if self.kind == "end" else repr(self.text[:40])


def tokenize(text: str, file: str) -> list[Token]:
    """Return the tokens of text whose lines end in a line feed. The last is of the kind `end`."""
    lines = text.split("\n")
    starts = [0, *(found.end() for found in re.finditer("\n", text))]

    def place(start: int, end: int) -> Place:
        row = bisect.bisect(starts, start) - 1
        return Place(file, row + 1, start - starts[row] + 1, end - start, lines[row])

    tokens: list[Token] = []
    pragmas: list[Token] = []
    above, above_line = "", 0
    at = 0
    while found := _TOKEN.match(text, at):
        kind = str(found.lastgroup)
        start, at = found.span()
        if kind == "space":
            continue
        where = place(start, at)
        if kind in ("comment", "remark"):
            at = _comment_end(text, start, where) if kind == "comment" else at
            words = _words(text[start:at])
            if tokens and tokens[-1].place.line == where.line:
                tokens[-1].beside = f"{tokens[-1].beside} {words}".strip()
            else:
                above = f"{above} {words}".strip() if above_line == where.line - 1 else words
                above_line = place(at, at).line
        elif kind == "pragma":
            pragmas.append(Token(kind, found[0], "", where))
            if above_line == where.line - 1:
                above_line += 1
        else:
            word = found[0][1:-1] if kind == "quoted" else found[0]
            key = word.upper() if kind in ("word", "symbol") else ""
            tokens.append(Token(kind, word, key, where, pragmas, above if above_line >= where.line - 1 else ""))
            pragmas, above = [], ""
    return [*tokens, Token("end", "the end of the file", "", place(len(text.rstrip()), len(text)), pragmas)]


def _comment_end(text: str, start: int, where: Place) -> int:
    """Comments nest. Where they cannot, the tool that wrote them ends each at the first mark."""
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "(*" else -1
        if not depth:
            return mark.end()
    if (end := text.find("*)", start + 2)) < 0:
        raise SpecError.at(where, "this comment never ends; close it with *)")
    return end + 2


def _words(comment: str) -> str:
    """Return the prose of a comment: none for rulers, an exporter's markers and code that is commented out."""
    bare = re.sub(r"(?i)^\s*(?:TITLE\s*=|//+|[(/]\*)", "", comment)
    bare = " ".join((bare[:-2] if comment[:2] in ("(*", "/*") else bare).split()).strip("*=/ ")
    is_prose = re.search(r"[^\W_]|%", bare) and not re.match(r"@|\S+ ?:.*;", bare)
    return re.sub(r"^-{2,} ?| ?-{2,}$", "", bare) if is_prose else ""


class Cursor:
    """Walks through tokens."""

    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self.at = 0

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[min(self.at + ahead, len(self.tokens) - 1)]

    def next(self) -> Token:
        token = self.peek()
        if token.kind != "end":
            self.at += 1
        return token

    def take(self, *keys: str) -> Token | None:
        return self.next() if self.peek().key in keys else None

    def need(self, *keys: str) -> Token:
        if self.peek().key not in keys:
            raise self.unexpected(" or ".join(f"'{key}'" for key in keys))
        return self.next()

    def name(self) -> Token:
        if self.peek().kind not in ("word", "quoted") or not self.peek().text.strip():
            raise self.unexpected("a name")
        return self.next()

    def dotted_name(self) -> list[str]:
        parts = [self.name().text]
        while self.take("."):
            parts.append(self.name().text)
        return parts

    def unexpected(self, wanted: str) -> SpecError:
        token = self.peek()
        message = f"expected {wanted}, but found {token.shown}; correct it, or export the source again"
        return SpecError.at(token.place, message)
