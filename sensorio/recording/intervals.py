"""Intervals of time, from tables or written in the recording file. Both ends belong to an interval."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sensorio.alignment.clocks.zones import local_to_utc
from sensorio.base.arrays import Array
from sensorio.base.dates import parse_date
from sensorio.base.errors import AlignError, Place, SpecError, listing
from sensorio.base.times import NO_TIME, UNIT_NAMES, format_duration, format_time, tick
from sensorio.config import convert as read
from sensorio.config.convert import Reader, Section
from sensorio.config.nodes import Node, Pairs, Text
from sensorio.formats.tabular.options import COUNT_KEYS, FORMATS, TextOptions, TimeColumn
from sensorio.recording.config.clock import load_zone
from sensorio.recording.config.table import LAYOUT_KEYS, load_counting, load_text_options, words
from sensorio.table.table import Table

if TYPE_CHECKING:
    from collections.abc import Callable

    from sensorio.formats.tabular.cells import Cells

_ENDS = ("from", "to", "duration")
_USUAL = {
    "from": ("start", "from", "begin", "started", "onset", "beginn", "von"),
    "to": ("end", "to", "stop", "until", "ended", "finish", "ende", "bis"),
    "duration": ("duration", "dauer"),
}
_AFFIXES = ("time", "timestamp", "datetime", "t", "ts", "at", "utc")
_YEAR_1973 = 10**17


@dataclass(frozen=True)
class Intervals:
    """Intervals in int64 nanoseconds on the recording's clock. `table` has their other columns, such as a label."""

    starts: Array
    stops: Array
    table: Table


@dataclass(frozen=True)
class Written:
    """Intervals on the clock that they were written on. `error` blames one of them. `lasting` stops are durations."""

    intervals: Intervals
    clocks: tuple[str | None, ...]
    error: Callable[[int, str], Exception]
    lasting: bool
    zone: str | None

    def on_clock(self, clock: str | None) -> Intervals:
        return _placed(self, clock)


@dataclass(frozen=True)
class _Entry:
    """One interval of the recording file. `end` is its duration if it is `lasting`."""

    start: Text
    end: Text
    lasting: bool
    zone: str | None
    label: str | None

    def read(self) -> Written:
        (start, clock), (end, other) = _instant(self.start), _instant(self.end)
        table = Table.from_columns({"label": [self.label]}) if self.label else Table("intervals", {}, 1)
        intervals = Intervals(np.array([start]), np.array([end]), table)
        return Written(
            intervals,
            (clock, other),
            lambda _, message: SpecError.at(self.start.place, message),
            self.lasting,
            self.zone,
        )


@dataclass(frozen=True)
class _File:
    """A table of intervals. `named` has the columns that were stated for each of from, to and duration."""

    path: Path
    options: TextOptions = TextOptions()
    time: TimeColumn = TimeColumn()
    named: tuple[tuple[str, ...], ...] = ((), (), ())
    zone: str | None = None

    def read(self) -> Written:
        from sensorio.formats.tabular.column_types import Converter
        from sensorio.formats.tabular.reader import joined, read_cells

        lasting: list[bool] = []

        def choose(cells: Cells) -> list[TimeColumn]:
            times, by_duration = self._columns(cells)
            lasting.append(by_duration)
            return [replace(time, interval=True) for time in times]

        converter = Converter(self.options, choose, keep_lines=True)
        parts = list(read_cells(self.path, converter))
        filled = [part for part in parts if part.length]
        starts, stops = (
            np.concatenate([np.empty(0, np.int64)] + [part.times[end][0] for part in filled]) for end in (0, 1)
        )
        clocks = tuple(clock for _, clock in filled[-1].times) if filled else (None, None)
        lines = replace(parts[0], length=len(starts), lines=[line for part in parts for line in part.lines or ()])
        table = joined(self.path, parts, converter)
        table.time = table.clock = None
        return Written(Intervals(starts, stops, table), clocks, lines.error, any(lasting), self.zone)

    def _columns(self, cells: Cells) -> tuple[list[TimeColumn], bool]:
        from sensorio.formats.tabular.headings import heading_unit

        start = self.named[0] or _usual("from", cells)
        stop = self.named[1] or (() if self.named[2] else _usual("to", cells))
        duration = () if stop else self.named[2] or _usual("duration", cells)
        if not start or not (stop or duration):
            raise cells.error(
                0,
                f"found no {'end' if start else 'start'} of the intervals among {listing(cells.columns)}; "
                f"name the columns, as in {{path: {self.path.name}, from: ..., to: ...}}",
            )
        if stop:
            return [replace(self.time, columns=start), replace(self.time, columns=stop)], False
        unit = None if heading_unit(cells.find(duration[0], "duration"), cells.units) else self.time.unit
        return [replace(self.time, columns=start), TimeColumn(duration, unit)], True


