"""How many cells a workbook's sheets span, told from their XML.

The reader sets aside every cell up to the furthest value, and ends the process if it cannot.
"""

from __future__ import annotations

import re

_XLSX_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,7})(\d{1,10})["'][^<>]*(?<!/)>(?!</)""")
_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(?=[\s/>])([^<>]*)")
_ODS_REPEAT = re.compile(rb"""-repeated\s*=\s*["'](\d{1,18})""")


def xlsx_extent(sheet: bytes) -> int:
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
