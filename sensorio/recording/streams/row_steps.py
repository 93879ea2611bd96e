"""The steps that a stream takes on each row.

`where`, `units` and `codes` take a column by its name in the file or by its new one.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import listing, suggest
from sensorio.base.times import parse_instant
from sensorio.config import convert as read
from sensorio.config.nodes import Text
from sensorio.recording.streams.model import Source
from sensorio.table.column import Column
from sensorio.table.table import Table, column_of, columns_of

_ROW = "\0row"


def shape_table(source: Source, table: Table) -> Table:
    """Apply `where`, `units`, `codes` and `rename` to a table or to a part of one."""
    rows = kept_rows(source, table)
    return described(source, table if rows is None else table[rows])


def kept_rows(source: Source, table: Table) -> Array | None:
    """Give the numbers of the rows that `where` keeps, or None for all."""
    if not source.where:
        return None
    rows = np.arange(len(table))
    for name, words in source.where:
        column = _column(source, table, name)
        if len(column.shape) > 1:
            raise source.error(name.place, f"'{name.text}' is an array; compare one element, such as '{name.text}[0]'")
        values = [_value(source, name.text, column, word) for word in words]
        pair = Table(table.name, {name.text: column.take(rows), _ROW: Column(rows)}, len(rows))
        rows = pair.where(**{name.text: values}).raw(_ROW)
    return rows


def described(source: Source, table: Table) -> Table:
    """Apply `units`, `codes` and `rename`."""
    if not (source.units or source.codes or source.rename):
        return table
    columns = dict(columns_of(table))
    for name, unit in source.units:
        for own in _members(source, table, _old_name(source, table, name), name):
            meaning = columns[own].meaning
            if meaning.unit not in (None, unit) and source.text is None:
                raise source.error(
                    name.place, f"'{own}' is in {meaning.unit}, and 'units' converts nothing; change its spec instead"
                )
            columns[own] = replace(columns[own], meaning=replace(meaning, unit=unit))
    for name in source.codes:
        for own in _members(source, table, _old_name(source, table, name), name):
            columns[own] = replace(columns[own], code=True)
    names = {name: name for name in columns}
    for old, new in source.rename:
        for own in _members(source, table, old.text, old):
            names[own], columns[own] = new + own.removeprefix(old.text), replace(columns[own], path=())
    if twice := [name for name in names.values() if list(names.values()).count(name) > 1]:
        raise source.error("rename", f"two columns would be called '{twice[0]}'; rename the other one too")
    renamed = {names[name]: column for name, column in columns.items()}
    return Table(table.name, renamed, len(table), table.time, table.clock, table.first_row)


def check_senders(source: Source, table: Table, seen: dict[str, Array]) -> None:
    """Refuse a table that mixes senders. `seen` carries those of its earlier parts."""
    for name, column in columns_of(table).items():
        if column.meaning.instance:
            own = column.raw[column.valid()]
            seen[name] = ids = np.union1d(seen.get(name, own[:0]), own)
            if len(ids) > 1:
                raise source.error(
                    "where",
                    f"it mixes the rows of several senders or sensors ({name} is {listing(map(str, ids), 8)}); "
                    f"choose one with where: {{{name}: {ids[0]}}}",
                )


def _old_name(source: Source, table: Table, name: Text) -> str:
    renamed = (old.text for old, new in source.rename if new == name.text and name.text not in table)
    return next(renamed, name.text)


def _column(source: Source, table: Table, name: Text) -> Column:
    with source.blaming(name.place):
        return column_of(table, _old_name(source, table, name))


def _members(source: Source, table: Table, name: str, given: Text) -> list[str]:
    """Give the column of that name, or those of a struct."""
    if found := [own for own in table if own == name or own.startswith(f"{name}.")]:
        return [name] if name in found else found
    raise source.error(given.place, f"there is no column '{name}'; {suggest(name, table.columns)}")


def _value(source: Source, name: str, column: Column, word: Text) -> Any:
    """Convert text from the recording to what the column holds."""
    if column.kind == "text":
        return word.text
    if column.kind == "time" and (instant := parse_instant(word.text)) is not None:
        return np.datetime64(instant, "ns")
    labels = [label for _, label in column.meaning.enum]
    if word.text in labels:
        return word.text
    if (number := read.parse_number(word.text)) is not None:
        return int(number) if number.denominator == 1 and column.raw.dtype.kind != "f" else float(number)
    if column.kind == "bool" or word.text.lower() in ("true", "false"):
        return read.flag(word, f"'{name}' in 'where'")
    advice = suggest(word.text, labels) if labels else "give a date" if column.kind == "time" else "give a number"
    raise source.error(word.place, f"'{name}' is never '{word.text}'; {advice}")
