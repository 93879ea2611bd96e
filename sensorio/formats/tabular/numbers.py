"""Read the numbers of `base.numbers` a column at a time."""

from __future__ import annotations

import contextlib

import pyarrow as pa
import pyarrow.compute as pc

from sensorio.base.arrays import Array
from sensorio.base.numbers import GROUPING, IP_ADDRESS, NUMBER
from sensorio.formats.tabular.cells import matches

WHOLE = r"-?\d+"


def written_with(words: pa.Array, mark: str) -> Array:
    """Return True for each word that is a number if `mark` is the decimal mark."""
    return matches(words, NUMBER[mark]) & ~matches(words, IP_ADDRESS)


def marks_shown(words: pa.Array) -> set[str]:
    """Return the decimal marks that a column of numbers needs. `1.234` needs neither, since it may be a thousand and more."""
    point, comma = written_with(words, "."), written_with(words, ",")
    if 2 * (point | comma).sum() < len(words):
        return set()
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def plain_digits(words: pa.Array, mark: str) -> pa.Array:
    """Rewrite numbers with a point and no grouping."""
    words = pc.replace_substring_regex(words, rf"^\+|{GROUPING[mark]}", "")
    return pc.replace_substring(pc.replace_substring(words, mark, "."), "−", "-")


def to_numbers(digits: pa.Array) -> pa.Array:
    """Return 64-bit integers if all are, else floats. Raises `ArrowInvalid` if neither fits."""
    for kind in (pa.int64(), pa.uint64()):
        with contextlib.suppress(pa.ArrowInvalid):
            digits[:16].cast(kind)  # A cast that fails still tries every row, and slowly.
            return digits.cast(kind)
    return digits.cast(pa.float64())
