"""Read CSV and its kin: in bulk where the rows are plain, and one by one where they are not."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from sensorio.base.errors import Place, SpecError, plural, warn
from sensorio.files.cut_lines import CELLS_COMPARED, is_cut
from sensorio.files.lines import Block, TextFile, has_open_quote
from sensorio.formats.tabular.cells import Cells, NotPlainError, mask
from sensorio.formats.tabular.column_types import Converter
from sensorio.formats.tabular.csv_sniffer import COMMENT, DATE_GAP, VALUE, Layout, Row, find_layout, split_rows

_TOTAL = re.compile(
    r"(?:grand |sub)?(?:totals?|totale?|totaal|sum|summe|gesamt\w*|average|avg|mean|mittelwert|min|max|count)\b:?",
    re.IGNORECASE,
)


def read_delimited(file: TextFile, converter: Converter) -> Iterator[Cells]:
    layout = None
    for found in file.blocks(quotes=True):
        block = file.without_last_line(found) if found.data and has_open_quote(found.unended) else found
        if layout is None:
            layout = find_layout(block.with_last_line().data.decode(), file.name, converter.options)
            converter.unnamed = layout.unnamed
            converter.usual_mark = None if layout.delimiter == ";" else "."
        torn = block.unended and _is_torn(block, layout, file.name)
        block = file.without_last_line(block) if torn else block.with_last_line()
        yield converter.convert(
            partial(_in_bulk, block, layout, file.name, converter), partial(_by_row, block, layout, file.name)
        )


def _is_torn(block: Block, layout: Layout, file: str) -> bool:
    """Tell whether a last row without a line feed lacks cells, or the end of its last cell."""
    text = block.with_last_line().data.decode().split("\n", max(0, layout.start - block.line))[-1]
    if '"' not in text:  # Otherwise a line may be part of a cell.
        text = "\n".join(text.split("\n")[-CELLS_COMPARED:])
    rows = list(split_rows(text, layout.delimiter, max(block.line, layout.start), file))[-CELLS_COMPARED:]
    if not rows or not block.unended.strip(layout.delimiter.encode() + b" "):
        return False
    cells = rows[-1][1]
    if COMMENT.match(cells[0]) and not _is_data(cells, layout):
        return False
    label = next(filter(None, cells))
    if _TOTAL.fullmatch(label) or _is_note(cells, layout):
        return False
    if len(cells) != len(layout.names):
        return len(cells) < len(layout.names)
    above = [other[len(cells) - 1] for _, other in rows[:-1] if len(other) >= len(cells)]
    return not block.unended.endswith((b'"', b" ")) and is_cut(cells[-1], above)


def _in_bulk(block: Block, layout: Layout, file: str, converter: Converter) -> Cells:
    data, delimiter = block.data, layout.delimiter
    tail = data[-2000:].decode(errors="ignore") if block.last else ""
    commented = any(
        sign[:1] in data and (data.startswith(sign) or b"\n" + sign in data) for sign in (b"#", b"%", b"//")
    )
    if commented or _TOTAL.search(tail) or layout.width < len(layout.names) or block.line < layout.start:
        raise NotPlainError
    if delimiter == " ":
        if data.startswith(b" ") or any(gap in data for gap in (b"\t", b"  ", b"\n ", b" \n")):
            data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))
        if b":" in data:
            data = DATE_GAP.sub(r"\1T", data.decode()).encode()
    if b'"' in data and (b' "' in data or data.count(b'"') % 2):
        raise NotPlainError
    types, mark = converter.bulk_types(layout.names)
    keys = [str(index) for index in range(layout.width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=keys, use_threads=converter.threaded),
        pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=b'"' in data),
        pyarrow.csv.ConvertOptions(
            column_types=dict(zip(keys, types + [pa.null()] * layout.width, strict=False)),
            null_values=[""],
            strings_can_be_null=True,
            decimal_point=mark,
        ),
    )
    columns = {name: column.combine_chunks() for name, column in zip(layout.names, table.columns, strict=False)}
    if all(column.null_count for column in columns.values()):
        empty = np.logical_and.reduce([mask(column.is_null()) for column in columns.values()])
        if empty.any():
            raise NotPlainError
    return Cells(file, columns, len(table), units=layout.units)


def _by_row(block: Block, layout: Layout, file: str) -> Cells:
    count = len(layout.names)
    text = block.data.decode().split("\n", max(0, layout.start - block.line))[-1]
    rows = [
        (line, cells)
        for line, cells in split_rows(text, layout.delimiter, max(block.line, layout.start), file)
        if cells != layout.headings and not (COMMENT.match(cells[0]) and not _is_data(cells, layout))
    ]
    while block.last and len(rows) > 1 and _is_footer(rows, layout, file):
        rows.pop()
    for line, cells in rows:
        if len(cells) < count or any(cells[count:]):
            advice = (
                "complete it or remove it"
                if len(cells) < count
                else f"put quotes round a cell with {layout.delimiter!r} in it"
            )
            message = (
                f"this row has {plural(len(cells), 'cell')}, but the table has {plural(count, 'column')}; {advice}"
            )
            raise SpecError.at(Place(file, line, source=layout.delimiter.join(cells)), message)
    columns: list[Any] = list(zip(*(cells for _, cells in rows), strict=False)) or [()] * count
    arrays = {name: pa.array(words, pa.string()) for name, words in zip(layout.names, columns, strict=False)}
    return Cells(file, arrays, len(rows), [line for line, _ in rows], layout.units)


def _is_data(cells: list[str], layout: Layout) -> bool:
    """Tell a row that begins with a label such as `#3` from a comment."""
    return layout.text_first and len(cells) == layout.width and any(map(VALUE.fullmatch, cells[1:]))


def _is_footer(rows: list[Row], layout: Layout, file: str) -> bool:
    """Tell whether the last row is a total or a closing note. A label that earlier rows use makes it data."""
    cells = rows[-1][1]
    label, *others = filter(None, cells)
    if _TOTAL.fullmatch(label):
        if any(label in earlier for _, earlier in rows[:-1]) or any(":" in cell for cell in others):
            return False
        if layout.text_first and len(others) + 1 == len(layout.names):
            warn(f"{file}:{rows[-1][0]}: left out the last row, taking '{label}' for a total; rename it if it is data")
        return True
    return _is_note(cells, layout)


def _is_note(cells: list[str], layout: Layout) -> bool:
    label, *others = filter(None, cells)
    lone = not others and len(layout.names) > 1 and label == cells[0] and label[0].isalpha()
    return lone and not VALUE.fullmatch(label) and (not layout.text_first or (len(cells) == 1 and " " in label))
