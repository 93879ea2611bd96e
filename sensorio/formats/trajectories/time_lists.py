"""Lists of times, read exactly into int64 nanoseconds. No value passes through a float."""

from __future__ import annotations

import decimal
import os
import re
from collections.abc import Callable, Sequence
from itertools import repeat
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sensorio.base.dates import DATE_LIKE, order_advice, parse_date, shown_order
from sensorio.base.errors import UsageError
from sensorio.base.times import NO_TIME, SECOND, UNIT_NAMES, tick
from sensorio.formats.tabular.headings import heading_unit
from sensorio.formats.trajectories.rows import PoseRows, read_rows

_COMMENT_UNIT = re.compile(r"(?:[^,;\[(]*?(?:time|stamp|zeit)\w*|ts?)?\s*[\[(_](ns|us|µs|ms|s)\b", re.IGNORECASE)
_DECIMAL = re.compile(r"[-+]?\d*[.eE][-+]?\d")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?(?:\s|$)")
_COMMA_MILLISECONDS = re.compile(r".*:\d\d:\d\d,(?:\d{3}){1,3}(?:[\s,]|$)")
_DAY = 86400 * SECOND
_LONGEST_PAUSE = _DAY // 4
_ONLY_NANOSECONDS = 17
"""A whole number of this many digits is too large for any other unit."""


def read_times(path: str | os.PathLike[str], unit: str | None = None) -> NDArray[np.int64]:
    """Read the first column of a text file as int64 nanoseconds, in the order of the file.

    Args:
        path: One time a line: a number, or a date such as `2011-09-26 13:02:25.964389445`, which is UTC unless it names
            a zone. Titles, comments, headings, empty lines and further columns are skipped.
        unit: What the numbers count, such as `s` or `us`. It may be left out if the heading gives it, as in
            `timestamp [ns]`, for decimals (seconds), and for whole numbers of 17 digits or more (nanoseconds).
    """
    return times_of(read_rows(Path(path)), unit)


def times_of(
    rows: PoseRows, unit: str | None, usual: str | None = None, spelling: str | None = None, column: int = 0
) -> NDArray[np.int64]:
    """Return a column in nanoseconds.

    `usual` is the unit of whole numbers in this format, if it has one, and `spelling` the stated format of dates.
    """
    words = [word.replace("\xa0", " ") for word in rows.column(column)]
    if spelling or re.fullmatch(DATE_LIKE, words[0]):
        written = _with_next_cell(rows, column, len(rows))
        if written and all(map(_COMMA_MILLISECONDS.match, written)):
            advice = "write times with a point, or add a heading that names both columns"
            raise rows.error(0, f"the comma after this time may be a decimal comma; {advice}")
        times, clock = parse_dates(words, spelling, rows.error)
        return times if clock else past_midnight(times)
    words = rows.digits(words)
    if not re.match(r"[-+.]*\d", words[0]):
        raise rows.error(0, f"{words[0][:60]!r} is no time; put # before lines of text")
    unit = unit or _heading_unit(rows, column) or _evident_unit(rows, words, usual)
    size = tick(unit)
    if size is None or size <= 0:
        raise UsageError(f"the unit of time is {unit!r}; choose from {UNIT_NAMES}")
    if size >= SECOND and any(map(_DECIMAL_COMMA.match, _with_next_cell(rows, column, 10))):
        raise rows.error(0, "the comma after this time may be a decimal comma; write times with a point, such as 12.0")
    return rows.convert(lambda part: parse_counts(words[part], unit))


def _with_next_cell(rows: PoseRows, column: int, count: int) -> list[str]:
    """Return the first times as written with the cell after them, unless it is certain that these are two columns."""
    if rows.layout.delimiter != "," or len(rows.headings) > column + 1:
        return []
    return [",".join(rows.cells[row][column : column + 2]) for row in range(min(count, len(rows)))]


def _heading_unit(rows: PoseRows, column: int) -> str | None:
    if column < len(rows.headings):
        unit = heading_unit(rows.headings[column], rows.layout.units)
        if unit and tick(unit):
            return unit
    commented = _COMMENT_UNIT.match(rows.comment) if column == 0 else None
    return commented[1].lower() if commented else None


def clock_of(rows: PoseRows, spelling: str | None = None, column: int = 0) -> str | None:
    """Name the clock of a column: "utc" for dates with a zone, "local" for those without, and else None."""
    word = rows.cells[0][column].replace("\xa0", " ")
    if not spelling and not re.fullmatch(DATE_LIKE, word):
        return None
    date = parse_date(word, spelling, day_first=True) or parse_date(word, spelling, day_first=False)
    return date.clock if date else None


def parse_dates(
    words: Sequence[str], spelling: str | None, error: Callable[[int, str], Exception]
) -> tuple[NDArray[np.int64], str | None]:
    """Read dates that belong together, and name their clock. `error` blames one of them."""
    times = np.empty(len(words), np.int64)
    day_first = shown_order(words)
    clock = None
    for index, word in enumerate(words):
        date = parse_date(word, spelling, day_first)
        if date is None and day_first is None and parse_date(word, spelling, day_first=True):
            advice = f"write the year first, or in a stream's 'times' add {order_advice(word)}"
            raise error(index, f"{word[:60]!r} may have the day or the month first; {advice}")
        if date is None or abs(date.nanoseconds) >= 2**63:
            example = f'"{spelling}"' if spelling else "2011-09-26 13:02:25.964"
            raise error(index, f"{word[:60]!r} is no date from 1678 to 2261; write it like {example}")
        if index and date.clock != clock:
            raise error(index, f"{word[:60]!r} differs from {words[0]!r} in having a zone or a date; write all alike")
        times[index], clock = date
    return times, clock


def past_midnight(times: NDArray[np.int64], before: int = NO_TIME) -> NDArray[np.int64]:
    """Add a day to times of day wherever they step from late evening to early morning.

    `before` is the last result for the rows above these.
    """
    known = times != NO_TIME
    days, last = (0, 0) if before == NO_TIME else divmod(before, _DAY)
    found = times[known]
    if not len(found) or found.max() >= _DAY:  # Hours that go past 24 need no help.
        return times
    steps = np.diff(found, prepend=last)
    result = times.copy()
    result[known] = found + (days + np.cumsum(steps < _LONGEST_PAUSE - _DAY)) * _DAY
    return result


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


def _evident_unit(rows: PoseRows, words: list[str], usual: str | None) -> str:
    decimal_row = next((row for row, word in enumerate(words) if _DECIMAL.match(word)), None)
    if decimal_row is not None and usual == "ns":
        raise rows.error(decimal_row, "this time is not in whole nanoseconds; correct it, or state the unit of time")
    if usual or decimal_row is not None:
        return usual or "s"
    if len(words[0].lstrip("+-0")) < _ONLY_NANOSECONDS:
        raise rows.error(0, "this does not show what it counts; state the unit of time: 's', 'ms', 'us' or 'ns'")
    return "ns"
