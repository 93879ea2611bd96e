"""What is in a log: its tables, their rates and spans, and its damage. Works part by part, in bounded memory."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from sensorio.analysis.check.cadence import Cadence
from sensorio.base.times import NO_TIME
from sensorio.spec.model import Spec
from sensorio.table.log import Log
from sensorio.table.table import Table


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


def format_rate(rate: float | None) -> str:
    if rate is None:
        return ""
    return f"{rate:,.0f} Hz" if rate >= 1000 else f"{rate:.4g} Hz"
