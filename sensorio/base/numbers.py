"""The one grammar of numbers as people and spreadsheets write them. Its patterns also suit Arrow's engine."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fractions import Fraction

MARKS = (".", ",")
GROUPING = {".": "[, '’\xa0\u202f\u2009]", ",": "[. '’\xa0\u202f\u2009]"}
"""For each decimal mark, what may stand between thousands."""
IP_ADDRESS = r"[12]\d\d(?:\.[12]\d\d){3}"
"""It would pass for a number with grouped thousands."""


def _pattern(mark: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{GROUPING[mark]}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    number = rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+−]?\d+)?"
    return rf"[-+−]?(?:{number}|(?i:inf|infinity))|0[xX][0-9a-fA-F]{{1,15}}"


NUMBER = {mark: _pattern(mark) for mark in MARKS}
"""For each decimal mark, the numbers that are written with it."""

_COMPILED = {mark: re.compile(f"(?!{IP_ADDRESS}$)(?:{NUMBER[mark]})", re.ASCII) for mark in MARKS}
_OUT_OF_RANGE = re.compile(r".{65}|.*(?:inf|e[-+]?\d{3})", re.IGNORECASE)


def shown_marks(words: Iterable[str]) -> set[str]:
    """Return the decimal marks that some word needs. `1.234` needs neither, since it may be over a thousand."""
    fitting = ([mark for mark in MARKS if _COMPILED[mark].fullmatch(word)] for word in words)
    return {marks[0] for marks in fitting if len(marks) == 1}


def plain_number(word: str, mark: str = "") -> str | None:
    """Rewrite a number with a point and no grouping, or return None. `mark` decides one such as `1,000`."""
    readings = {
        candidate: re.sub(GROUPING[candidate], "", word).replace(candidate, ".").replace("−", "-")
        for candidate in MARKS
        if _COMPILED[candidate].fullmatch(word)
    }
    distinct = set(readings.values())
    return distinct.pop() if len(distinct) == 1 else readings.get(mark)


def exact_number(word: str, mark: str = "") -> Fraction | None:
    """Read a finite number exactly, or return None. `mark` decides one such as `1,000`."""
    if re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}", word):  # A digit more than a column of int64 takes.
        return Fraction(int(word, 16))
    digits = plain_number(word, mark)
    return None if digits is None or _OUT_OF_RANGE.match(digits) else Fraction(digits)
