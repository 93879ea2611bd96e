"""Turn the rows of a table into entries: one for each row that has an address."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from sensorio.importers.register_maps.cells import SheetRow
from sensorio.importers.register_maps.findings import Findings, RowPlace
from sensorio.importers.register_maps.locations import is_address
from sensorio.importers.register_maps.numbers import decimal_mark, is_blank
from sensorio.importers.register_maps.tables import MapTable
from sensorio.importers.register_maps.vocabulary import RESERVED, SCALE_HINT, area_named

_COMMENT = re.compile(r"//|#(?![A-Z/0]+[!?]|N/A)")
_NUMERIC = ("scale", "bias", "low", "high", "raw_low", "raw_high", "scaled_low", "scaled_high")


@dataclass(eq=False)
class MapEntry:
    """A row on its way to a tag.

    Attributes:
        heading: The area that a heading above it, its address's title or its sheet's name gives.
        mark: The decimal mark of its table, or "" if that is not known.
        keys: Those of the tag, as far as they are known.
    """

    table: MapTable
    row: SheetRow
    where: RowPlace
    description: str
    heading: str | None
    mark: str
    keys: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, role: str) -> str:
        return self.table.cell(self.row, role)


def read_entries(table: MapTable, findings: Findings) -> Iterator[MapEntry]:
    addresses = table.columns("address")
    if not addresses:
        return
    figures = [cell for role in _NUMERIC for column in table.columns(role) for cell in table.values(column)]
    mark = decimal_mark(figures, "." if table.sheet.delimiter in ("", ",") else "")
    general = area_named(table.titles[addresses[0]], heading=True) or area_named(table.sheet.name, heading=True)
    heading = next((area_named(" ".join(row.filled), heading=True) for row in table.above[-1:]), None)
    padded = sum(bool(row.spaced) for row in table.rows) > len(table.rows) / 2
    for row in table.notes():
        if SCALE_HINT.search(" ".join(row.filled)):
            findings.note(table.where(row), "this note speaks of a scale or of BCD, and is not applied to any tag")
    previous = ""
    for written in table.rows:
        row = written if padded else _rejoined(table, written)
        address = table.cell(row, "address")
        if not is_address(address) and (len(set(row.filled)) == 1 or _COMMENT.match(row.filled[0])):
            heading = area_named(" ".join(dict.fromkeys(row.filled)), heading=True)
            previous = ""
            if len(row.filled) > 1 or not address[:1].isdigit():
                continue
        texts = [row[column] for role in ("name", "description") for column in table.columns(role)]
        name, *rest = list(dict.fromkeys(text for text in texts if not is_blank(text))) or [""]
        where = table.where(row, name)
        if not address and previous and table.cell(row, "bit"):  # The bits of a register, listed under it.
            cells = tuple(previous if column == addresses[0] else row[column] for column in range(len(table.titles)))
            row = replace(row, cells=cells)
            address = previous
        previous = address
        if RESERVED.fullmatch(name) or (not name and any(map(RESERVED.fullmatch, row.filled))):
            findings.leave_out(table.where(row), "marked as reserved")
        elif not address:
            if name or table.cell(row, "type"):
                findings.leave_out(where, "there is no address")
        elif _is_shifted(table, row):
            advice = f"put quotes around a cell that holds '{table.sheet.delimiter}'"
            findings.leave_out(where, f"there are more cells than titles, so they may be shifted; {advice}")
        else:
            if len(row.cells) < len(written.cells):
                remark = f"a text with an unquoted '{table.sheet.delimiter}' was joined again; check the cells after it"
                findings.note(where, remark)
            yield MapEntry(table, row, where, "; ".join(rest), heading or general, mark)


def _rejoined(table: MapTable, row: SheetRow) -> SheetRow:
    """Join a sentence that was cut at an unquoted delimiter, which would shift the cells after it."""
    numeric = {column for role in _NUMERIC for column in table.columns(role)}
    for column in sorted(table.columns("description") + table.columns("name")):
        after = column + 1
        while after in row.spaced and (
            len(row.cells) > table.width or (after in numeric and re.search(r"[^\W\d]{2}", row[after]))
        ):
            cells = (*row.cells[:column], f"{row[column]}{table.sheet.delimiter} {row[after]}", *row.cells[after + 1 :])
            row = SheetRow(row.line, cells, frozenset(c - 1 for c in row.spaced if c > after))
    return row


def _is_shifted(table: MapTable, row: SheetRow) -> bool:
    if len(row.cells) <= table.width:
        return False
    numeric = [column for role in _NUMERIC for column in table.columns(role)]
    if any(re.fullmatch(r"-?\d+", row[column]) and row[column + 1][:1].isdigit() for column in numeric):
        return True  # Perhaps a decimal comma.
    return any(row[column] and column not in row.spaced for column in range(table.width, len(row.cells)))
