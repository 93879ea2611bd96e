"""The lines of a text header that binary data may follow."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError

_LIMIT = 16 << 20
_LINE = re.compile(rb"([^\r\n]*)(\r*\n|\r|\Z)")
_CR_LINE = re.compile(rb"([^\r]*)(\r|\Z)")


class HeaderLine(NamedTuple):
    """A line without the space around it. `end` is the byte after its one line ending."""

    number: int
    text: str
    end: int

    def error(self, problem: str) -> DecodeError:
        return DecodeError(f"line {self.number}: {problem}, in {self.text[:80]!r}; correct the header")

    def integer(self, word: str) -> int:
        if not (word.isascii() and word.isdecimal() and len(word) < 40):
            raise self.error(f"{word[:40]!r} is not a whole number from 0")
        return int(word)


def header_lines(data: Array) -> Iterator[HeaderLine]:
    """Yield the lines that are not blank."""
    view = data.data[:_LIMIT]
    pattern = _LINE
    number = 0
    at = 3 if bytes(view[:3]) == codecs.BOM_UTF8 else 0
    while at < len(view) and (match := pattern.match(view, at)):
        number += 1
        at = match.end()
        if number == 1 and match[2] == b"\r":  # Then an LF after the last CR is data.
            pattern = _CR_LINE
        if text := match[1].replace(b"\0", b" ").decode(errors="replace").strip():
            yield HeaderLine(number, text, at)
