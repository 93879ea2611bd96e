"""The one grammar of dates, for tables, time lists, file names, specs and options.

A spelling is a regular expression whose groups are named as in `strptime`. Python and Arrow can both run it, so tables
match a column at a time and share the arithmetic here. A date such as 01/02/2024 is never guessed.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

CLOCKS = (None, "local", "utc")
"""The clock of a time of day, of a date without a zone, and of a date with one."""

DATE_LIKE = r"(?i).*\d:\d\d.*|\d{1,4}[-/._]\d\d?[-/._]\d{1,4}(?:[-_ T].*)?|\d{8}[-T_ ]\d\d.*|.*\b[a-z]{3,9}\b.*\d\d"
"""What is meant as a date or a time of day, even if it is no valid one. No plain number fits."""

FRACTION_MARKS = ".,-_:"

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
_ISO_DATE = r"(?P<Y>\d{4})-?(?P<m>\d\d)-?(?P<d>\d\d)"
_DATES = (
    r"(?P<Y>\d{4})[-/._](?P<m>\d\d?)[-/._](?P<d>\d\d?)",
    r"(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?(?P<Y>\d{4})",
    r"(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/](?P<Y>\d{4})",
    rf"{_WEEKDAY}(?P<d>\d\d?)[-./ ]+(?P<b>[a-z]{{3,9}})[-.,/ ]+(?:(?P<Y>\d{{4}})|(?P<y>\d\d))",
    rf"{_WEEKDAY}(?P<b>[a-z]{{3,9}})\.? +(?P<d>\d\d?),? +(?P<Y>\d{{4}})",
    r"(?P<Y>\d{4})(?P<m>\d\d)(?P<d>\d\d)",
)
_GAP = r"(?:[-T_]|,?\s+)"
_FRACTION = r"(?P<f>[.,]\d+|[-_:]?(?:\d{3}){1,3})?"
_HALF_DAY = r"(?:\s*(?P<p>[AP]M))?"
_TIME = rf"(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d){_FRACTION})?{_HALF_DAY}"
_DASHED_TIME = rf"(?P<H>\d\d)[-_.](?P<M>\d\d)[-_.](?P<S>\d\d){_FRACTION}{_HALF_DAY}"
_PACKED_TIME = rf"(?P<H>\d\d)(?P<M>\d\d)(?P<S>\d\d){_FRACTION}"
_PACKED_DATE = r"(?P<Y>\d{4})[-_]?(?P<m>\d\d)[-_]?(?P<d>\d\d)"
_NAMED_ZONE = r"(?:UTC|GMT)[-+]\d\d?(?::?\d\d)?|UTC|GMT|Z"
_ZONE = rf"(?P<z>{_NAMED_ZONE}|[-+]\d\d(?::?\d\d)?|[-+]\d(?::\d\d)?)"
# After dashes, or before other text, a number such as -05 may be a fraction, a counter or the next column.
_SURE_ZONE = rf"(?P<z>{_NAMED_ZONE}|[-+](?:0\d|1[0-4])[-_:]?(?:00|30|45))"
_FILE_NAME_SHAPES = (
    rf"{_PACKED_DATE}[-T_ ]?{_PACKED_TIME}",
    *(f"{date}{_GAP}{_DASHED_TIME}" for date in _DATES),
    *(f"{date}{_GAP}{_PACKED_TIME}" for date in _DATES[1:3]),
)
SHAPES = (
    *(rf"{date}(?:{_GAP}{_TIME}\s*{_ZONE}?)?" for date in _DATES),
    rf"{_ISO_DATE}T(?P<H>\d\d)(?:(?P<M>\d\d)(?:(?P<S>\d\d)(?P<f>[.,]\d+)?)?)?{_ZONE}?",
    *(rf"{shape}\s*{_SURE_ZONE}?" for shape in _FILE_NAME_SHAPES),
    rf"(?P<H>\d{{1,5}}):(?P<M>\d\d):(?P<S>\d\d)(?P<f>[.,]\d+)?{_HALF_DAY}",
)
"""The spellings that need no format. Those that fit the same word give it the same value."""

_SHAPES_IN_TEXT = tuple(
    rf"(?<!\d){shape}(?:\s*{_SURE_ZONE}(?![\da-z])|\+\d\d)?(?!\d)"
    for shape in (*(f"{date}{_GAP}{_TIME}" for date in _DATES), *_FILE_NAME_SHAPES)
)
_DIRECTIVES = {letter: rf"(?P<{letter}>\d\d?)" for letter in "mdHMS"} | {
    "Y": r"(?P<Y>\d{4})",
    "y": r"(?P<y>\d\d)",
    "j": r"(?P<j>\d{1,3})",
    "I": r"(?P<H>\d\d?)",
    "f": r"(?P<f>\d+)",
    "p": r"(?P<p>[AP]M)",
    "%": "%",
}
_DIRECTIVES |= dict.fromkeys("bB", r"(?P<b>[a-z]+)") | dict.fromkeys("aA", "[a-z]+") | dict.fromkeys("zZ", _ZONE)
_LONGEST = 200
_DAY = 86400
_NO_ZONE = 1
"""Stands for no offset, since a real one is whole minutes."""


class Date(NamedTuple):
    """Nanoseconds since 1970, or since midnight for a time of day, and one of `CLOCKS`."""

    nanoseconds: int
    clock: str | None


def parse_date(text: str, spelling: str | None = None, day_first: bool | None = None) -> Date | None:
    """Read a date or a time of day. Return None for any other text, and for a date whose order is ambiguous.

    Args:
        text: The date alone.
        spelling: A `strptime` format, in place of the usual spellings.
        day_first: The order of 01/02/2024, where other dates have shown it.
    """
    groups = _groups(text, spelling)
    if groups is None:
        return None
    numbers = {key: group_number(key, word) for key, word in groups.items()}
    if "first" in numbers:
        first, second = numbers["first"], numbers["second"]
        if day_first is None and first != second and max(first, second) <= 12:
            return None
        day_first = first > 12 if day_first is None else day_first
        numbers["d"], numbers["m"] = (first, second) if day_first else (second, first)
    seconds, valid, clock = count_seconds(numbers)
    return Date(seconds * 10**9 + numbers.get("f", 0), CLOCKS[clock]) if valid else None


def shown_order(words: Sequence[str]) -> bool | None:
    """Tell whether dates such as 01/02/2024 have the day first, by the first that shows it, if any does."""
    for word in words:
        if (found := re.match(r"\s*(\d\d?)[-/](\d\d?)[-/]\d{4}", word)) and max(int(found[1]), int(found[2])) > 12:
            return int(found[1]) > 12
    return None


def order_advice(word: str) -> str:
    """Offer the two formats of a date that may have the day or the month first."""
    mark = "/" if "/" in word else "-"
    rest = re.sub(r"^\d+.\d+.\d{4}", "", word)
    rest = re.sub(r"\d\d?([-_.:]?)\d\d\1\d\d[.,\d]*", r"%H\1%M\1%S", rest, count=1)
    rest = rest if "%H" in rest else re.sub(r"\d+:\d\d", "%H:%M", rest, count=1)
    if re.search(r"(?i)[AP]M", rest):
        rest = re.sub("(?i)[AP]M", "%p", rest.replace("%H", "%I"))
    rest = re.sub(f"{_ZONE}$", "%z", rest)
    return f'format: "%d{mark}%m{mark}%Y{rest}" or format: "%m{mark}%d{mark}%Y{rest}"'


def find_date(text: str, spelling: str | None = None) -> re.Match[str] | None:
    """Find a date with its time of day in other text, such as a file name."""
    shapes = (rf"(?<!\d){format_pattern(spelling)}(?!\d)",) if spelling else _SHAPES_IN_TEXT
    for shape in shapes:
        if found := _compiled(shape).search(text):
            return found
    return None


@functools.lru_cache(maxsize=32)
def format_pattern(spelling: str) -> str:
    """Turn a `strptime` format into a regular expression. Raises ValueError for one that names no time."""
    spelling = spelling.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S")
    letters = re.findall("%(.?)", spelling)
    if unknown := [letter for letter in letters if letter not in _DIRECTIVES]:
        raise ValueError(f"%{unknown[0]} is not known; use {' '.join(f'%{letter}' for letter in _DIRECTIVES)}")
    pattern = re.sub(
        r"%(.)|(\s+)|.",
        lambda part: _DIRECTIVES[part[1]] if part[1] else r"\s+" if part[2] else re.escape(part[0]),
        spelling,
    )
    if "f" not in letters and not re.search("%S%[^zZp]", spelling):
        pattern = pattern.replace(_DIRECTIVES["S"], _DIRECTIVES["S"] + r"(?:[.,](?P<f>\d+))?")
    groups = re.findall(r"\?P<(\w)>", pattern)
    date = [bool(set(groups) & set(part)) for part in ("Yy", "mbj", "dj")]
    has_repeats = len(set(groups)) < len(groups)
    if has_repeats or any(date) != all(date) or not groups or ("I" in letters and "p" not in letters):
        raise ValueError(
            'name the year, month and day once each (%m is the month, %M the minute), as in "%d.%m.%Y %H:%M"'
        )
    return pattern


def group_number(key: str, word: str) -> int:
    """Return the number for `count_seconds` that a group's text stands for. `f` is in nanoseconds."""
    if not word:
        return _NO_ZONE if key == "z" else 0
    if key == "b":
        return _MONTHS.get(word.lower(), 0)
    if key == "p":
        return 1 if word.lower() == "am" else 2
    if key == "y":
        return int(word) + (2000 if int(word) < 69 else 1900)
    if key == "f":
        return int(word.lstrip(FRACTION_MARKS)[:9].ljust(9, "0"))
    if key == "z":
        offset = re.search(r"([-+])(\d\d??)[-_:]?(\d\d)?$", word)
        if not offset:
            return 0
        minutes = int(offset[3] or 0)
        seconds = int(offset[2]) * 3600 + minutes * 60 if minutes < 60 else _DAY
        return -seconds if offset[1] == "-" else seconds
    return int(word)


