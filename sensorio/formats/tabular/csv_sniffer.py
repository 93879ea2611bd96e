"""Find the delimiter, the headings and the first row of data in the first lines of a CSV file."""

from __future__ import annotations

import csv
import io
import itertools
import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from sensorio.base.errors import Place, SpecError, plural
from sensorio.base.times import TIME_UNITS
from sensorio.formats.tabular.cells import MISSING, named, split_heading
from sensorio.formats.tabular.options import TextOptions
from sensorio.formats.tabular.time_column import TIME_NAME, stem

COMMENT = re.compile(r"#(?!N/A|NV\b|VALUE!|REF!|DIV/0!|NUM!|NAME\?|NULL!|#*$)#*|#$|//|%(?!$)")
VALUE = re.compile(
    r"[-+−(]?[.,]?\d[-+\d.,:/'’\s]*(?:[eE][-+]?\d+)?[)%]?|[-+]?inf|0x[\da-f]+|true|false"
    r"|.*\d:\d\d.*|\d{8}T\d{6}.*|\d{1,2}[-. ]+[a-z]{3,9}[-., ]+\d{2,4}|[a-z]{3,9}\.? \d{1,2},? \d{4}",
    re.IGNORECASE,
)
DATE_GAP = re.compile(r"(\d[-./]\d{1,2}[-./]\d{1,4}) (?=\d{1,2}:\d)")
_UNIT = re.compile(
    r"[\[(].*[\])]|.*[°%²³^µ].*|\w{1,4}/\w{1,4}|[mk]?(?:V|A|W|Wh|Pa|Hz|bar|N|Nm)|hPa|deg.?|rad|rpm|[mck]m|kg|TS"
)
_NAME_AND_UNIT = re.compile(r"\w+ ?\[.+\]|\w+ \(.*[°%²³µ/].*\)")
_ONE_CELL = re.compile(r"[^,;|]*|[-+]?[\d.]+,\d+(?:[eE][-+]?\d+)?")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\xad"))
_HEAD_ROWS = 400

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Layout:
    """The shape of a file.

    Attributes:
        headings: The cells of the heading row, which may come again where files were joined.
        names: One for each column.
        unnamed: Those of `names` that were made up for columns without a heading.
        start: The first line that may hold data.
        width: The cells in a usual row, with any empty ones at its end.
        text_first: The first column holds text, so a row may begin like a comment.
    """

    delimiter: str
    headings: list[str]
    names: list[str]
    unnamed: frozenset[str]
    units: dict[str, str]
    start: int
    width: int
    text_first: bool


def split_rows(text: str, delimiter: str, first: int, file: str) -> Iterator[Row]:
    """Give the line number and the trimmed cells of each row that is not empty."""
    if delimiter == " ":
        text = DATE_GAP.sub(r"\1T", "\n".join(" ".join(line.split()) for line in text.split("\n")))
    line = first

    def lines() -> Iterator[str]:
        for number, words in enumerate(io.StringIO(text.replace("\0", "\ufffd"), newline="\n"), first):
            lone_quote = number == line and words[0] == "#" and words.count('"') == 1
            yield words.replace('"', "'") if lone_quote else words  # In a comment it opens no cell.
        yield "\0"  # It ends up in a cell whose quote is still open.

    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if cells and cells[-1].endswith("\0"):
                if cells != ["\0"]:
                    raise csv.Error
            elif any(cells := [cell.strip() for cell in cells]):
                yield line, cells
            line = first + reader.line_num
    except csv.Error:
        raise SpecError.at(Place(file, line), "a quote in this row is never closed; close it, or remove it") from None