@dataclass(frozen=True)
class IntervalsPlan:
    """Where intervals come from. No file is opened until they are read."""

    place: Place
    parts: tuple[_File | _Entry, ...]

    def files(self) -> list[Path]:
        return [part.path for part in self.parts if isinstance(part, _File)]

    def read(self, clock: str | None) -> tuple[Array, Array]:
        """Give the starts and the stops in int64 nanoseconds on `clock`, in the order in which they are written."""
        found, none = self.tables(clock), [np.empty(0, np.int64)]
        return np.concatenate(none + [one.starts for one in found]), np.concatenate(none + [one.stops for one in found])

    def tables(self, clock: str | None) -> list[Intervals]:
        """Give the intervals of each file or entry, with their other columns."""
        return [own.on_clock(clock) for own in self.written()]

    def written(self) -> list[Written]:
        return [part.read() for part in self.parts]


def load_intervals(reader: Reader, node: Node, folder: Path) -> IntervalsPlan:
    """Read a path, `{path: ...}`, `{from: ..., to: ...}`, or a list of those. Paths are relative to `folder`."""
    parts: list[_File | _Entry] = []
    for item in read.items(node, "the intervals"):
        with reader.collecting():
            if not isinstance(item, Pairs):
                parts.append(_File(_path(item, folder)))
            elif "path" in item.values:
                keys = ("path", "zone", *_ENDS, *COUNT_KEYS, *LAYOUT_KEYS)
                parts.append(_file(reader.section(item, "a table of intervals", keys), folder))
            else:
                parts.append(_entry(reader.section(item, "an interval", (*_ENDS, "zone", "label", "path"))))
    return IntervalsPlan(node.place, tuple(parts))


def _path(node: Node, folder: Path) -> Path:
    if not isinstance(node, Text) or tick(node.text):
        raise SpecError.at(node.place, "an interval is a file, or two times such as {from: 10s, to: 12.5s}")
    return folder / read.path(node, "the file of intervals")


def _file(section: Section, folder: Path) -> _File:
    if "to" in section:
        section.refuse(["duration"], "it has 'to'")
    options = load_text_options(section)
    counting = section.pairs.without("format") if options.format in FORMATS else section.pairs
    time = load_counting(Section(section.reader, counting, section.what))
    named = tuple(section.get(key, words, ()) for key in _ENDS)
    return _File(_path(section["path"], folder), options, time, named, section.get("zone", load_zone, None))


def _entry(section: Section) -> _Entry:
    lasting = "duration" in section and "to" not in section
    if not lasting:
        section.refuse(["duration"], "it has 'to'")
    start, end = section.need("from", _moment, "10s"), section.need("duration" if lasting else "to", _moment, "12.5s")
    return _Entry(start, end, lasting, section.get("zone", load_zone, None), section.get("label", read.text, None))


def _moment(node: Node, what: str) -> Text:
    moment = Text(node.place, read.text(node, what))
    _instant(moment)
    return moment


