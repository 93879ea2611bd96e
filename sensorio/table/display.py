"""Show a table's first and last rows in a notebook. Only those rows are read, however long the table is."""

from __future__ import annotations

import itertools

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.markup import Html, join, shortened, table, tag
from sensorio.base.times import NO_TIME, format_time
from sensorio.table.column import Column

_ENDS, _MOST_COLUMNS, _MOST_ELEMENTS = 5, 30, 4


def rows_html(columns: dict[str, Column], length: int, time: Array | None = None, clock: str | None = None) -> Html:
    rows = np.arange(length) if length <= 2 * _ENDS else np.r_[:_ENDS, length - _ENDS : length]
    titles: list[str] = [""]
    cells = [[f"{row:,}" for row in rows.tolist()]]
    if time is not None:
        titles.append("time")
        cells.append(["" if stamp == NO_TIME else format_time(stamp, clock) for stamp in time[rows].tolist()])
    for name, column in itertools.islice(columns.items(), _MOST_COLUMNS):
        titles.append(join([shortened(f"{name} ({column.meaning.unit})" if column.meaning.unit else name, 80)]))
        cells.append(_cells(column.take(rows)))
    lines = list(zip(*cells, strict=True))
    if length > len(rows):
        lines.insert(_ENDS, ("…",) * len(titles))
    more = len(columns) - _MOST_COLUMNS
    return join([table(titles, lines), tag("p", f"and {more:,} more columns") if more > 0 else ""])


def _cells(column: Column) -> list[str]:
    names = dict(column.meaning.enum)
    cells = []
    for values, valid in zip(column.unmasked(), column.valid(), strict=True):
        pairs = zip(np.ravel(values)[:_MOST_ELEMENTS], np.ravel(valid), strict=False)
        texts = [_text(value, names) if known else "missing" for value, known in pairs]
        if valid.size > len(texts):
            texts.append("…")
        cells.append(f"[{', '.join(texts)}]" if valid.ndim else texts[0])
    return cells


def _text(value: object, names: dict[int, str]) -> str:
    if isinstance(value, np.floating):
        return str(value) if value.itemsize < 8 else f"{value:.15g}"
    return shortened(names.get(int(value), str(value)) if isinstance(value, np.integer) else str(value), 60)
