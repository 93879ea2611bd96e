"""A delimited file of times or poses. It reads as a table does, but needs no headings, and its rows keep their lines."""

from __future__ import annotations

import itertools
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
from sensorio.files.lines import TextFile
from sensorio.formats.tabular.csv_sniffer import TextLayout, find_layout
from sensorio.formats.tabular.options import TextOptions

Value = TypeVar("Value")

_END_COMMENT = re.compile(r"^([ \t]*[-+.\d][^#\n]*)#(?!N/A|[A-Z/0]+[!?]).*", re.MULTILINE)
_SPACE_AFTER_NUMBER = re.compile(r"^[-+.\deE\t]*\d +(?!\d{3}\s)\S", re.MULTILINE)
_DASHED_TIME = re.compile(r" \d\d[-_.]\d\d[-_.]\d\d")
_SHORT_DATE = re.compile(r"\d+[-/.]\d+[-/.]\d+ +\d\d?:\d\d\S*(?: [AP]M\b)?")
_BEFORE_COMMA = re.compile(r"(?:[^,;]|,\s)*")


@dataclass(frozen=True)
class Rows:
    """The rows of data in a file.

    Attributes:
        cells: The values of each row, without empty ones at its end.
        line_numbers: Where each row stands, counted from 1.
        comment: The last line above the data, which may name columns and units even if it is no heading.
        torn: A further row was cut off, and is left out.
    """

    layout: TextLayout
    cells: list[list[str]]
    line_numbers: list[int]
    comment: str
    torn: bool

    def __len__(self) -> int:
        return len(self.cells)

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
        for row, cells in enumerate(self.cells):
            if len(cells) <= index:
                raise self.error(row, f"this row has no value in column {index + 1}; complete it or remove it")
        return [cells[index] for cells in self.cells]

    def width(self, allowed: Sequence[int], layout: str) -> int:
        """Count the values of the first row, which must be one of the `allowed` counts."""
        width = len(self.cells[0])
        if width not in allowed:
            raise self.error(0, f"this row has {plural(width, 'value')}, but {layout}; is the format the right one?")
        return width

    def numbers(self, width: int, skip: int = 0) -> NDArray[np.float64]:
        """Return rows of `width` values as an array, without the first `skip` columns."""
        for row, cells in enumerate(self.cells):
            if len(cells) != width:
                found = f"this row has {plural(len(cells), 'value')}, but the first has {width}"
                raise self.error(row, f"{found}; complete it or remove it")

        def parse(part: slice) -> NDArray[np.float64]:
            words = self.digits([word for cells in self.cells[part] for word in cells[skip:]])
            try:
                return np.array(words, np.float64).reshape(-1, width - skip)
            except ValueError:
                bad = next(word for word in words if _failure(float, word))
                raise ValueError(f"found {bad!r} where a number belongs; write one such as -0.5 or 1e-3") from None

        return self.convert(parse)

    def digits(self, words: list[str]) -> list[str]:
        """Rewrite the numbers among `words` with a point and no grouping. Other words stay as they are."""
        if self._decimal_mark == "." and not re.search(r"[^-+.\w]", "".join(words)):
            return words
        return [plain_number(word, self._decimal_mark) or word for word in words]

    @cached_property
    def _decimal_mark(self) -> str:
        """The mark that the file shows, which is a point unless it has commas. Empty if that is in doubt."""
        words = list(itertools.chain.from_iterable(self.cells))
        if "," not in "".join(words):
            return "."
        marks = shown_marks(words)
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


def read_rows(path: Path, on_damage: str = "warn") -> Rows:
    """Read a file that has at least one row of data."""
    file = TextFile(path, None, option=None)
    block = file.whole()
    block = replace(block, data=_as_table(block.data), unended=_as_table(block.unended))
    text = block.with_last_line().data.decode()
    delimiter = find_delimiter(text)
    if delimiter == "\t" and _SPACE_AFTER_NUMBER.search(text[:10_000]):  # Pose files mix tabs and spaces.
        delimiter = " "
    layout = find_layout(text, file.name, TextOptions(delimiter=delimiter), needs_headings=False)
    block = file.without_last_line(block) if layout.is_torn(block) else block.with_last_line()
    rows = layout.data_rows(block)
    if not rows:
        raise SpecError.at(Place(file.name), "there are no rows of data in this file; is it the right one?")
    for place, damage in file.damage:
        report_end(place, damage, on_damage)
    for _, cells in rows:
        while not cells[-1]:
            cells.pop()
    above = [line for line in text.split("\n", rows[0][0] - 1)[:-1] if line.strip(",; \t")]
    comment = COMMENT.sub("", above[-1], count=1).strip() if above else ""
    return Rows(layout, [cells for _, cells in rows], [line for line, _ in rows], comment, file.torn)


def _as_table(data: bytes) -> bytes:
    """Drop comments that follow values, and put quotes round dates with spaces."""
    text = _END_COMMENT.sub(r"\1", data.decode())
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


def _failure(function: Callable[[Value], object], argument: Value) -> str | None:
    try:
        function(argument)
    except ValueError as error:
        return str(error)
    return None
