"""Numbers as people and spreadsheets write them, a column at a time."""

from __future__ import annotations

import contextlib
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sensorio.formats.tabular.cells import matches

_GAPS = " '’\xa0\u202f\u2009"
_OTHER = {".": ",", ",": "."}
_IP_ADDRESS = r"[12]\d\d(?:\.[12]\d\d){3}"
WHOLE = r"-?\d+"


def written_with(words: Any, mark: str) -> Any:
    """Give True for each word that is a number if `mark` is the decimal mark."""
    group = f"[{_OTHER[mark]}{_GAPS}]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    number = rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+−]?\d+)?"
    return matches(words, rf"[-+−]?(?:{number}|(?i:inf|infinity))|0[xX][0-9a-fA-F]{{1,15}}") & ~matches(
        words, _IP_ADDRESS
    )


def marks_shown(words: Any) -> set[str]:
    """Give the decimal marks that a column of numbers needs. `1.234` needs neither, since it may be a thousand and more."""
    point, comma = written_with(words, "."), written_with(words, ",")
    if 2 * (point | comma).sum() < len(words):
        return set()
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def plain_digits(words: Any, mark: str) -> Any:
    """Rewrite numbers with a point and no grouping."""
    words = pc.replace_substring_regex(words, rf"^\+|[{_OTHER[mark]}{_GAPS}]", "")
    return pc.replace_substring(pc.replace_substring(words, mark, "."), "−", "-")


def to_numbers(digits: Any) -> Any:
    """Give 64-bit integers if all are, else floats. Raises `ArrowInvalid` if neither fits."""
    for kind in (pa.int64(), pa.uint64()):
        with contextlib.suppress(pa.ArrowInvalid):
            digits[:16].cast(kind)  # A cast that fails still tries every row, and slowly.
            return digits.cast(kind)
    return digits.cast(pa.float64())
