"""Separate the rows of several senders or sensors. Mixed, their rate would double and each signal would zigzag."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from sensorio.base.arrays import Array
from sensorio.spec.model import PARENT
from sensorio.table.table import Table, columns_of

MOST_SENDERS = 16


class Senders:
    """The senders of one table. Beyond the first few, they share a table again."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._rows: Counter[str] = Counter()
        self._ids: dict[str, list[object]] = {}

    def split(self, table: Table) -> Iterator[tuple[str, Table]]:
        """Yield each sender's rows, under a name such as `BARO (I=1)`."""
        columns = columns_of(table)
        ids = {name: column.raw for name, column in columns.items() if column.meaning.instance and column.raw.ndim == 1}
        if not ids or PARENT in table:
            yield self._name, table
            return
        left = np.ones(len(table), bool)
        known = list(self._ids)
        while left.any() and (known or len(self._ids) < MOST_SENDERS):
            if known:
                label = known.pop()
            else:
                values = [raw[left.argmax()] for raw in ids.values()]
                label = ", ".join(f"{name}={value}" for name, value in zip(ids, values, strict=True))
                if label in self._ids:  # A NaN equals nothing.
                    break
                self._ids[label] = values
            same: Array = np.all(
                [raw == value for raw, value in zip(ids.values(), self._ids[label], strict=True)], axis=0
            )
            if same.any():
                yield self._counted(label, table if same.all() else table[same])
                left &= ~same
        if left.any():
            yield self._counted("others", table[left])

    def _counted(self, label: str, table: Table) -> tuple[str, Table]:
        first = self._rows[label]
        self._rows[label] += len(table)
        renumbered = Table(table.name, columns_of(table), len(table), table.time, table.clock, first)
        return f"{self._name} ({label})", renumbered
