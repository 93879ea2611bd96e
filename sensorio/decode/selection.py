"""Work out which tables and columns a caller asked for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from sensorio.base.errors import UnknownNameError, UsageError, suggest
from sensorio.base.times import NO_TIME, parse_duration, parse_instant
from sensorio.decode.table_plan import TablePlan
from sensorio.spec.model import PARENT, Message, compiled

Names: TypeAlias = str | Iterable[str]
Columns: TypeAlias = Names | Mapping[str, Names]
Between: TypeAlias = tuple[int | str | None, int | str | None]


def plan_of(message: Message) -> TablePlan:
    return compiled(message, TablePlan.for_reading)


class Choice:
    """Naming a message brings its child tables. Naming a struct brings its members. Time always comes along."""

    def __init__(self, messages: Names | None, columns: Columns | None, between: Between | None = None) -> None:
        self.between = _limits(between)
        self.named = None if messages is None else _names(messages)
        self._by_table = (
            {table: _names(names) for table, names in columns.items()} if isinstance(columns, Mapping) else {}
        )
        self._common = None if columns is None or isinstance(columns, Mapping) else _names(columns)

    @property
    def names_something(self) -> bool:
        return bool(self.named or self._by_table or set(self._common or ()) - {"time"})

    def includes(self, table: str) -> bool:
        return self.named is None or any(_covers(name, table) for name in self.named)

    def has(self, table: str, column: str) -> bool:
        names = self._by_table.get(table, self._common)
        return names is None or any(_covers(name, column) for name in names)

    def check(self, tables: Mapping[str, list[str]]) -> None:
        """Refuse names that are not among these tables and their columns."""
        for table in [*(self.named or ()), *_names(self._by_table)]:
            if table not in tables:
                raise UnknownNameError(f"there is no message '{table}'; {suggest(table, tables)}")
        for table, names in self._by_table.items():
            _check(names, tables[table])
        _check(self._common or [], [name for table, own in tables.items() if self.includes(table) for name in own])

    def columns(self, plan: TablePlan) -> list[str] | None:
        """Give the wanted columns in the spec's order, or None if the table is not wanted."""
        if not self.includes(plan.name):
            return None
        names = self._by_table.get(plan.name, self._common)
        chosen = [column for column in plan.columns if self.has(plan.name, column)]
        asked = plan.name in (self.named or ()) or plan.name in self._by_table
        asked |= names is None and bool(plan.children)  # Its rows are what the children's `parent` counts.
        return chosen if chosen or asked or (names is not None and set(names) <= {"time", PARENT}) else None


def _names(names: Names) -> list[str]:
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(name, str) for name in listed):
        raise UsageError(f"choose messages and columns by a name or a list of names, not by {names!r}")
    return listed


def _limits(between: Between | None) -> tuple[int, int] | None:
    """Read two instants: nanoseconds on the tables' clock, a duration since its zero, an ISO time, or None for no limit."""
    if between is None:
        return None
    if not isinstance(between, tuple | list) or len(between) != 2:
        raise UsageError(f"between is {between!r}; give (start, stop), such as ('10s', '25s')")
    start, stop = (
        limit if value is None else _instant(value)
        for value, limit in zip(between, (NO_TIME + 1, 2**63 - 1), strict=True)
    )
    if start > stop:
        raise UsageError(f"between is {between!r}; give the earlier time first")
    return start, stop


def _instant(value: Any) -> int:
    if isinstance(value, int | np.integer):
        return int(value)
    instant = parse_instant(str(value)) if re.match(r"\d{4}-", str(value)) else None
    return parse_duration(value, "a limit of the time range") if instant is None else instant


def _covers(name: str, other: str) -> bool:
    return other == name or other.startswith(f"{name}.")


def _check(names: list[str], known: list[str]) -> None:
    for name in names:
        if name not in ("time", PARENT) and not any(_covers(name, column) for column in known):
            raise UnknownNameError(f"no chosen table has a column '{name}'; {suggest(name, known)}")
