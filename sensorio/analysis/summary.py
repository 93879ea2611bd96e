"""What is in a log: its tables, their rates and spans, and its damage. Works part by part, in bounded memory."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from sensorio.analysis.check.cadence import Cadence
from sensorio.base.arrays import Array
from sensorio.base.errors import listing, plural
from sensorio.base.times import NO_TIME
from sensorio.spec.model import Spec
from sensorio.table.log import Log
from sensorio.table.table import Table

if TYPE_CHECKING:
    from sensorio.geometry.cloud import PointCloud
    from sensorio.vision.labels.label_set import LabelSet


@dataclass
class TableSummary:
    """Times are in nanoseconds.

    Attributes:
        tick: The smallest step that its clock can store.
        timed: How many rows have a time.
        start: The lowest time.
        end: The highest time.
    """

    tick: float = 1
    rows: int = 0
    timed: int = 0
    start: int | None = None
    end: int | None = None
    clock: str | None = None
    _cadence: Cadence = field(default_factory=lambda: Cadence(None))

    @classmethod
    def of(cls, table: Table) -> TableSummary:
        summary = cls()
        summary.add(table)
        return summary

    def facts(self) -> dict[str, object]:
        return {"rows": self.rows, "rate_hz": self.rate, "start": self.start, "end": self.end, "clock": self.clock}

    def add(self, table: Table) -> None:
        if table.time is not None and len(times := table.time[table.time != NO_TIME]):
            low, high = int(times.min()), int(times.max())
            self.start = low if self.start is None else min(low, self.start)
            self.end = high if self.end is None else max(high, self.end)
            self.timed += len(times)
            self._cadence.add(table.time, self.rows, self.tick)
        self.rows += len(table)
        self.clock = table.clock

    @property
    def rate(self) -> float | None:
        """The typical number of rows a second."""
        return self._cadence.rate


def clock_tick(spec: Spec | None, table: Table) -> float:
    """Return the nanoseconds in one count of a table's clock, or 1 if that is not known."""
    if spec is None or table.time is None:
        return 1
    message = spec.message(table.name)
    if not (message.time and message.time.terms):
        return 1
    name, step = message.time.terms[-1]
    leaf = message.struct.leaves.get(name)
    return float(step) if leaf and leaf.scalar.kind != "f" else 1


def summarise(parts: Iterable[Log], spec: Spec | None) -> dict[str, TableSummary]:
    tables: dict[str, TableSummary] = {}
    for part in parts:
        for name, table in part.items():
            if name not in tables:
                tables[name] = TableSummary(clock_tick(spec, table))
            tables[name].add(table)
    return dict(sorted(tables.items()))


@dataclass(frozen=True)
class LabelSummary:
    """What a set of labels holds. `source_ids` and `objects` have an entry for each class."""

    format: str | None
    images: int
    empty_images: int
    classes: Sequence[str]
    source_ids: list[str]
    objects: list[int]


def summarise_labels(labels: LabelSet) -> LabelSummary:
    empty = int(np.count_nonzero(np.diff(labels.objects.starts) == 0))
    counts = np.bincount(labels.objects.classes, minlength=len(labels.classes)).tolist()
    merged_ids = (ids if isinstance(ids, tuple) else (ids,) for ids in labels.source_ids)
    source_ids = [", ".join(str(id_) for id_ in ids if id_ is not None) for ids in merged_ids]
    return LabelSummary(labels.format, len(labels), empty, labels.classes, source_ids, counts)


def describe_item(item: PointCloud | Array) -> str:
    """Return the size and the fields of a cloud, or the size and the type of an image."""
    if isinstance(item, np.ndarray):
        height, width, channels = np.atleast_3d(item).shape
        return f"{width} x {height} pixels, {plural(channels, 'channel')} of {item.dtype}"
    return f"{plural(len(item), 'point')} with {listing(item.fields) or 'no fields'}"


def format_rate(rate: float | None) -> str:
    if rate is None:
        return ""
    return f"{rate:,.0f} Hz" if rate >= 1000 else f"{rate:.4g} Hz"
