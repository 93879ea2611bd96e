"""Account for the columns that give nothing to any tag: list them, and ask about those that may change a value."""

from __future__ import annotations

import re

from sensorio.base.errors import listing
from sensorio.importers.register_maps.cells import SheetRow
from sensorio.importers.register_maps.columns import ask_role, share
from sensorio.importers.register_maps.datatypes import SIGN_WORDS, DataType, data_type, is_signed
from sensorio.importers.register_maps.findings import Findings
from sensorio.importers.register_maps.numbers import is_blank, normalized, number
from sensorio.importers.register_maps.tables import MapTable
from sensorio.importers.register_maps.vocabulary import normal, roles_of

_POWER_OF_TEN = re.compile(r"10{0,6}(?:[.,]0+)?")
_FACTOR = re.compile(
    r"""(?ix)
    (?:^|[\s(\[=:]) 0[.,]0*(?:1|2|25|5)0* (?![\d.,]|\s?(?:-|~|to)\s?\d)  # 0,01 °C
    | ^0[.,]0*[1-9]\d*$                                                   # 0.00244
    | (?:[×*÷]|(?<!\w)x|(?:^|\b1|[^\W\d])\s?/) \s? (?:10+|0[.,]\d+) (?![\d/.,])  # x10, 1/10, value/100
    | \b10\s?\^ | \b1e-\d | \btenths?\b | \bhundredths?\b | \b(?:divided?|multipl\w+|scaled?)\sby\b
    | ^[x\#n]+[.,][x\#n]+\b | ^FIX[1-9]$ | ^U?Q\d+(?:\.\d+)?$ | \b[1-9]\s(?:decimals?|dp)\b  # xx.x, Q15, 2 decimals
    """
)
_SIGN_TITLE = re.compile(r"\b(un)?sign(ed|edness|e|o)?\b|\bsegno\b|\bznak|complement|vorzeichen|有符号|补码")
_MARKER = re.compile(r"(?i)0x(80|7f|ff)(00|ff)( ?(00|ff))*|-32768|-2147483648")
_TEXT_ROLES = ("description", "values")


def review_unused_columns(tables: list[MapTable], findings: Findings) -> None:
    """Call this once the columns have their roles. Those whose role the user gave are left alone."""
    names = []
    for table in tables:
        used = {column for role, columns in table.roles.items() if role != "ignore" for column in columns}
        texts = {column for role in _TEXT_ROLES for column in table.columns(role)}
        for column, title in enumerate(table.titles):
            if column in table.stated or not table.values(column):
                continue
            if column not in used:
                names.append(f"'{title}'" if title else f"column {column + 1}")
                _ask_if_suspect(table, column, findings)
            elif column in texts and _is_column_of_factors(table, column):
                ask_role(table, column, findings, "which may be a scale", "scale", "description")
    if names:
        findings.note(None, f"these columns were not used: {listing(dict.fromkeys(names), 40)}")


def _ask_if_suspect(table: MapTable, column: int, findings: Findings) -> None:
    title, cells = table.titles[column], table.values(column)
    roles = roles_of(title)
    rows = [row for row in table.rows if not is_blank(row[column]) and len(row.filled) > 1]
    # The title says what it is, such as a default or a scan rate.
    if "ignore" in roles and not ("scale" in roles and any(map(_FACTOR.search, cells))):
        return
    if _may_be_scale(table, column, rows):
        ask_role(table, column, findings, "which may be a scale", "scale")
    elif _may_be_sign(table, column, rows):
        ask_role(table, column, findings, "which may be the sign", "signed")
    elif _may_be_type(table, column, rows):
        ask_role(table, column, findings, "which may be a type or a number of decimals", "type", "decimals")
    elif not table.columns("missing") and ("missing" in roles or share(cells, _MARKER.fullmatch) > 0.6):
        ask_role(table, column, findings, "which may mean that there is no value", "missing")


def _is_unscaled(table: MapTable, row: SheetRow) -> bool:
    scale = table.cell(row, "scale")
    return not scale or number(scale) == 1


def _is_column_of_factors(table: MapTable, column: int) -> bool:
    """Tell whether a column of remarks holds little but bare factors, in a table with no other scales."""
    cells = [normalized(cell) for cell in table.values(column)]
    return not table.columns("scale") and share(cells, lambda cell: _FACTOR.match(cell) and len(cell) < 12) > 0.6


def _may_be_scale(table: MapTable, column: int, rows: list[SheetRow]) -> bool:
    cells = [normalized(row[column]) for row in rows if _is_unscaled(table, row) and number(row[column]) != 1]
    if any(len(cell) < 40 and _FACTOR.search(cell) for cell in cells):
        return True
    title = table.titles[column]
    if table.columns("scale") and "precisi" in normal(title):  # Beside a scale, it is for display.
        return False
    if "scale" in roles_of(title):
        return bool(cells)
    return bool(cells) and not table.columns("scale") and share(table.values(column), _POWER_OF_TEN.fullmatch) > 0.8


def _may_be_sign(table: MapTable, column: int, rows: list[SheetRow]) -> bool:
    cells = table.values(column)
    has_sign_title = _SIGN_TITLE.search(normal(table.titles[column]))
    has_sign_cells = any(map(SIGN_WORDS.fullmatch, cells)) or {cell.upper() for cell in cells} == {"S", "U"}
    if table.columns("signed") or not (has_sign_title or has_sign_cells):
        return False
    for row in rows:
        kind, signed = data_type(table.cell(row, "type")), is_signed(row[column])
        if signed is None and not has_sign_title:
            continue
        if not kind or kind.kind == "integer" or (kind.kind in ("u", "i") and signed != (kind.kind == "i")):
            return True
    return False


def _may_be_type(table: MapTable, column: int, rows: list[SheetRow]) -> bool:
    if table.stated & set(table.columns("type")):
        return False
    has_type_title = "type" in roles_of(table.titles[column])
    if not has_type_title and share(table.values(column), data_type) < 0.25:
        return False
    for row in rows:
        other = data_type(row[column])
        is_vendor_code = has_type_title and not other and re.search(r"\d", row[column])
        if is_vendor_code or (other and not _agrees(other, data_type(table.cell(row, "type")))):
            return True
    return False


def _agrees(other: DataType, used: DataType | None) -> bool:
    """Tell whether a second name for a row's type adds nothing to the one that is used."""
    if used is None or other.order not in ("", used.order):
        return False
    if not other.bits:
        return True
    return other.kind in (used.kind, "integer") and (other.vague or other.bits == used.bits)
