"""Read the cells of a CSV file or a workbook as text. Nothing here knows what the columns mean.

The cells are the same whatever the delimiter, the encoding and the line ends. Blank rows are left out, and
each row keeps the number that an editor or a spreadsheet shows for it.
"""

from __future__ import annotations

import io
import re
import unicodedata
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sensorio.base.errors import FileError
from sensorio.base.optional import require
from sensorio.files.delimited import INVISIBLE, find_delimiter, untrimmed_rows
from sensorio.files.encoding import decode_text, read_bytes

_XLSX_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,7})(\d{1,10})["'][^<>]*(?<!/)>(?!</)""")
_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(?=[\s/>])([^<>]*)")
_ODS_REPEAT = re.compile(rb"""-repeated\s*=\s*["'](\d{1,18})""")


def xlsx_extent(sheet: bytes) -> int:
    """Return the cells that a sheet spans, told from its XML."""
    places = _XLSX_CELL.findall(sheet)
    letters = max({column.upper() for column, _ in places}, key=lambda column: (len(column), column), default=b"")
    columns: int = sum((letter - ord("@")) * 26**power for power, letter in enumerate(reversed(letters)))
    return columns * max((int(row) for _, row in places), default=0)


def ods_extent(content: bytes) -> int:
    """Return the cells of the largest sheet. One tag may stand for any number of rows or cells."""
    largest = row = column = width = 0
    for tag in _ODS_TAG.finditer(content):
        count = int(repeat[1]) if (repeat := _ODS_REPEAT.search(tag[2])) else 1
        if tag[1] == b"table":
            row = width = 0
        elif tag[1] == b"table-row":
            row, column = row + count, 0
        else:
            column += count
            if b"office:" in tag[2] or b"table:formula" in tag[2]:
                width = max(width, column)
                largest = max(largest, row * width)
    return largest


TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".sdf")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")

_MAX_BYTES = 32 << 20
_MAX_UNPACKED = 256 << 20
_MAX_CELLS = 5_000_000
_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_UNCALCULATED = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*>([^<]*)</f>(?:<v ?/>|<v></v>)?</c>')


@dataclass(frozen=True)
class SheetRow:
    """`spaced` has the columns whose cell began with a space, as the rest of a sentence cut at a comma does."""

    line: int
    cells: tuple[str, ...]
    spaced: frozenset[int] = frozenset()

    def __getitem__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @cached_property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


@dataclass(frozen=True)
class Sheet:
    """A text file is one sheet, with a delimiter and no name."""

    name: str
    rows: list[SheetRow]
    delimiter: str = ""
    hidden: bool = False


def read_sheets(path: Path, encoding: str | None = None) -> list[Sheet]:
    """Read a file by its content, whatever its name ends in."""
    data = read_bytes(path, _MAX_BYTES)
    if data.startswith((_ZIP, _OLD_WORKBOOK)):
        return _workbook(data, path)
    text = re.sub(r"\r+\n|\r", "\n", decode_text(data, str(path), encoding, "--encoding")).rstrip("\0")
    if text.count("\0") > len(text) // 4 or len(re.findall("[\x01-\x08]", text)) > len(text) // 100:
        raise FileError(f"{path} is neither text nor a workbook; save the table as CSV or xlsx")
    delimiter = find_delimiter(text, spaces=False)
    rows = [_row(line, cells) for line, cells in untrimmed_rows(text, delimiter)]
    return [Sheet("", [row for row in rows if row.filled], delimiter)]


def _row(line: int, cells: list[str]) -> SheetRow:
    spaced = frozenset(column for column, cell in enumerate(cells) if cell.startswith(" ") and cell.strip())
    return SheetRow(line, tuple(map(_tidy, cells)), spaced)


def _tidy(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFC", text).translate(INVISIBLE).split())
    kept_as_text = re.fullmatch(r"""="([^"]*)"|'([\d>].*)(?<!')""", text)  # How spreadsheets keep leading zeros.
    return "".join(kept_as_text.groups("")) if kept_as_text else text


def _workbook(data: bytes, path: Path) -> list[Sheet]:
    calamine = require("python_calamine", "excel")
    visible = calamine.SheetVisibleEnum.Visible
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(_with_visible_errors(data, path)))
        return [
            Sheet(about.name, _sheet_rows(book.get_sheet_by_name(about.name), path), hidden=about.visible != visible)
            for about in book.sheets_metadata
            if about.typ == calamine.SheetTypeEnum.WorkSheet
        ]
    except (FileError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic of the Rust reader is no Exception.
        raise FileError(f"cannot read {path} as a workbook ({error}); save it again, with no password") from error


def _with_visible_errors(data: bytes, path: Path) -> bytes:
    """Turn errors and formulas that were never calculated into text. As blanks they would pass for "no scale"."""
    if not data.startswith(_ZIP):
        return data
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(copy, "w") as target:
        if sum(item.file_size for item in source.infolist()) > _MAX_UNPACKED:
            raise FileError(
                f"{path} unpacks to more than the limit of {_MAX_UNPACKED >> 20} MiB; copy the table to a new workbook"
            )
        for name in dict.fromkeys(source.namelist()):
            item = source.getinfo(name)
            if item.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("no spreadsheet compresses in this way")
            with source.open(item) as member:
                # With no size, it unpacks all before it looks at the stated one.
                part = member.read(item.file_size + 1)
            if name.startswith("xl/worksheets/") and name.endswith(".xml"):
                _check_extent(xlsx_extent(part), path)
                part = _UNCALCULATED.sub(rb'<c r="\1" t="str"><v>=\2</v></c>', part)
                part = re.sub(rb'(<c [^>]*)\bt="e"', rb'\1t="str"', part)
            elif name == "content.xml":
                _check_extent(ods_extent(part), path)
            target.writestr(name, part)
    return copy.getvalue()


def _check_extent(cells: int, path: Path) -> None:
    """The reader sets aside every cell up to the furthest value, and ends the process if it cannot."""
    if cells > _MAX_CELLS:
        raise FileError(f"{path}: a sheet has over {_MAX_CELLS:,} cells; copy the table to a new workbook")


def _sheet_rows(sheet: Any, path: Path) -> list[SheetRow]:
    if sheet.end is None:
        return []
    if (sheet.end[0] + 1) * (sheet.end[1] + 1) > _MAX_CELLS:
        raise FileError(f"{path}: sheet '{sheet.name}' has over {_MAX_CELLS:,} cells; copy the table to a new workbook")
    grid = [[_text(value) for value in row] for row in sheet.to_python(skip_empty_area=False)]
    used = [any(row) for row in grid]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in grid[top + 1 : bottom + 1]:  # A cell merged downwards holds for each of its rows.
            if left < len(row):
                row[left] = grid[top][left]
    return [SheetRow(index + 1, tuple(row)) for index, row in enumerate(grid) if used[index]]


def _text(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else _tidy(str(value))
