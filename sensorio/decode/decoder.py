"""Decode a stream, chunk by chunk. This module does no I/O.

The rows, their times and the gaps are the same however the input is chunked. Each input byte ends up in exactly one
frame or record, in one gap, or in the tail that waits for more data.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from sensorio.base.errors import DecodeError
from sensorio.decode.arrays import Array
from sensorio.decode.column import Column
from sensorio.decode.cutting import FrameCutter, RecordCutter, holds_constant, show_constant
from sensorio.decode.ledger import Ledger
from sensorio.decode.log import Log
from sensorio.decode.rows import Rows, read_leaves
from sensorio.decode.selection import Columns, Names, Selection, plan_of
from sensorio.decode.table import Table
from sensorio.decode.table_plan import Parts, TablePlan
from sensorio.decode.timing import Unwrapper, row_times
from sensorio.spec.model import PARENT, Message, Spec

CUT_HEADER = "the file header is cut off"


class Decoder:
    """Holds what carries over from one chunk of a stream to the next."""

    def __init__(self, spec: Spec, messages: Names | None = None, columns: Columns | None = None) -> None:
        self.spec, self._selection = spec, Selection(spec, messages, columns)
        self._ledger = Ledger()
        self._cutter = (FrameCutter if spec.framings else RecordCutter)(spec, self._ledger)
        self._header: dict[str, Any] | None = None if spec.header else {}
        self._rows_before: Counter[str] = Counter()
        self._unwrappers: dict[object, Unwrapper] = {}
        named = self._selection.named
        self._asked = {spec.message(name).name for name in named or ()} | (set() if spec.framings else {spec.name})
        # A wrap can show in any message on a clock, so those are followed even when they are not wanted.
        self._followed = {_wrapping_clock(m) for m in spec.messages.values() if named is None or m.name in self._asked}

    def feed(self, data: Array, final: bool, cut_off: str = "") -> tuple[Log, int]:
        """Decode a uint8 array, and give how many bytes were used. The rest must come again, before the next chunk.

        Args:
            data: The unused bytes of the last call, and the new ones.
            final: Nothing follows, so every byte is used.
            cut_off: Why the input is known to end too soon, if it is. It is reported as a gap of no length.
        """
        used = self._read_header(data, final)
        found: dict[str, Parts] = {}
        if self._header is not None:
            found, used = self._cutter.cut(data, used, final)
        for name in self._asked - found.keys():
            found[name] = plan_of(self.spec.messages[name]).measure(data, Rows())[0]
        present = [
            m
            for name, m in self.spec.messages.items()
            if name in found and (found[name].rows.count or name in self._asked)
        ]
        columns = {message.name: self._own_columns(data, message, found[message.name]) for message in present}
        times = self._times(present, columns, found)
        tables = {}
        for message in present:
            name, clock = message.name, message.time.clock if message.time else None
            for table in self._tables(data, plan_of(message), found[name], columns[name] or {}, times.get(name), clock):
                tables[table.name] = table
        if cut_off:
            self._ledger.skip(used, 0, cut_off)
        return Log(tables, self._ledger.close(used, final), self._header), used

    def _read_header(self, data: Array, final: bool) -> int:
        header = self.spec.header
        if header is None or self._header is not None:
            return 0
        if len(data) < header.size:
            if final and len(data):
                self._ledger.skip(0, len(data), CUT_HEADER)
            return len(data) if final else 0
        plan = TablePlan("header", header)
        columns = read_columns(data, plan, Parts(Rows(1, stride=header.size)), plan.columns)
        for leaf in header.constants:
            if not holds_constant(leaf, columns[leaf.name].raw).all():
                found = bytes(data[leaf.position // 8 : leaf.end]).hex(" ")
                problem = f"the header's '{leaf.name}' should be {show_constant(leaf)} ({leaf.field.place}), but its bytes are {found}"
                raise DecodeError(f"{problem}. Is this the right spec and byte order for the file?", leaf.position // 8)
        self._header = {name: _header_value(column) for name, column in columns.items()}
        return header.size

    def _own_columns(self, data: Array, message: Message, parts: Parts) -> dict[str, Column] | None:
        """Read the wanted columns and those that give the time, in one pass. Gives None if neither is needed."""
        plan = plan_of(message)
        clock = _wrapping_clock(message)
        if not self._wanted(plan) and not (clock and clock in self._followed):
            return None
        timed = [name for name, _ in message.time.terms] if message.time else []
        return read_columns(data, plan, parts, {*(self._selection.columns(plan) or ()), *timed})

    def _wanted(self, plan: TablePlan) -> bool:
        return any(self._selection.columns(member) is not None for member in plan.family())

    def _times(
        self, messages: list[Message], columns: dict[str, dict[str, Column] | None], found: dict[str, Parts]
    ) -> dict[str, Array]:
        times = {}
        wrapping = defaultdict(list)
        for message in messages:
            if message.time and (own := columns[message.name]):
                times[message.name], too_large = row_times(message.time, own)
                self._ledger.notes[f"{message.name}: the time is too large to be right, and is left missing"] += (
                    too_large
                )
                if message.time.period:
                    clock = _wrapping_clock(message)
                    self._unwrappers.setdefault(clock, Unwrapper(message.time.period))
                    wrapping[clock].append((times[message.name], found[message.name].rows.starts))
        for clock, tables in wrapping.items():
            self._unwrappers[clock].apply(tables)
        return times

    def _tables(
        self, data: Array, plan: TablePlan, parts: Parts, columns: dict[str, Column], time: Array | None,
        clock: str | None, parent: Array | None = None,
    ) -> Iterator[Table]:  # fmt: skip
        first, count = self._rows_before[plan.name], parts.rows.count
        self._rows_before[plan.name] += count
        if (names := self._selection.columns(plan)) is not None:
            link = {} if parent is None else {PARENT: Column(parent)}
            yield Table(plan.name, link | {name: columns[name] for name in names}, count, time, clock, first)
        for repeat, child in plan.children:
            if self._wanted(child):
                rows, counts = child.rows_in(data, *plan.span(parts, repeat))
                inner = child.measure(data, rows)[0]
                own = read_columns(data, child, inner, self._selection.columns(child) or ())
                times = None if time is None else np.repeat(time, counts)
                yield from self._tables(
                    data, child, inner, own, times, clock, np.repeat(np.arange(first, first + count), counts)
                )


def _header_value(column: Column) -> Any:
    """Give the only row as Python values, in which even a 64-bit integer can be NaN."""
    values = column.values
    return (np.where(column.valid(), values.astype(object), np.nan) if column.stays_integer else values).tolist()[0]


def _wrapping_clock(message: Message) -> object:
    """Identify the counter behind a wrapping time. Messages share one only if they name the same clock."""
    time = message.time
    return time and time.period and (time.clock or (message.name,), time.period, time.zero)


def read_columns(data: Array, plan: TablePlan, parts: Parts, names: Collection[str]) -> dict[str, Column]:
    """Read the named columns of a table."""
    columns = {}
    wanted = set(names)
    for segment in range(len(plan.sizes)):
        leaves = [leaf for name, leaf in plan.leaves.items() if name in wanted and leaf.segment == segment]
        rows = parts.segment(segment) if leaves else Rows()
        for leaf, raw in zip(leaves, read_leaves(data, rows, leaves), strict=True):
            columns[leaf.name] = Column.of(leaf, raw, rows.sizes >= leaf.end if leaf.optional else None)
    for name in wanted & plan.texts.keys():
        view, (begins, stops) = data.data, plan.span(parts, plan.texts[name])
        raw = np.empty(len(begins), object)
        raw[:] = [bytes(view[begin:stop]) for begin, stop in zip(begins.tolist(), stops.tolist(), strict=True)]
        columns[name] = Column(raw, "text", plan.texts[name].meaning)
    return columns
