"""Join the tables of a stream's files, and remember which rows each file gave.

Files may differ in their columns. A column is missing in the rows of a file that lacks it, or has it in another type,
shape or unit than the first file with it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sensorio.recording.config.stream import StreamPlan
from sensorio.recording.streams.model import RowFiles
from sensorio.table.column import Column
from sensorio.table.table import Table, columns_of, stack_tables


class FilePart(NamedTuple):
    """Some rows of a stream, and the place of their file among the stream's files."""

    file: int
    table: Table


class FileTally:
    """Counts the rows of each file as its parts go by, and refuses a file on another clock."""

    def __init__(self, source: StreamPlan, paths: Sequence[Path]) -> None:
        self._source, self._paths = source, paths
        self._starts: dict[int, int] = {}
        self._rows = 0
        self._clock: tuple[bool, str | None] | None = None

    def add(self, part: FilePart) -> None:
        if not len(part.table):
            return
        clock = part.table.time is None, part.table.clock
        if part.file not in self._starts and self._clock not in (None, clock):
            raise self._source.error(
                "path", f"{self._paths[part.file]} is on another clock than the first file; put it in another stream"
            )
        self._starts.setdefault(part.file, self._rows)
        self._rows += len(part.table)
        self._clock = clock

    @property
    def files(self) -> RowFiles:
        return RowFiles(np.array(list(self._starts.values()), np.int64), np.array(list(self._starts), np.int64))


def join_files(source: StreamPlan, paths: Sequence[Path], parts: Iterable[FilePart]) -> tuple[Table, RowFiles]:
    """Return the rows of one or more parts as one table."""
    parts = list(parts)
    tally = FileTally(source, paths)
    for part in parts:
        tally.add(part)
    parts = [part for part in parts if len(part.table)] or parts[:1]
    models: dict[str, Column] = {}
    for part in parts:
        for name, model in columns_of(part.table).items():
            models.setdefault(name, model)
    tables = []
    lacking: dict[str, int] = {}
    for file, table in parts:
        columns = {}
        for name, model in models.items():
            column = columns_of(table).get(name)
            if column is None or (file != parts[0].file and _signature(column) != _signature(model)):
                lacking.setdefault(name, file)
                column = model.take(np.full(len(table), -1), np.zeros(len(table), bool))
            elif column.meaning.missing != model.meaning.missing:  # The joined column has only the model's markers.
                column = replace(column, present=column.valid())
            columns[name] = column
        tables.append(Table(table.name, columns, len(table), table.time, table.clock))
    return stacked(tables), replace(tally.files, lacking=lacking)


def stacked(tables: Sequence[Table]) -> Table:
    """Join tables that have the same columns."""
    tables = [table for table in tables if len(table)] or tables[:1]
    if len(tables) == 1:
        return tables[0]
    return stack_tables(tables[0].name, tables, tables[0].clock)


def _signature(column: Column) -> tuple[object, ...]:
    return column.kind, column.raw.shape[1:], replace(column.meaning, description="", missing=()), column.converted
