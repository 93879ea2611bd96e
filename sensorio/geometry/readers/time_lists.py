"""Lists of times, read exactly into int64 nanoseconds. No value passes through a float."""

from __future__ import annotations

import decimal
import os
import re
from collections.abc import Sequence
from itertools import repeat
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sensorio.base.errors import UsageError
from sensorio.base.times import NO_TIME, SECOND, UNIT_NAMES, parse_instant, tick
from sensorio.geometry.readers.rows import Rows, read_rows

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DASHED = re.compile(r"(\d{4}-\d\d-\d\d)-(\d\d)-(\d\d)-(\d\d)(?:-((?:\d{3}){1,3}))?")
_HEADING_UNIT = re.compile(r"[^,;\[(]*?time\w*\s*[\[(_](ns|us|ms|s)\b", re.IGNORECASE)
_DECIMAL = re.compile(r"[-+]?\d*[.eE][-+]?\d")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?(?:\s|$)")
_ONLY_NANOSECONDS = 17
"""A whole number of this many digits is too large for any other unit."""


def read_times(path: str | os.PathLike[str], unit: str | None = None) -> NDArray[np.int64]:
    """Read the first column of a text file as int64 nanoseconds, in the order of the file.

    Args:
        path: One time a line: a number, or a date such as `2011-09-26 13:02:25.964389445`, which is UTC unless it names
            a zone. Comments, a heading, empty lines and further columns are skipped.
        unit: What the numbers count, such as `s` or `us`. It may be left out if the heading gives it, as in
            `timestamp [ns]`, for decimals (seconds), and for whole numbers of 17 digits or more (nanoseconds).
    """
    return times_of(read_rows(Path(path)), unit)


def times_of(rows: Rows, unit: str | None, usual: str | None = None) -> NDArray[np.int64]:
    """Give the first column in nanoseconds. `usual` is the unit of whole numbers in this format, if it has one."""
    words = rows.first_column()
    if _DATE.match(words[0]):
        return rows.convert(lambda part: parse_dates(words[part]))
    if unit is None:
        named = _HEADING_UNIT.match(rows.header)
        unit = named[1].lower() if named else _evident_unit(rows, words, usual)
    size = tick(unit)
    if size is None or size <= 0:
        raise UsageError(f"the unit of time is {unit!r}; choose from {UNIT_NAMES}")
    if size >= SECOND and rows.separator == "," and any(map(_DECIMAL_COMMA.match, rows.lines[:10])):
        raise rows.error(0, "the comma after this time may be a decimal comma; write times with a point, such as 12.0")
    return rows.convert(lambda part: parse_counts(words[part], unit))


def parse_dates(words: Sequence[str]) -> NDArray[np.int64]:
    """Read ISO dates, or dates such as `2021-10-26-16-21-29-468`. Raises ValueError for any other word."""
    times = np.empty(len(words), np.int64)
    for index, word in enumerate(words):
        dashed = _DASHED.fullmatch(word)
        time = parse_instant("{}T{}:{}:{}.{}".format(*dashed.groups("0")) if dashed else word)
        if time is None or abs(time) >= 2**63:
            raise ValueError(f"{word[:60]!r} is no date from 1678 to 2261; write it like 2011-09-26 13:02:25.964")
        times[index] = time
    return times


def parse_counts(words: Sequence[str], unit: str) -> NDArray[np.int64]:
    """Read decimal counts of a valid `unit`, rounded to nanoseconds. Raises ValueError for any other word."""
    size = tick(unit)
    assert size is not None
    context = decimal.Context(prec=60, Emax=30, traps=[decimal.InvalidOperation, decimal.Overflow])
    factor = context.divide(size.numerator, size.denominator)
    try:
        counts = map(context.create_decimal, words)
        times = np.fromiter(map(round, map(context.multiply, counts, repeat(factor))), np.int64, len(words))
        if (times == NO_TIME).any():
            raise OverflowError
    except (decimal.InvalidOperation, ValueError):
        raise ValueError(f"{words[0][:60]!r} is no time; write a number with a point, such as 1305031102.175") from None
    except ArithmeticError:
        raise ValueError(
            f"{words[0][:60]} {unit} is over 292 years; state the right unit of time, such as 'ns'"
        ) from None
    return times


def _evident_unit(rows: Rows, words: list[str], usual: str | None) -> str:
    decimal_row = next((row for row, word in enumerate(words) if _DECIMAL.match(word)), None)
    if decimal_row is not None and usual == "ns":
        raise rows.error(decimal_row, "this time is not in whole nanoseconds; correct it, or state the unit of time")
    if usual or decimal_row is not None:
        return usual or "s"
    if len(words[0].lstrip("+-0")) < _ONLY_NANOSECONDS:
        raise rows.error(0, "this does not show what it counts; state the unit of time: 's', 'ms', 'us' or 'ns'")
    return "ns"
