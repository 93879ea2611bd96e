"""A text file of one record a line, whose rows remember their line numbers.

Values are separated by white space, commas or semicolons. `#` starts a comment, and empty lines are skipped.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from sensorio.base.dates import find_date
from sensorio.base.errors import Place, SpecError, listing, plural
from sensorio.files.cut_lines import CELLS_COMPARED, describe_end, is_cut, is_filled, report_end, split_filler
from sensorio.files.encoding import decode_text, read_bytes

Value = TypeVar("Value")

DATE_SPACE = "\u2423"
"""Stands for a space inside a date, which is one value."""

_LIMIT = 4 << 30
_VALUE = re.compile(r'"?[-+.]*(?:\d|(?:nan|nat|inf|n/?a|null|none)$)', re.IGNORECASE)
_DASHED_TIME = re.compile(r" \d\d[-_.]\d\d[-_.]\d\d")
_SHORT_DATE = re.compile(r"\d+[-/.]\d+[-/.]\d+ +\d\d?:\d\d\S*(?: [AP]M\b)?")
_QUOTED = re.compile(r'"([^",;\n]*)"')
_FAILED_CELL = re.compile(r"#(?:N/A|VALUE!|REF!|DIV/0!|NUM!|NAME\?|NULL!)")


@dataclass(frozen=True)
class Rows:
    """The data lines of a file.

    Attributes:
        file: The path, for messages.
        lines: The text of each row.
        line_numbers: Where each row stands, counted from 1.
        separator: What stands between values; None is white space.
        header: The heading, or else the last comment before the data.
        torn: A further row was cut off, and is left out.
    """

    file: str
    lines: list[str]
    line_numbers: list[int]
    separator: str | None
    header: str
    torn: bool = False

    def __len__(self) -> int:
        return len(self.lines)

    def error(self, row: int, message: str) -> SpecError:
        line = self.lines[row].replace(DATE_SPACE, " ")
        return SpecError.at(Place(self.file, self.line_numbers[row], 1, len(line), line), message)

    def first_column(self) -> list[str]:
        return [line.split(self.separator, 1)[0].strip() for line in self.lines]

    def width(self, allowed: Sequence[int], layout: str) -> int:
        """Count the values of the first row, which must be one of the `allowed` counts."""
        width = len(self.lines[0].split(self.separator))
        if width not in allowed:
            raise self.error(0, f"this row has {plural(width, 'value')}, but {layout}; is the format the right one?")
        return width

    def numbers(self, width: int, skip: int = 0) -> NDArray[np.float64]:
        """Give rows of `width` values as an array, without the first `skip` columns."""
        dtype = np.dtype([("skipped", "U1", (skip,)), ("values", np.float64, (width - skip,))])

        def parse(part: slice) -> NDArray[np.float64]:
            lines = self.lines[part]
            try:
                return np.loadtxt(lines, dtype, delimiter=self.separator, comments=None, ndmin=1)["values"]
            except ValueError:
                raise ValueError(_fault(lines[0].split(self.separator), width, skip)) from None

        return self.convert(parse)

    def convert(self, function: Callable[[slice], Value]) -> Value:
        """Apply `function` to all rows at once. If it raises a ValueError, find the first row to blame by halving."""
        try:
            return function(slice(None))
        except ValueError as error:
            low, high = 0, len(self)
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (low, middle) if _failure(function, low, middle) else (middle, high)
            raise self.error(low, _failure(function, low, high) or str(error)) from None


def read_rows(path: Path, on_damage: str = "warn") -> Rows:
    """Read a file that has at least one row. The first may be a heading: a row in which nothing is a number."""
    data, filler = split_filler(read_bytes(path, _LIMIT))
    written = decode_text(data, str(path))
    text = _QUOTED.sub(r"\1", written).rstrip("\x1a")
    if cell := _FAILED_CELL.search(text):  # It would pass for a comment, and the later rows would move up.
        place = Place(str(path), len(text[: cell.end()].splitlines()))
        raise SpecError.at(place, f"found the spreadsheet error {cell[0]}; put the value back")
    source = text.splitlines()
    cleaned = [line.partition("#")[0].strip().rstrip(",; \t") for line in source]
    numbers = [number for number, line in enumerate(cleaned, 1) if line]
    if numbers and not any(map(_VALUE.match, re.split(r"[\s,;]+", cleaned[numbers[0] - 1]))):
        del numbers[0]
    if not numbers:
        raise SpecError.at(Place(str(path)), "there are no rows of data in this file; is it the right one?")
    header = next((line for line in reversed(source[: numbers[0] - 1]) if line.strip(",; \t")), "")
    lines = [cleaned[number - 1] for number in numbers]
    if ":" in text or _DASHED_TIME.search(lines[0]):
        lines = [_join_date(line) for line in lines]
    uncut = _join_date(source[numbers[0] - 1].partition("#")[0].strip())  # Its second value may be empty.
    first = re.match(r"[^\s,;]*\s*([,;]?)", uncut)
    separator = ";" if ";" in lines[0] else first[1] if first else ""
    unended = len(lines) > 1 and numbers[-1] == len(source) and not written.endswith(("\n", "\r", "\x1a"))
    torn = unended and (is_filled(filler) or _is_torn(lines[-CELLS_COMPARED:], separator or None))
    if damage := describe_end(source[-1] if torn else "", filler):
        report_end(Place(str(path), len(source) + (not torn)), damage, on_damage)
    if torn:
        del lines[-1], numbers[-1]
    return Rows(str(path), lines, numbers, separator or None, header.lstrip("#% \t"), torn)


def _join_date(line: str) -> str:
    """Make a date and its time of day one value."""
    if ":" not in line and not _DASHED_TIME.search(line):
        return line
    date = find_date(line) or _SHORT_DATE.match(line)  # A year of two digits is read by a stated format.
    if not date:
        return line
    return line[: date.start()] + re.sub(r",?\s+", DATE_SPACE, date[0]) + line[date.end() :]


def _is_torn(lines: list[str], separator: str | None) -> bool:
    """Tell whether the last line, which has no line feed, lacks values or the end of its last value."""
    *above, last = ([word.strip() for word in line.split(separator)] for line in lines)
    if len(last) < min(map(len, above)):
        return True
    return is_cut(last[-1], [words[len(last) - 1] for words in above if len(words) == len(last)])


def _failure(function: Callable[[slice], object], low: int, high: int) -> str | None:
    try:
        function(slice(low, high))
    except ValueError as error:
        return str(error)
    return None


def _fault(words: list[str], width: int, skip: int) -> str:
    if len(words) != width:
        return f"this row has {plural(len(words), 'value')}, but the first has {width}; complete it or remove it"
    bad = [
        repr(word) for word in words[skip:] if not re.fullmatch(r"\s*[-+]?[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?\s*", word)
    ]
    return f"found {listing(bad, 3)} where a number belongs; write numbers with a point, such as -0.5 or 1e-3"
