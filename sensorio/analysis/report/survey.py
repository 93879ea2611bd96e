"""Gather all that a report shows of some tables, in one pass over their parts and in bounded memory."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sensorio.analysis.check.api import Finding
from sensorio.analysis.check.cadence import LONGEST_BURST
from sensorio.analysis.check.limits import worst_quality
from sensorio.analysis.report.rhythm import Rhythm, without_strays
from sensorio.analysis.report.senders import Senders
from sensorio.analysis.report.thinning import Trace
from sensorio.analysis.summary import TableSummary, clock_tick
from sensorio.base.arrays import Array
from sensorio.decode.selection import Choice
from sensorio.spec.model import PARENT, Spec
from sensorio.spec.structs import Meaning
from sensorio.table import quality
from sensorio.table.column import Column
from sensorio.table.log import Log
from sensorio.table.table import Table, columns_of

MOST_ELEMENTS = 8
_MOST_TRACES = 3000


@dataclass
class Signal:
    """A column of numbers, with a trace for each of its elements that is followed. It has `size` elements in all."""

    name: str
    meaning: Meaning
    size: int
    traces: dict[str, Trace] = field(default_factory=dict)

    @property
    def varies(self) -> bool:
        return any(own.bounds[0] < own.bounds[1] or 0 < own.missing < own.count for own in self.traces.values())


class Stream:
    """What is known of one table, or of one sender's rows in it.

    Attributes:
        origin: The name of the table.
        child: It repeats its parent's times, so it has no rhythm of its own.
        sizes: How many elements each column has in a row.
        burst: Its rows are written in one go, as a list of parameters is, so it has no rate and no gaps.
        unfollowed: Chosen columns that have no signal: text, dates, and any beyond the limit on memory.
        polls: For a capture, the worst quality of each row.
        failures: How many polls failed, by reason.
    """

    def __init__(self, name: str, origin: str, table: Table) -> None:
        self.name, self.origin, self.columns = name, origin, table.columns
        self.child, self.burst = PARENT in table, False
        self.sizes = {own: math.prod(column.shape[1:]) for own, column in columns_of(table).items()}
        self.summary, self.rhythm, self.polls = TableSummary(), Rhythm(), Trace()
        self.signals: dict[str, Signal] = {}
        self.unfollowed: list[str] = []
        self.failures: Counter[str] = Counter()
        self.findings: list[Finding] = []
        self._indices: dict[str, tuple[str, tuple[Any, ...], Trace]] = {}

    def follow(self, name: str, column: Column, elements: Iterable[tuple[str, tuple[Any, ...]]]) -> None:
        signal = self.signals[name] = Signal(name, column.meaning, math.prod(column.shape[1:]))
        for flat, index in elements:
            signal.traces[flat] = Trace()
            self._indices[flat] = name, index, signal.traces[flat]

    def add(self, table: Table) -> None:
        first = self.summary.rows
        self.summary.add(table)
        times, columns = np.arange(first, first + len(table)) if table.time is None else table.time, columns_of(table)
        if table.time is not None:
            self.rhythm.add(times, first)
        for name, members in itertools.groupby(self._indices.values(), lambda member: member[0]):
            values, valid = columns[name].unmasked(), columns[name].valid()
            for _, index, trace in members:
                with np.errstate(invalid="ignore"):
                    trace.add(times, np.where(valid[index], values[index].astype(np.float64), np.nan))
        if (codes := worst_quality(columns.values())) is not None:
            self.polls.add(times, codes)
            counts = np.bincount(codes).tolist()
            self.failures.update({quality.label(code): count for code, count in enumerate(counts) if code and count})

    def count(self, kind: str) -> int:
        """Give how many faults of one kind it has."""
        return sum(finding.count for finding in self.findings if finding.kind == kind)

    @property
    def running(self) -> float:
        """The nanoseconds that its rows cover, without gaps."""
        step, _ = self.rhythm.ordinary(self.count("jump")) or (0, 0)
        return step * self.rhythm.steps.count

    def known_times(self) -> Array:
        """Return a sample of its times, without those that lie far from the middle half of them."""
        bounds = [time for time in (self.summary.start, self.summary.end) if time is not None]
        times = np.unique(np.concatenate([np.array(bounds, np.int64), self.rhythm.steps.times]))
        return without_strays(times, 0.25, 100)


class Survey:
    """`messages` and `columns` choose the signals. All tables are timed and checked in any case."""

    def __init__(self, messages: list[str] | None = None, columns: list[str] | None = None) -> None:
        self.streams: dict[str, Stream] = {}
        self.chosen = bool(messages or columns)
        self._choice, self._traces = Choice(messages or None, columns or None), 0
        self._senders: dict[str, Senders] = {}
        self._elements = {name for name in columns or () if "[" in name}

    def watch(self, parts: Iterable[Log], spec: Spec | None = None) -> Iterator[Log]:
        """Take in each part on its way to the checks, which get a table for each sender."""
        for part in parts:
            tables = {}
            for origin, whole in part.items():
                for name, table in self._senders.setdefault(origin, Senders(origin)).split(whole):
                    self._add(name, origin, table, spec)
                    tables[name] = table
            yield Log(tables, part.report)

    def _add(self, name: str, origin: str, table: Table, spec: Spec | None = None) -> None:
        if name not in self.streams:
            self.streams[name] = self._open(name, origin, table)
            self.streams[name].summary.tick = clock_tick(spec, table)
        if len(table):
            self.streams[name].add(table)

    @property
    def tables(self) -> Counter[str]:
        """How many streams each table gave."""
        return Counter(own.origin for own in self.streams.values())

    def finish(self, findings: Iterable[Finding], empty: Mapping[str, Table] | None = None) -> None:
        """Refuse chosen names that never came, and hand each stream its findings. `empty` are tables with no rows."""
        for name, table in (empty or {}).items():
            self._add(name, name, table)
        self._choice.check(
            {
                own.origin: [*own.columns, *(flat for signal in own.signals.values() for flat in signal.traces)]
                for own in self.streams.values()
            }
        )
        tables = self.tables
        for own in self.streams.values():
            own.name = own.name if tables[own.origin] > 1 else own.origin
        for finding in findings:
            if finding.table:
                own = self.streams[finding.table]
                own.findings.append(replace(finding, table=own.name))
        self.streams = dict(sorted((own.name, own) for own in self.streams.values()))
        longest = max((own.running for own in self.streams.values()), default=0)
        for own in self.streams.values():
            if 0 < own.running < min(LONGEST_BURST, longest / 200):
                own.burst, own.findings = True, [finding for finding in own.findings if finding.kind != "jump"]

    def _open(self, name: str, origin: str, table: Table) -> Stream:
        stream = Stream(name, origin, table)
        for own, column in columns_of(table).items() if self._choice.includes(origin) else ():
            elements = column.elements(own)
            if not self._choice.has(origin, own):
                named = [pair for pair in elements if pair[0] in self._elements] if self._elements else []
                if not named:
                    continue
                elements = iter(named)
            if (
                column.kind not in ("number", "bool")
                or column.raw.dtype.kind not in "iufb"
                or self._traces >= _MOST_TRACES
            ):
                stream.unfollowed.append(own)
            elif own != PARENT:
                stream.follow(own, column, itertools.islice(elements, MOST_ELEMENTS))
                self._traces += len(stream.signals[own].traces)
        return stream
