"""A delimited file of times or poses. It reads as a table does, but needs no headings, and its rows keep their lines."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from sensorio.base.dates import find_date
from sensorio.base.errors import Place, SpecError, plural
from sensorio.base.numbers import plain_number, shown_marks
from sensorio.files.cut_lines import report_end
from sensorio.files.delimited import COMMENT, find_delimiter
from sensorio.files.lines import LineBlock, TextFile
from sensorio.formats.tabular.csv_sniffer import TextLayout, find_layout
from sensorio.formats.tabular.options import TextOptions

Value = TypeVar("Value")

_END_COMMENT = re.compile(r"^([ \t]*[-+.\d][^#\n]*)#(?!N/A|[A-Z/0]+[!?]).*", re.MULTILINE)
_SPACE_AFTER_NUMBER = re.compile(r"^[-+.\deE\t]*\d +(?!\d{3}\s)\S", re.MULTILINE)
_DASHED_TIME = re.compile(r" \d\d[-_.]\d\d[-_.]\d\d")
_SHORT_DATE = re.compile(r"\d+[-/.]\d+[-/.]\d+ +\d\d?:\d\d\S*(?: [AP]M\b)?")
_BEFORE_COMMA = re.compile(r"(?:[^,;]|,\s)*")
_NUMBER_BYTES = b"0123456789+-.eE \n"
_UNIT_SEPARATOR = "\x1f"
_HEAD_CHARACTERS = 1 << 18


@dataclass(frozen=True)
class SplitLines:
    """The cells of each row, cut on use, since numpy parses whole lines several times faster. None is white space."""

    lines: list[str]
    separator: str | None

    def __getitem__(self, row: int) -> list[str]:
        return [cell.strip() for cell in self.lines[row].split(self.separator)]


@dataclass(frozen=True)
class PoseRows:
    """The rows of data in a file.

    Attributes:
        cells: The values of each row, without empty ones at its end.
        line_numbers: Where each row stands, counted from 1.
        comment: The last line above the data, which may name columns and units even if it is no heading.
        torn: A further row was cut off, and is left out.
    """

    layout: TextLayout
    cells: SplitLines
    line_numbers: list[int]
    comment: str
    torn: bool

    def __len__(self) -> int:
        return len(self.line_numbers)

    @property
    def file(self) -> str:
        return self.layout.file

    @property
    def headings(self) -> list[str]:
        """The names of the columns, if the file has any."""
        return self.layout.names if self.layout.headings else []

    def error(self, row: int, message: str) -> SpecError:
        line = self.layout.delimiter.join(self.cells[row])
        return SpecError.at(Place(self.file, self.line_numbers[row], 1, len(line), line), message)

    def column(self, index: int) -> list[str]:
        rows = [line.split(self.cells.separator, index + 1)[index : index + 1] for line in self.cells.lines]
        if [] in rows:
            raise self.error(rows.index([]), f"this row has no value in column {index + 1}; complete it or remove it")
        return [cell.strip() for (cell,) in rows]

    def width(self, allowed: Sequence[int], layout: str) -> int:
        """Count the values of the first row, which must be one of the `allowed` counts."""
        width = len(self.cells[0])
        if width not in allowed:
            raise self.error(0, f"this row has {plural(width, 'value')}, but {layout}; is the format the right one?")
        return width

    def numbers(self, width: int, skip: int = 0) -> NDArray[np.float64]:
        """Return rows of `width` values as an array, without the first `skip` columns."""
        dtype = np.dtype([("skipped", "U1", (skip,)), ("values", np.float64, (width - skip,))])
        with contextlib.suppress(ValueError):
            if self._decimal_mark == ".":
                return np.loadtxt(self.cells.lines, dtype, None, self.cells.separator, ndmin=1)["values"]
        values = np.empty((len(self), width - skip))
        for row in range(len(self)):
            cells = self.cells[row]
            if len(cells) != width:
                found = f"this row has {plural(len(cells), 'value')}, but the first has {width}"
                raise self.error(row, f"{found}; complete it or remove it")
            for index, word in enumerate(self.digits(cells[skip:])):
                try:
                    values[row, index] = float(word)
                except ValueError:
                    message = f"found {word!r} where a number belongs; write one such as -0.5 or 1e-3"
                    raise self.error(row, message) from None
        return values

    def digits(self, words: list[str]) -> list[str]:
        """Rewrite the numbers among `words` with a point and no grouping. Other words stay as they are."""
        if self._decimal_mark == "." and not re.search(r"[^-+.0-9a-zA-Z]", "".join(words)):
            return words
        return [plain_number(word, self._decimal_mark) or word for word in words]

    @cached_property
    def _decimal_mark(self) -> str:
        """The mark that the file shows, which is a point unless its cells have commas. Empty if it is unclear."""
        if self.cells.separator == "," or not any("," in line for line in self.cells.lines):
            return "."
        marks = shown_marks(word for row in range(len(self)) for word in self.cells[row])
        return marks.pop() if len(marks) == 1 else ""

    def convert(self, function: Callable[[slice], Value]) -> Value:
        """Apply `function` to all rows at once. If it raises a ValueError, find the first row to blame by halving."""
        try:
            return function(slice(None))
        except ValueError as error:
            low, high = 0, len(self)
            while high - low > 1:
                middle = (low + high) // 2
                if _failure(function, slice(low, middle)):
                    high = middle
                else:
                    low = middle
            raise self.error(low, _failure(function, slice(low, high)) or str(error)) from None


def read_rows(path: Path, on_damage: str = "warn") -> PoseRows:
    """Read a file that has at least one row of data."""
    file = TextFile(path, None, option=None)
    block = file.whole()
    block = replace(block, data=_as_table(block.data), unended=_as_table(block.unended))
    head = block.with_last_line().data.decode()[:_HEAD_CHARACTERS].rpartition("\n")[0] + "\n"
    delimiter = find_delimiter(head)
    if delimiter == "\t" and _SPACE_AFTER_NUMBER.search(head[:10_000]):  # Pose files mix tabs and spaces.
        delimiter = " "
    layout = find_layout(head, file.name, TextOptions(delimiter=delimiter), needs_headings=False)
    block = file.without_last_line(block) if layout.is_torn(block) else block.with_last_line()
    cells, line_numbers = _data_lines(block, layout)
    if not line_numbers:
        raise SpecError.at(Place(file.name), "there are no rows of data in this file; is it the right one?")
    for place, damage in file.damage:
        report_end(place, damage, on_damage)
    above = [line for line in head.split("\n", line_numbers[0] - 1)[:-1] if line.strip(",; \t")]
    comment = COMMENT.sub("", above[-1], count=1).strip() if above else ""
    return PoseRows(layout, cells, line_numbers, comment, file.torn)


def _data_lines(block: LineBlock, layout: TextLayout) -> tuple[SplitLines, list[int]]:
    """Lines that hold nothing but plain numbers stay as they are. Others are parsed, and joined with the unit separator."""
    delimiter = layout.delimiter
    body = block.data.split(b"\n", layout.start - 1)[-1]
    if body.translate(None, _NUMBER_BYTES + delimiter.encode()):
        rows = layout.data_rows(block)
        lines = [_UNIT_SEPARATOR.join(cells).rstrip(_UNIT_SEPARATOR) for _, cells in rows]
        return SplitLines(lines, _UNIT_SEPARATOR), [line for line, _ in rows]
    lines = [line.rstrip(delimiter + " ") for line in body.decode().split("\n")]
    line_numbers = [number for number, line in enumerate(lines, layout.start) if line]
    return SplitLines(list(filter(None, lines)), None if delimiter == " " else delimiter), line_numbers


def _as_table(data: bytes) -> bytes:
    """Drop comments that follow values, and put quotes round dates with spaces."""
    end = data.find(b"\n", data.rfind(b"#") + 1) + 1 or len(data)  # Most files have comments only at their start.
    text = _END_COMMENT.sub(r"\1", data[:end].decode()) + data[end:].decode()
    if ":" in text or _DASHED_TIME.search(text[:10_000]):
        text = "\n".join(map(_with_quoted_date, text.split("\n")))
    return text.encode()


def _with_quoted_date(line: str) -> str:
    if '"' in line or COMMENT.match(line) or (":" not in line and not _DASHED_TIME.search(line)):
        return line
    found = find_date(line) or _SHORT_DATE.match(line)  # A year of two digits is read by a stated format.
    date = _BEFORE_COMMA.match(found[0]) if found else None
    if not date or " " not in date[0]:
        return line
    # With a no-break space, a stated format still fits: `split_rows` would put a T in place of a space.
    return line.replace(date[0], '"' + date[0].replace(" ", "\xa0") + '"', 1)


def _failure(function: Callable[[slice], object], part: slice) -> str | None:
    try:
        function(part)
    except ValueError as error:
        return str(error)
    return None
