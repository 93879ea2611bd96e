"""Open a stream of labelled intervals of time."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import listing, suggest
from sensorio.config import convert as read
from sensorio.config.convert import Section
from sensorio.config.nodes import Pairs
from sensorio.recording.config.stream import RowSteps, StreamPlan
from sensorio.recording.config.values import LAYOUT_KEYS
from sensorio.recording.intervals import IntervalsPlan, RawIntervals, load_intervals
from sensorio.recording.streams.files import SharedReads, paths_of
from sensorio.recording.streams.model import Opened
from sensorio.recording.streams.row_steps import described, kept_rows
from sensorio.table.table import Table

_READING = ("from", "to", "duration", "zone", "unit", "epoch", *LAYOUT_KEYS)


@dataclass(frozen=True)
class LabelledIntervals:
    """The intervals of a stream. Their times wait for the recording's clock.

    Attributes:
        rows: Those of `written` that `where` keeps.
        ids: For each of them, its place in `classes`.
        none: The place of the class that time outside all intervals has, if any.
        classes_listed: The classes do not depend on which names occur in the table.
    """

    written: RawIntervals
    rows: Array
    ids: Array
    classes: list[str]
    none: int | None
    holds_stop: bool
    classes_listed: bool

    def on_clock(self, clock: str | None) -> tuple[Array, Array]:
        """Return the first and the last nanosecond of each. One that holds no instant ends before it starts."""
        starts, stops = self.written.on_clock(clock)
        return starts[self.rows], stops[self.rows] - (0 if self.holds_stop else 1)

    def error(self, index: int, message: str) -> Exception:
        return self.written.error(int(self.rows[index]), message)


@dataclass(frozen=True)
class IntervalStream:
    """`none` is the class of time outside all intervals, or None if samples there are incomplete."""

    keys: ClassVar = ("label", "classes", "none", "unlabelled", "ends", "time_format", *_READING, "where")
    plan: IntervalsPlan
    label: str | None
    classes: list[str] | None
    none: str | None
    holds_stop: bool

    @classmethod
    def load(cls, section: Section, folder: Path) -> IntervalStream:
        unlabelled = section.get("unlabelled", read.choice("background", "incomplete"), None)
        if unlabelled == "incomplete":
            section.refuse(["none"], "time outside the intervals is incomplete, and so has no class")
        given = section.pairs.values
        names = {key: key for key in ("path", *_READING)} | {"time_format": "format", "clock": "clock"}
        if isinstance(given.get("clock"), Pairs):
            del names["clock"]
            why = "intervals are on the recording's corrected clock; say theirs with 'zone' or 'epoch'"
            section.refuse(["clock"], why)
        kept = {new: old for old, new in names.items() if old in given}
        reading = Pairs(
            section.pairs.place,
            {new: given[old] for new, old in kept.items()},
            {new: section.pairs.places.get(old, given[old].place) for new, old in kept.items()},
        )
        return cls(
            load_intervals(section.reader, reading, folder),
            section.get("label", read.text, None),
            section.get("classes", read.names, None),
            None if unlabelled == "incomplete" else section.get("none", read.text, "none"),
            section.get("ends", read.choice("both", "start"), "both") == "both",
        )

    def open(self, source: StreamPlan, shared: SharedReads) -> Opened:
        if paths_of(source) != [source.path] or source.path.is_dir():
            raise source.error("path", "intervals come from one table; name its file")
        with source.blaming("path"):
            written = self.plan.parts[0].read()
        whole = written.table
        rows = kept_rows(source, whole) if len(whole) else None
        rows = np.arange(len(whole)) if rows is None else rows
        whole = described(source, whole) if len(whole) else whole
        table = whole[rows]
        words = _words(source, self, table, lambda index, message: written.error(int(rows[index]), message))
        column = self.label or "label"
        has_names = bool(self.label) or column in table
        classes = self.classes or (_names_in(source, whole, column) if has_names else [source.name])
        if self.none is not None and self.none not in classes:
            classes = [self.none, *classes]
        places = {_composed(name): index for index, name in enumerate(classes)}
        for index, word in enumerate(words):
            if word not in places:
                raise written.error(
                    int(rows[index]),
                    f"'{word}' is not among the classes of stream '{source.name}'; "
                    f"add it to 'classes', leave its rows out with 'where', or correct it: {suggest(word, classes)}",
                )
        ids = np.array([places[word] for word in words], np.int64)
        none = None if self.none is None else classes.index(self.none)
        listed = bool(self.classes) or not has_names
        return Opened(
            "intervals", table, labels=LabelledIntervals(written, rows, ids, classes, none, self.holds_stop, listed)
        )


def _names_in(source: StreamPlan, table: Table, column: str) -> list[str]:
    """Return the classes of all rows, so that runs which share a table agree. Only a `where` on the class leaves any out."""
    if not len(table):
        return []
    spellings = {column, *(old.text for old, new in source.steps.rename if new == column)}
    on_class = tuple(
        (replace(name, text=column), words) for name, words in source.steps.where if name.text in spellings
    )
    rows = kept_rows(replace(source, steps=RowSteps(where=on_class)), table)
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


def _words(
    source: StreamPlan, options: IntervalStream, table: Table, error: Callable[[int, str], Exception]
) -> list[str]:
    """Return each interval's class. A table with no column for it has one class."""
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
