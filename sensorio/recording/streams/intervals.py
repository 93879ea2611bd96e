"""Open a stream of labelled intervals of time."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import listing, suggest
from sensorio.recording.config.labels import IntervalLabels
from sensorio.recording.intervals import Written
from sensorio.recording.streams.files import paths_of
from sensorio.recording.streams.model import Opened, Source
from sensorio.recording.streams.row_steps import described, kept_rows
from sensorio.table.table import Table


@dataclass(frozen=True)
class Periods:
    """The intervals of a stream. Their times wait for the recording's clock.

    Attributes:
        rows: Those of `written` that `where` keeps.
        ids: For each of them, its place in `classes`.
        none: The place of the class that time outside all intervals has, if any.
        classes_listed: The classes do not depend on which names occur in the table.
    """

    written: Written
    rows: Array
    ids: Array
    classes: list[str]
    none: int | None
    holds_stop: bool
    classes_listed: bool

    def on_clock(self, clock: str | None) -> tuple[Array, Array]:
        """Give the first and the last nanosecond of each. One that holds no instant ends before it starts."""
        placed = self.written.on_clock(clock)
        return placed.starts[self.rows], placed.stops[self.rows] - (not self.holds_stop)

    def error(self, index: int, message: str) -> Exception:
        return self.written.error(int(self.rows[index]), message)


def open_intervals(source: Source, options: IntervalLabels) -> Opened:
    if paths_of(source) != [source.path] or source.path.is_dir():
        raise source.error("path", "intervals come from one table; name its file")
    with source.blaming("path"):
        [written] = options.plan.written()
    whole = written.intervals.table
    rows = kept_rows(source, whole) if len(whole) else None
    rows = np.arange(len(whole)) if rows is None else rows
    whole = described(source, whole) if len(whole) else whole
    table = whole[rows]
    words = _words(source, options, table, lambda index, message: written.error(int(rows[index]), message))
    column = options.label or "label"
    has_names = bool(options.label) or column in table
    classes = options.classes or (_names_in(source, whole, column) if has_names else [source.name])
    if options.none is not None and options.none not in classes:
        classes = [options.none, *classes]
    places = {_composed(name): index for index, name in enumerate(classes)}
    for index, word in enumerate(words):
        if word not in places:
            raise written.error(
                int(rows[index]),
                f"'{word}' is not among the classes of stream '{source.name}'; "
                f"add it to 'classes', leave its rows out with 'where', or correct it: {suggest(word, classes)}",
            )
    ids = np.array([places[word] for word in words], np.int64)
    none = None if options.none is None else classes.index(options.none)
    listed = bool(options.classes) or not has_names
    return Opened("intervals", table, labels=Periods(written, rows, ids, classes, none, options.holds_stop, listed))


def _names_in(source: Source, table: Table, column: str) -> list[str]:
    """Return the classes of all rows, so that runs which share a table agree. Only a `where` on the class leaves any out."""
    if not len(table):
        return []
    spellings = {column, *(old.text for old, new in source.rename if new == column)}
    on_class = tuple((replace(name, text=column), words) for name, words in source.where if name.text in spellings)
    rows = kept_rows(replace(source, where=on_class, rename=()), table)
    table = table if rows is None else table[rows]
    return sorted(
        {word for word, valid in zip(_texts(table, column), table.valid(column), strict=True) if word and valid}
    )


def _texts(table: Table, column: str) -> list[str]:
    values = table[column].tolist()
    return [_composed(int(value) if isinstance(value, float) and value.is_integer() else value) for value in values]


def _composed(name: object) -> str:
    """An accented letter may be stored as one character or as two."""
    return unicodedata.normalize("NFC", str(name).strip())


def _words(source: Source, options: IntervalLabels, table: Table, error: Callable[[int, str], Exception]) -> list[str]:
    """Give each interval's class. A table with no column for it has one class."""
    if not len(table):
        return []
    column = options.label or "label"
    if column not in table:
        if options.label:
            raise source.error("label", f"there is no column '{column}'; {suggest(column, table.columns)}")
        named = [name for name in options.classes or [source.name] if name != options.none]
        if len(named) != 1:
            raise source.error(
                "classes", f"say which column holds the class with label:, one of {listing(table.columns)}"
            )
        return [_composed(named[0])] * len(table)
    words, valid = _texts(table, column), table.valid(column)
    for index, word in enumerate(words):
        if not (word and valid[index]):
            raise error(index, f"this interval has no '{column}'; give it a class, or remove it")
    return words