def count_seconds(numbers: Mapping[str, Any]) -> tuple[Any, Any, Any]:
    """Return the whole seconds, whether the date exists, and its place in `CLOCKS`.

    The numbers are integers, or int64 arrays with one for each row, so nothing here branches on a value.
    """
    hour, minute, second, half = (numbers.get(key, 0) for key in "HMSp")
    valid = (minute < 60) & (second < 60) & ((half == 0) | (hour <= 12))
    hour = hour - 12 * ((half > 0) & (hour == 12)) + 12 * (half == 2)
    seconds = hour * 3600 + minute * 60 + second
    if not numbers.keys() & {"Y", "y"}:
        return seconds, valid, 0
    year = numbers.get("Y", 0) + numbers.get("y", 0)
    if "j" in numbers:
        month, day, span = 1, numbers["j"], 12
    else:
        month, day, span = numbers["b" if "b" in numbers else "m"], numbers["d"], 1
    start, end = _days_before(year, month), _days_before(year, month + span)
    valid = valid & (year > 0) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start) & (seconds <= _DAY)
    zone = numbers.get("z", _NO_ZONE)
    zoned = zone != _NO_ZONE
    offset = zone * zoned
    return seconds + (start + day - 1) * _DAY - offset, valid & (abs(offset) < _DAY), 1 + zoned


def _days_before(year: Any, month: Any) -> Any:
    """Count the days from 1970 to the first of a month. A month above 12 lies in the next year."""
    years, months = divmod(year * 12 + month - 3, 12)  # From March, so that the leap day comes last.
    leap_days = years // 4 - years // 100 + years // 400
    return years * 365 + leap_days + (153 * months + 2) // 5 - 719468


def _groups(text: str, spelling: str | None) -> dict[str, str] | None:
    if len(text) > _LONGEST:
        return None
    text = text.replace("\xa0", " ").replace("\u202f", " ").strip()
    for shape in (format_pattern(spelling),) if spelling else SHAPES:
        if found := _compiled(shape).fullmatch(text):
            return found.groupdict("")
    return None


@functools.lru_cache(maxsize=128)
def _compiled(shape: str) -> re.Pattern[str]:
    return re.compile(shape, re.IGNORECASE | re.ASCII)
