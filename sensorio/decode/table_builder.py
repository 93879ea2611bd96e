"""Turn located rows into tables, chunk by chunk. Every format ends up here, however it found its rows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from sensorio.base import threads
from sensorio.base.arrays import Array
from sensorio.decode.extraction import Items, read_columns
from sensorio.decode.ledger import Ledger
from sensorio.decode.row_times import row_times
from sensorio.decode.rows import Rows
from sensorio.decode.selection import Choice, plan_of
from sensorio.decode.table_plan import Parts, TablePlan
from sensorio.decode.wraps import Stamps, Unwrapper
from sensorio.spec.messages import Message
from sensorio.spec.model import PARENT
from sensorio.table.column import Column
from sensorio.table.table import Table

Screen: TypeAlias = Callable[[Array, Rows, Mapping[str, Column]], "Array | None"]

_MANY_TABLES = 8
RECEIVED = "received"


class Tabulator:
    """Holds row numbers and clock wraps from one chunk to the next.

    Attributes:
        arrival: For a stream that came in packets: gives the UTC time at which each position of the chunk arrived. It
            becomes the column `received`, and the time of rows that have none of their own.
    """

    def __init__(self, choice: Choice, ledger: Ledger) -> None:
        self.choice, self._ledger = choice, ledger
        self.arrival: Callable[[Array], Array] | None = None
        self.rows_before: Counter[str] = Counter()
        self.unwrappers: dict[object, Unwrapper] = {}
        self._followed: set[object] = set()

    def follow(self, messages: Iterable[Message]) -> None:
        """A wrap can show in any message on a wanted one's clock, so those get their time read even when not wanted."""
        self._followed |= {wrapping_clock(message) for message in messages}

    def wanted(self, message: Message) -> bool:
        named = self.choice.named
        related = named is None or any(f"{name}.".startswith(f"{message.name}.") for name in named)
        return related and self._wanted(plan_of(message))

    def _wanted(self, plan: TablePlan) -> bool:
        return any(self.choice.columns(member) is not None for member in plan.family())

    def tables(
        self, data: Array, found: Sequence[tuple[Message, Parts]], screen: Screen | None = None
    ) -> dict[str, Table]:
        """Make the wanted tables. `screen` sees the decoded records of a record spec, and says which to keep."""
        found = [
            (m, parts)
            for m, parts in found
            if self.wanted(m) or (wrapping_clock(m) and wrapping_clock(m) in self._followed)
        ]
        between = self.choice.between
        # Without a time range, the time's fields and the wanted ones are read in one pass. With one, the time is first.
        # Of many tables, most are too small to share out by rows, and one's planning can overlap another's copying.
        cost = 64 * sum(parts.rows.count for _, parts in found) * (len(found) >= _MANY_TABLES)
        read = threads.run(lambda pair: self._read(data, *pair, with_wanted=between is None), found, cost)
        if screen and found and (is_data := screen(data, found[0][1].rows, read[0])) is not None:
            found = [(found[0][0], found[0][1][is_data])]
            read = [self._read(data, *found[0], with_wanted=between is None)]
        columns = {message.name: own for (message, _), own in zip(found, read, strict=True)}
        times = self._times(found, columns)
        tables: dict[str, Table] = {}
        for message, parts in found:
            if not self.wanted(message):
                continue
            own, time, clock = (
                columns[message.name],
                times.get(message.name),
                message.time.clock if message.time else None,
            )
            arrived = self.arrival(parts.rows.listed().starts) if self.arrival else None
            if time is None and arrived is not None:
                time, clock = arrived.copy(), "utc"
            if between and time is not None:
                kept = np.flatnonzero(between.keeps(time, clock))
                parts, time, arrived = parts[kept], time[kept], None if arrived is None else arrived[kept]
            if between:
                own = self._read(data, message, parts, with_wanted=True)
            extra = {} if arrived is None else {RECEIVED + "_" * (RECEIVED in own): Column.of_instants(arrived)}
            tables |= {
                table.name: table
                for table in self._family(data, plan_of(message), parts, own, time, clock, after=extra)
            }
        return tables

    def _read(self, data: Array, message: Message, parts: Parts, *, with_wanted: bool) -> dict[str, Column]:
        plan = plan_of(message)
        timed = [name for name, _ in message.time.terms] if message.time else []
        columns = read_columns(data, plan, parts, {*((self.choice.columns(plan) or ()) if with_wanted else ()), *timed})
        for name in set(timed) - columns.keys():  # It is in a case, which a row may lack.
            case, _, field = name.partition(".")
            repeat, element = next(pair for pair in plan.children if f"{plan.name}.{case}" in pair[1].cases)
            parents, own, _ = Items(data, plan, parts, repeat, element).case(f"{plan.name}.{case}", [field])
            rows = np.full(parts.rows.count, -1)
            rows[parents] = np.arange(len(parents))
            columns[name] = own[field].take(rows, rows >= 0)
        counter = message.framing and message.framing.counter
        for name in columns.keys() & {*timed, *([counter.name] if counter else [])}:
            columns[name] = replace(columns[name], bookkeeping=True)
        return columns

    def _times(self, found: Sequence[tuple[Message, Parts]], columns: dict[str, dict[str, Column]]) -> dict[str, Array]:
        times = {}
        wrapping = defaultdict(list)
        for message, parts in found:
            if message.time:
                times[message.name], too_large = row_times(message.time, columns[message.name])
                note = f"{message.name}: the time is too large to be right, and is left missing"
                self._ledger.warnings[note] += too_large
                if message.time.wrap:
                    clock = wrapping_clock(message)
                    if clock not in self.unwrappers:
                        self.unwrappers[clock] = Unwrapper(message.time.wrap, message.time.zero)
                    wrapping[clock].append(Stamps(times[message.name], parts.rows.starts))
        for clock, tables in wrapping.items():
            unwrapper = self.unwrappers[clock]
            unwrapper.apply(tables)
            self._ledger.warnings.update(unwrapper.warnings)
            unwrapper.warnings.clear()
        return times

    def _family(
        self, data: Array, plan: TablePlan, parts: Parts, columns: dict[str, Column], time: Array | None,
        clock: str | None, parent: Array | None = None, after: dict[str, Column] | None = None,
    ) -> Iterator[Table]:  # fmt: skip
        first, count = self.rows_before[plan.name], parts.rows.count
        self.rows_before[plan.name] += count
        if (names := self.choice.columns(plan)) is not None:
            link = {} if parent is None else {PARENT: Column(parent)}
            yield Table(
                plan.name, link | {name: columns[name] for name in names} | (after or {}), count, time, clock, first
            )
        for repeat, child in plan.children:
            items = None
            for table, layouts in child.cases.items():
                if (names := self.choice.columns(layouts[0][1])) is not None:
                    items = items or Items(data, plan, parts, repeat, child)
                    parents, own, unfit = items.case(table, names)
                    lost = f"{table}: the item is too short or lacks a constant, and gives no row"
                    self._ledger.warnings[lost] += unfit
                    unread = f"{table}: the item is longer than its fields, and the rest is not read"
                    self._ledger.notes[unread] += items.longer(table)
                    if len(parents) or table in (self.choice.named or ()):
                        own = {PARENT: Column(parents + first)} | own
                        yield Table(
                            table,
                            own,
                            len(parents),
                            None if time is None else time[parents],
                            clock,
                            self.rows_before[table],
                        )
                        self.rows_before[table] += len(parents)
            if any(
                self.choice.columns(member) is not None for member in child.family() if member.name not in child.cases
            ):
                rows, counts, strides = child.rows_within(data, plan, parts, repeat)
                inner = child.measure(data, rows, strides)[0]
                own = read_columns(data, child, inner, self.choice.columns(child) or ())
                times = None if time is None else np.repeat(time, counts)
                yield from self._family(
                    data, child, inner, own, times, clock, np.repeat(np.arange(first, first + count), counts)
                )


def columns_by_table(messages: Iterable[Message]) -> dict[str, list[str]]:
    return {plan.name: plan.columns for message in messages for plan in plan_of(message).family()}


def no_rows(message: Message) -> Parts:
    """Give the parts of a message that was asked for but does not occur."""
    parts = plan_of(message).measure(np.empty(0, np.uint8), Rows())[0]
    leaves = message.header_columns.items() if message.other_framings else ()
    return replace(
        parts, header={name: Column.of(leaf, np.empty((0, *leaf.shape), leaf.dtype)) for name, leaf in leaves}
    )


def wrapping_clock(message: Message) -> object:
    """Identify the counter behind a wrapping time. Messages share one only if they name the same clock."""
    time = message.time
    return time and time.wrap and (time.clock or (message.name,), time.wrap, time.zero)