def _instant(moment: Text) -> tuple[int, str | None]:
    """Read a date, or a time since the clock's zero such as `12.5s`."""
    size = tick("0s" if moment.text == "0" else moment.text)
    if size is not None and abs(size) < 2**63:
        return round(size), None
    date = parse_date(moment.text)
    if date is None or abs(date.nanoseconds) >= 2**63:
        advice = f"write a date such as 2026-03-01T08:00:00Z, or a number and a unit ({UNIT_NAMES}), as in 0.5s"
        raise SpecError.at(moment.place, f"'{moment.text}' is no time, or may be several; {advice}")
    return date


def _usual(key: str, cells: Cells) -> tuple[str, ...]:
    """Find an end by its usual names, with the column of its date if that stands apart."""
    from sensorio.formats.tabular.headings import stem
    from sensorio.formats.tabular.time_column import holds_dates

    def called(*affixes: str) -> list[str]:
        names = {name for word in _USUAL[key] for affix in affixes for name in (word + affix, affix + word)}
        return [name for name in cells.columns if stem(name) in names]

    times, dates = called("", *_AFFIXES), called("date", "datum")
    if len(times) > 1:
        raise cells.error(0, f"{listing(times)} may each be meant; name one, as in {{path: ..., {key}: {times[0]}}}")
    if times and key != "duration" and holds_dates(cells.columns[times[0]], r"\d\d?:\d\d.*"):
        dates = dates or [name for name in cells.columns if stem(name) in ("date", "datum", "day")]
        return (*dates[:1], *times)
    return tuple(times or dates[:1])


def _placed(written: Written, clock: str | None) -> Intervals:
    """Check intervals, and move them to the recording's `clock`."""
    found, error, lasting, zone = written.intervals, written.error, written.lasting, written.zone
    if not len(found.starts):
        return found
    for row in np.flatnonzero((found.starts == NO_TIME) | (found.stops == NO_TIME))[:1]:
        lacking = "start" if found.starts[row] == NO_TIME else "end"
        raise error(int(row), f"this interval has no {lacking}; give it one, even if it lies outside the recording")
    own, other = written.clocks
    if (lasting and other) or (not lasting and (own is None) != (other is None)):
        raise error(0, "write both ends as dates or both as numbers, and a duration as a number")
    starts = _moved(found.starts, own, zone, clock, error)
    stops = starts + found.stops if lasting else _moved(found.stops, other, zone, clock, error)
    for row in np.flatnonzero(stops < starts)[:1]:
        early = format_duration(int(starts[row]) - int(stops[row]))
        raise error(int(row), f"this interval ends {early} before it starts; correct it")
    return Intervals(starts, stops, found.table)


def _moved(
    times: Array, own: str | None, zone: str | None, clock: str | None, error: Callable[[int, str], Exception]
) -> Array:
    if own == "local" and zone and clock != "local":
        times, own = times.copy(), "utc"
        for row in range(len(times)):  # One by one, since the order of intervals says nothing about a repeated hour.
            try:
                times[row] = local_to_utc(times[row : row + 1], zone)[0]
            except AlignError:
                message = (
                    f"this time was skipped or came twice in {zone}; write all times with their offset, such as +01:00"
                )
                raise error(row, message) from None
    if own is None and clock in ("utc", "local") and times.max() < _YEAR_1973:
        raise error(
            0,
            f"the recording's times are dates, and {format_time(int(times[0]), None)} would be in the early 1970s; "
            "write dates, or give the table epoch: with the date that it counts from",
        )
    if own in (None, clock):
        return times
    if (own, clock) == ("local", "utc"):
        advice = "add zone: with the one that they were written in, such as UTC or Europe/Berlin"
        raise error(0, f"these dates have no zone, but the recording is on UTC; {advice}")
    theirs = "count from no stated date" if clock is None else "have no zone" if clock == "local" else f"are on {clock}"
    advice = (
        "give the streams clock: {zone: ...}"
        if clock == "local"
        else "write numbers, or give the streams clock: {zero: ...}"
    )
    raise error(0, f"these times are on the clock '{own}', but the recording's times {theirs}; {advice}")