def find_layout(text: str, file: str, options: TextOptions) -> Layout:
    stated = re.match(r'(?i)"?sep=(.)"?[,;\t ]*(?=\n)', text)
    text = text[stated.end() :] if stated else text
    delimiter = options.delimiter or (stated[1] if stated else _delimiter(text))
    rows = list(itertools.islice(split_rows(text, delimiter, 1, file), _HEAD_ROWS + (options.header or 0)))
    if not rows and not options.names:
        raise SpecError.at(Place(file), "there is no table in this file; is it the right one?")
    body = [row for row in rows if row[0] > (options.header or 0) and not COMMENT.match(row[1][0])]
    body = body if options.header else body[_preamble(body) :]
    valued = [cells for _, cells in body if any(map(VALUE.fullmatch, cells))]
    valued = valued[len(valued) // 2 - 1 :] if len(valued) > 8 else valued
    widths = Counter(len(cells) for cells in valued or [cells for _, cells in body or rows])
    width = max(widths, key=lambda size: (widths[size], size), default=len(options.names))
    usual = [cells for cells in valued if len(cells) == width]
    columns = [index for index in range(width) if _holds_values([cells[index] for cells in usual])]
    needed = min((len(_trimmed(cells)) for cells in usual), default=width)
    first = _first_data(body, usual, columns, width)
    if options.header:
        above = [row for row in rows if row[0] == options.header]
    else:
        above = [row for row in rows if row[0] < first and _is_heading(row[1], columns, needed, delimiter)]
    line, headings = _best(above, delimiter, bool(columns)) if columns or not options.names else (0, [])
    if not headings and not options.names:
        raise SpecError.at(
            Place(file, options.header or min(first, rows[-1][0])),
            f"found no row of {plural(needed, 'heading')} above the data, with cells separated by {delimiter!r}; "
            "add names: [t, x, ...] if there is none, or else header: with its line, or delimiter:",
        )
    if not headings:
        line = next((number for number, cells in body if len(cells) >= needed or VALUE.fullmatch(cells[0])), 1) - 1
    titles = list(options.names) or _trimmed(headings)
    titles += [""] * (max((len(_trimmed(cells)) for cells in usual), default=0) - len(titles)) * (not options.names)
    below = next((row for row in rows if row[0] > line), None)
    units: list[str] = []
    if headings and below and below[0] < first and _is_units(_bare(below[1], delimiter)):
        line, units = below[0], [re.sub(r"^[\[(](.*)[\])]$", r"\1", cell) for cell in _bare(below[1], delimiter)]
        more = [cells for number, cells in rows if number == line + 1 < first]
        if more and not more[0][0] and not any(map(VALUE.fullmatch, more[0])):
            line += 1  # Loggers put a row such as ",Avg,Max" under the units.
    names, own = named([title or f"column{index + 1}" for index, title in enumerate(titles)])
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        message = f"two columns are called '{twice[0]}'; rename one, or give all headings with names: [...]"
        raise SpecError.at(Place(file, line or 1), message)
    unnamed = frozenset(name for name, title in zip(names, titles, strict=True) if not title)
    own = {name: unit for name, unit in zip(names, units, strict=False) if unit not in ("", "-")} | own
    return Layout(delimiter, headings, names, unnamed, own, line + 1, width, 0 not in columns)


def _preamble(body: list[Row]) -> int:
    """Count the rows such as `Serial,17` above the headings, where the data differs by beginning with a value."""
    first = next((index for index, (_, cells) in enumerate(body) if VALUE.fullmatch(cells[0])), 0)
    if not first or 2 * sum(bool(VALUE.fullmatch(cells[0])) for _, cells in body[first:]) <= len(body) - first:
        return 0
    width = len(_trimmed(body[first][1]))
    wordy = [index for index, (_, cells) in enumerate(body[:first]) if sum(map(_is_word, cells)) >= width]
    return wordy[-1] if wordy else 0


def _delimiter(text: str) -> str:
    """Choose the one that cuts most lines into the same number of cells."""
    lines = re.sub(r'"[^"\n]*"| ?\[[^\]\n]*\]| ?\([^)\n]*\)', "x", DATE_GAP.sub(r"\1T", text[:100_000])).split("\n")[
        :_HEAD_ROWS
    ]
    lines = [line for line in lines if line.strip() and not COMMENT.match(line)] or lines

    def merit(delimiter: str) -> int:
        if delimiter == " ":
            counts = [len(words) - 1 for words in map(str.split, lines) if all(map(_ONE_CELL.fullmatch, words))]
        else:
            counts = [line.rstrip(delimiter).count(delimiter) for line in lines]
            filled = [line.count(delimiter) for line in lines]
            counts = max(counts, filled, key=_agreeing)
        return _agreeing(counts)

    best = max("\t;|, ", key=merit)
    return best if merit(best) > (len(lines) // 2 if best == " " else 0) else max(",;\t", key=merit)


def _agreeing(counts: list[int]) -> int:
    return max(Counter(count for count in counts if count > 0).values(), default=0)


def _is_word(cell: str) -> bool:
    return cell.lower() not in MISSING and not VALUE.fullmatch(cell)


def _holds_values(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell.lower() not in MISSING]
    return bool(filled) and 2 * sum(map(_is_word, filled)) <= len(filled)


def _first_data(body: list[Row], usual: list[list[str]], columns: list[int], width: int) -> int:
    """Give the first line that is surely data. Rows with gaps or faults may come between it and the headings."""

    def values(cells: list[str]) -> int:
        return sum(bool(VALUE.fullmatch(cells[index])) for index in columns if index < len(cells))

    least = max(1, statistics.median_low(list(map(values, usual)) or [1]))
    return next((line for line, cells in body if values(cells) >= least and len(cells) >= width), 1 << 62)


def _is_heading(cells: list[str], columns: list[int], needed: int, delimiter: str) -> bool:
    bare = _bare(cells, delimiter)
    titles = [bare[index] for index in columns if index < len(bare)]
    if any(map(VALUE.fullmatch, titles)) or (titles and 2 * sum(map(_is_word, titles)) < len(titles)):
        return False
    return len(bare) >= needed and (delimiter != " " or len(bare) == needed)


def _best(rows: list[Row], delimiter: str, last: bool) -> Row:
    """Choose the fullest row, best one that names a time: the last such if values follow, and else the first."""
    bare = [(line, _bare(cells, delimiter), not COMMENT.match(cells[0])) for line, cells in rows]
    bare = [
        row for index, row in enumerate(bare) if not (index and bare[index - 1][0] == row[0] - 1 and _is_units(row[1]))
    ]
    if not bare:
        return 0, []

    def merit(row: tuple[int, list[str], bool]) -> tuple[int, ...]:
        timed = any(TIME_NAME.fullmatch(stem(split_heading(cell)[0])) for cell in row[1])
        return sum(map(bool, row[1])), timed, row[2], row[0] if last else -row[0]

    line, cells, _ = max(bare, key=merit)
    return line, cells


def _is_units(cells: list[str]) -> bool:
    """A unit is known or bracketed, and no other cell is long. Alone, `d` or `h` is more likely a heading."""
    if any(map(_NAME_AND_UNIT.fullmatch, cells)):
        return False
    known = [cell for cell in cells if _UNIT.fullmatch(cell) or cell in TIME_UNITS.keys() - {"d", "h", "min", "day"}]
    rest = [cell for cell in cells if cell not in ("", "-", "1") and cell not in known]
    if not known:
        return not rest and "-" in cells and "1" not in cells
    return not any(map(VALUE.fullmatch, rest)) and sum(len(cell) > 5 for cell in rest) <= len(known)


def _bare(cells: list[str], delimiter: str) -> list[str]:
    """Give headings without a comment sign or stray white space."""
    sign = COMMENT.match(cells[0]) if cells[0] != "#" or delimiter == " " else None
    cells = [cells[0][sign.end() :] if sign else cells[0], *cells[1:]]
    if delimiter == " " and not any(" " in cell for cell in cells):
        return re.findall(r"[^\s\[(]*(?:\s?[\[(][^\])]*[\])]\S*)+|\S+", " ".join(cells))
    return [" ".join(unicodedata.normalize("NFC", cell).translate(_INVISIBLE).split()) for cell in cells]


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]
