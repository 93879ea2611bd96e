"""Dates and times of day in their usual spellings, a column at a time and exact to the nanosecond."""

from __future__ import annotations

import contextlib
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sensorio.base.times import NO_TIME, SECOND
from sensorio.logs.text.cells import Cells, mask, matches

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
_ZONE = r"(?P<z>Z|UTC|GMT|(?:UTC|GMT)?[-+]\d\d?(?::?\d\d)?)"
_SECONDS = r"(?::(?P<S>\d\d)(?:[.,](?P<f>\d+))?)?"
_TIME = rf"(?:(?:[T_]|,?\s+)(?P<H>\d\d?):(?P<M>\d\d){_SECONDS}\s*(?P<p>[AP]M)?\s*{_ZONE}?)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
_SHAPES = (
    rf"(?P<Y>\d{{4}})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?){_TIME}",
    rf"(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?(?P<Y>\d{{4}}){_TIME}",
    rf"(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/](?P<Y>\d{{4}}){_TIME}",
    rf"{_WEEKDAY}(?P<d>\d\d?)[-./ ]+(?P<b>[a-z]{{3,9}})[-.,/ ]+(?:(?P<Y>\d{{4}})|(?P<y>\d\d)){_TIME}",
    rf"{_WEEKDAY}(?P<b>[a-z]{{3,9}})\.? +(?P<d>\d\d?),? +(?P<Y>\d{{4}}){_TIME}",
    rf"(?P<Y>\d{{4}})(?P<m>\d\d)(?P<d>\d\d)[T_ ](?P<H>\d\d):?(?P<M>\d\d):?(?P<S>\d\d)(?:[.,](?P<f>\d+))?{_ZONE}?",
    r"(?P<Y>\d{4})-(?P<m>\d\d)-(?P<d>\d\d)[-_ T](?P<H>\d\d)-(?P<M>\d\d)-(?P<S>\d\d)(?:[-.](?P<f>(?:\d{3}){1,3}))?",
    r"(?P<H>\d{1,5}):(?P<M>\d\d):(?P<S>\d\d)(?:[.,](?P<f>\d+))?\s*(?P<p>[AP]M)?",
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
_FORMAT_ADVICE = 'correct it, or add a format such as format: "%d.%m.%y %H:%M:%S"'
DATE_LIKE = r"(?i).*\d:\d\d.*|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?:[-_ T].*)?|\d{8}[T_ ]\d{6}.*|.*\b[a-z]{3,9}\b.*\d\d"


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
    if (
        len(set(groups)) < len(groups)
        or any(date) != all(date)
        or not groups
        or ("I" in letters and "p" not in letters)
    ):
        raise ValueError(
            'name the year, month and day once each (%m is the month, %M the minute), as in "%d.%m.%Y %H:%M"'
        )
    return pattern


class DateReader:
    """Reads the parts of one column. It remembers the order of day and month, and whether there is a zone.

    Attributes:
        clock: "utc" for dates with a zone, "local" for those without, and None for times of day.
    """

    def __init__(self, name: str, spelling: str | None) -> None:
        self._name, self._spelling = name, spelling
        self._day_first: bool | None = None
        self._sort: int | None = None

    @property
    def clock(self) -> str | None:
        return (None, "local", "utc")[self._sort or 0]

    def read(self, words: Any, cells: Cells) -> Any:
        """Give int64 nanoseconds, with `NO_TIME` for a null."""
        if self._sort and not self._spelling:
            with contextlib.suppress(pa.ArrowInvalid):
                kind = pa.timestamp("ns", "UTC" if self.clock == "utc" else None)
                words[:16].cast(kind)
                return words.cast(kind).cast(pa.int64()).fill_null(NO_TIME).to_numpy()
        words = pc.replace_substring_regex(words, "[\xa0\u202f]", " ")
        times, sorts = np.full(len(words), NO_TIME), np.zeros(len(words), np.int8)
        known = mask(words.is_valid())
        left = known.copy()
        for shape in [format_pattern(self._spelling)] if self._spelling else _SHAPES:
            rows = np.flatnonzero(left)
            if len(rows) and len(rows := rows[matches(words.take(rows), f"(?i){shape}")]):
                parts = pc.extract_regex(words.take(rows), f"(?i)^{shape}$")
                fields = {field.name: parts.field(field.name) for field in parts.type}
                if "first" in fields:
                    fields["d"], fields["m"] = self._ordered(fields["first"], fields["second"], words, rows, cells)
                times[rows], sorts[rows] = _assembled(fields, len(rows))
                left[rows] = False
        unlike = f'which does not fit the format "{self._spelling}"; correct one of them'
        cells.blame(self._name, words, left, unlike if self._spelling else f"which is no date; {_FORMAT_ADVICE}")
        impossible = f"which is no date from 1678 to 2261 in the order of the other rows; {_FORMAT_ADVICE}"
        cells.blame(self._name, words, known & (times == NO_TIME), impossible)
        if self._sort is None and known.any():
            self._sort = int(sorts[known][0])
        others = ("only a time of day", "a date and no zone", "a zone")[self._sort or 0]
        cells.blame(
            self._name, words, known & (sorts != self._sort), f"but earlier rows have {others}; write all alike"
        )
        return times

    def _ordered(self, first: Any, second: Any, words: Any, rows: Any, cells: Cells) -> tuple[Any, Any]:
        """Give the day and the month of dates such as 01/02/2024."""
        if self._day_first is None:
            one, two = _whole(first), _whole(second)
            if len(telling := np.flatnonzero((one > 12) | (two > 12))):
                self._day_first = bool(one[telling[0]] > 12)
            elif len(doubtful := rows[one != two]):
                word = words[int(doubtful[0])].as_py()
                mark = "/" if "/" in word else "-"
                rest = re.sub(r"^\d+.\d+.\d{4}", "", word)
                rest = re.sub(r"\d+:\d\d", "%H:%M", re.sub(r"\d+:\d\d:\d\d[.,\d]*", "%H:%M:%S", rest), count=1)
                rest = (
                    re.sub("(?i)[AP]M$", "%p", rest.replace("%H", "%I"))
                    if rest.upper().endswith(("AM", "PM"))
                    else rest
                )
                raise cells.error(
                    int(doubtful[0]),
                    f"'{self._name}' is {word!r}, which may have the day or the month first; add "
                    f'format: "%d{mark}%m{mark}%Y{rest}" or format: "%m{mark}%d{mark}%Y{rest}"',
                )
        return (first, second) if self._day_first else (second, first)


def _whole(digits: Any) -> Any:
    return pc.utf8_lpad(digits, 1, "0").cast(pa.int64()).to_numpy()


def _mapped(words: Any, function: Any) -> Any:
    coded = words.dictionary_encode()
    return np.array([function(word.lower()) for word in coded.dictionary.to_pylist()])[coded.indices.to_numpy()]


def _zone_seconds(zone: str) -> int:
    found = re.search(r"([-+])(\d\d??):?(\d\d)?$", zone)
    return int(f"{found[1]}1") * (int(found[2]) * 3600 + int(found[3] or 0) * 60) if found else 0


def _assembled(fields: dict[str, Any], count: int) -> tuple[Any, Any]:
    """Give nanoseconds (`NO_TIME` for an impossible date), and 0, 1 or 2 for no date, no zone and a zone."""
    hour, minute, second, year, short, month, day, ordinal = (
        _whole(fields[key]) if key in fields else np.zeros(count, np.int64) for key in "HMSYymdj"
    )
    sound = (minute < 60) & (second < 60)
    if "p" in fields:
        half = _mapped(fields["p"], ("", "am", "pm").index)
        sound &= (half == 0) | (hour <= 12)
        hour = np.where(half == 0, hour, hour % 12 + 12 * (half - 1))
    seconds, sort = hour * 3600 + minute * 60 + second, np.zeros(count, np.int8)
    if fields.keys() & {"Y", "y"}:
        if "y" in fields:
            year = np.where(year > 0, year, short + np.where(short < 69, 2000, 1900))
        month = _mapped(fields["b"], lambda name: _MONTHS.get(name, 0)) if "b" in fields else month
        month, day, span = (np.ones_like(month), ordinal, 12) if "j" in fields else (month, day, 1)
        months = (year - 1970) * 12 + month - 1
        first, after = ((months + step).astype("M8[M]").astype("M8[D]").astype(np.int64) for step in (0, span))
        sound &= (year > 1677) & (year < 2262) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= after - first)
        sound &= seconds <= 86400
        seconds, sort = seconds + (first + day - 1) * 86400, sort + 1
        if "z" in fields:
            seconds, sort = seconds - _mapped(fields["z"], _zone_seconds), sort + _mapped(fields["z"], bool)
    part = _whole(pc.utf8_rpad(pc.utf8_slice_codeunits(fields["f"], 0, 9), 9, "0")) if "f" in fields else 0
    return np.where(sound, seconds * SECOND + part, NO_TIME), sort
