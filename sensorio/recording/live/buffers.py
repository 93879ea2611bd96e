"""The part of each live stream that samples to come can still read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from sensorio.alignment.gaps import LIVE_STEPS
from sensorio.alignment.matching import Stream
from sensorio.base.arrays import Array
from sensorio.base.times import NO_TIME
from sensorio.recording.assembly import Assembly
from sensorio.recording.config.file import RecordingPlan
from sensorio.recording.samples.sampler import Sampler
from sensorio.recording.streams.joining import stacked
from sensorio.recording.streams.model import Opened
from sensorio.table.table import Table

SLACK = 256
"""Fewer rows than this are not worth removing."""
_CONTEXT = 16


@dataclass(frozen=True)
class Reach:
    """What one sample reads of a stream, in nanoseconds from its time.

    Attributes:
        back: The earliest row that it can match. Never above 0.
        rows: How many it can read before that one.
        ahead: The last instant that it asks for. Never below 0. Rows come in order, so the first row after it settles
            the sample, for `nearest` and `linear` too.
        beyond: The last row that it can match.
        waits: False if it reads only its own row and those before.
    """

    back: int = 0
    rows: int = 0
    ahead: int = 0
    beyond: int = 0
    waits: bool = False


def reaches_of(sampler: Sampler) -> dict[str, Reach]:
    reaches: dict[str, Reach] = {}
    for signal in sampler.signals:
        matcher, window = signal.matcher, signal.window
        within = matcher.rule.within or 0
        ahead = matcher.at + window.last
        known = reaches.get(matcher.stream.name, Reach())
        reaches[matcher.stream.name] = Reach(
            min(known.back, matcher.at + (window.first or 0) - window.step - within),
            max(known.rows, window.rows),
            max(known.ahead, ahead),
            max(known.beyond, ahead if matcher.rule.match == "previous" else ahead + within),
            known.waits or matcher.searches or window.first is not None,
        )
    return reaches


class Tails:
    """An `Assembly` of the latest rows, in which each has the time that the whole capture gives it.

    Attributes:
        removed: For each growing stream, how many of its placed rows are gone.
        floors: For each, the time of the earliest sample that still finds all its rows.
    """

    def __init__(self, plan: RecordingPlan, growing: Mapping[str, Table], fixed: Mapping[str, Opened]) -> None:
        opened = {name: fixed[name] if name in fixed else Opened("table", growing[name]) for name in plan.sources}
        self.assembly = Assembly(plan, opened)
        self.removed, self.floors = dict.fromkeys(growing, 0), dict.fromkeys(growing, NO_TIME)

    def add(self, parts: Mapping[str, Table]) -> None:
        opened = self.assembly.opened
        tables = {name: stacked([opened[name].table, part]) for name, part in parts.items()}
        self.assembly = self._with(tables)
        for name, table in tables.items():
            if self.assembly.opened[name].table is not table:
                raise self.assembly.plan.sources[name].error(
                    "message",
                    "it is a list, and a live sample cannot know how long that will get; choose one item with 'where'",
                )

    def _with(self, tables: Mapping[str, Table]) -> Assembly:
        opened = self.assembly.opened
        changed = {name: replace(opened[name], table=table) for name, table in tables.items()}
        return Assembly(self.assembly.plan, {**opened, **changed})

    def trim(self, name: str, floor: int, reach: Reach) -> None:
        """Remove rows that no sample from the time `floor` on can read."""
        stream = self.assembly.streams[name]
        first = _first_needed(stream, floor, reach, self.assembly.plan.causal)
        if first < SLACK:
            return
        rows = stream.table_rows(np.arange(len(stream.times)))
        kept = _landmarks(stream, rows, self.assembly.plan.clocks[name].wrap)
        kept[first:] = True
        count = int(np.count_nonzero(~kept))
        if count < SLACK:
            return
        # A row that the clock's rules dropped shares the fate of the last one that they placed.
        table = self.assembly.opened[name].table
        owners = np.searchsorted(rows, np.arange(len(table)), side="right") - 1
        trimmed = self._with({name: table[kept[owners] | (owners < 0)]})
        if _same(stream, kept, trimmed.streams[name]):  # Otherwise the cut is tried again further on.
            self.assembly = trimmed
            self.floors[name] = max(floor, self.floors[name])
            self.removed[name] += count


def _first_needed(stream: Stream, floor: int, reach: Reach, causal: bool) -> int:
    first = int(np.searchsorted(stream.times, floor + reach.back))
    if stream.received is None or not causal:
        return first - reach.rows - _CONTEXT
    arrived = np.flatnonzero(stream.received[:first] <= floor)[: -reach.rows - _CONTEXT or None]
    return int(arrived[-1]) if len(arrived) else 0


def _landmarks(stream: Stream, rows: Array, wrap: Fraction | None) -> Array:
    """Mark the rows that later times depend on: the first, for drift, gaps and a grid's phase, and those at a wrap or reboot."""
    assert stream.table.time is not None
    times = stream.table.time[rows]
    marks = np.zeros(len(rows), bool)
    marks[: LIVE_STEPS[-1] + 1] = True
    if wrap:  # A step of more than half a period would pass for a late row.
        marks[1:] = np.diff(times // max(1, int(wrap / 3))) != 0
    for step in {*np.flatnonzero(np.diff(times) < 0).tolist(), *(at - 1 for at in stream.starts)}:
        marks[max(0, step - 1) : step + 3] = True
    return marks


def _same(whole: Stream, kept: Array, trimmed: Stream) -> bool:
    if len(whole.starts) != len(trimmed.starts) or not np.array_equal(whole.times[kept], trimmed.times):
        return False
    if whole.received is None or trimmed.received is None:
        return whole.received is trimmed.received
    return np.array_equal(whole.received[kept], trimmed.received)
