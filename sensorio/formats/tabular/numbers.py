"""Read the numbers of `base.numbers` a column at a time."""

from __future__ import annotations

import contextlib
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sensorio.base.numbers import GROUPING, IP_ADDRESS, NUMBER
from sensorio.formats.tabular.cells import matches

WHOLE = r"-?\d+"


def written_with(words: Any, mark: str) -> Any:
    """Give True for each word that is a number if `mark` is the decimal mark."""
    return matches(words, NUMBER[mark]) & ~matches(words, IP_ADDRESS)


def marks_shown(words: Any) -> set[str]:
    """Give the decimal marks that a column of numbers needs. `1.234` needs neither, since it may be a thousand and more."""
    point, comma = written_with(words, "."), written_with(words, ",")
    if 2 * (point | comma).sum() < len(words):
        return set()
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def plain_digits(words: Any, mark: str) -> Any:
    """Rewrite numbers with a point and no grouping."""
    words = pc.replace_substring_regex(words, rf"^\+|{GROUPING[mark]}", "")
    return pc.replace_substring(pc.replace_substring(words, mark, "."), "−", "-")


def to_numbers(digits: Any) -> Any:
    """Give 64-bit integers if all are, else floats. Raises `ArrowInvalid` if neither fits."""
    for kind in (pa.int64(), pa.uint64()):
        with contextlib.suppress(pa.ArrowInvalid):
            digits[:16].cast(kind)  # A cast that fails still tries every row, and slowly.
            return digits.cast(kind)
    return digits.cast(pa.float64())
