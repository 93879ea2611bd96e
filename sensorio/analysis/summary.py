"""What is in a log: its tables, their rates and spans, and its damage. Works part by part, in bounded memory."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from sensorio.base.times import NO_TIME, SECOND
from sensorio.decode.log import Log
from sensorio.decode.table import Table


@dataclass
class TableSummary:
    """`start` and `end` are the lowest and highest time, in nanoseconds; `timed` rows have one."""

    rows: int = 0
    timed: int = 0
    start: int | None = None
    end: int | None = None
    clock: str | None = None

    def add(self, table: Table) -> None:
        self.rows += len(table)
        self.clock = table.clock
        if table.time is not None and len(times := table.time[table.time != NO_TIME]):
            low, high = int(times.min()), int(times.max())
            self.start = low if self.start is None else min(low, self.start)
            self.end = high if self.end is None else max(high, self.end)
            self.timed += len(times)

    @property
    def rate(self) -> float | None:
        """The mean number of rows a second."""
        if self.start is None or self.end is None or self.start == self.end:
            return None
        return (self.timed - 1) * SECOND / (self.end - self.start)


def summarise(parts: Iterable[Log]) -> dict[str, TableSummary]:
    tables: dict[str, TableSummary] = {}
    for part in parts:
        for name, table in part.items():
            tables.setdefault(name, TableSummary()).add(table)
    return dict(sorted(tables.items()))
