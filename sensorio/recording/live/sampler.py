"""Decide which samples of growing streams can be made, and make them with the ordinary sampler. It does no waiting.

Of each stream, it keeps only the part that samples to come can still read.
"""

from __future__ import annotations

import bisect
import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from sensorio.alignment.gaps import LIVE_STEPS
from sensorio.alignment.instants import Instants
from sensorio.alignment.matching import Stream
from sensorio.base.arrays import Array
from sensorio.base.errors import AlignError, UsageError, listing
from sensorio.base.times import NO_TIME, SECOND
from sensorio.recording.assembly import Assembly
from sensorio.recording.config.file import RecordingPlan
from sensorio.recording.inputs.interval import IntervalUnion
from sensorio.recording.live.deadlines import NO_ROWS, Deadline, extent_of, latest_of, limits_of
from sensorio.recording.samples.collate import Sample, unstack
from sensorio.recording.samples.sampler import Sampler
from sensorio.recording.samples.selection import survey
from sensorio.recording.samples.statistics import Statistics, StatisticsLike, measured_inputs, prepare
from sensorio.recording.streams.model import Opened, stacked
from sensorio.spec.messages import NEVER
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


LOG = logging.getLogger("sensorio.capture")
_LATEST_LEAD = 10 * SECOND
"""While the stream that gives the samples their times is silent, the others are kept this long for it."""
_BLOCK_STEPS, _BLOCK = 1 << 17, 1024


class LiveSampler:
    """Takes rows with `add`, and returns samples with `make`. Instants named `clock` are monotonic nanoseconds.

    Attributes:
        channels: For each input, the name of each channel.
        dropped: How many instants gave no sample, by reason.
        masked: How many samples lack a value, by input.
        late: How many instants did not wait for a stream, by stream.
    """

    def __init__(
        self, plan: RecordingPlan, growing: Mapping[str, Table], fixed: Mapping[str, Opened], statistics: StatisticsLike
    ) -> None:
        assert plan.sample
        self._sample = plan.sample
        self._deadline = plan.sample.deadline or 0
        self._tails = Tails(replace(plan, sample=replace(plan.sample, exclude=None)), growing, fixed)
        exclude = plan.sample.exclude
        self._excluded = IntervalUnion(*exclude.read(self._tails.assembly.timeline.clock)) if exclude else None
        model = Sampler.of_recording(self._tails.assembly)
        self.statistics = _saved_statistics(model, plan.statistics if statistics is None else statistics)
        prepare(model, self.statistics, quiet=True)
        self.channels = {entry.name: entry.channels for entry in model.inputs}
        self._reaches = {plan.sample.on: Reach()} if plan.sample.on else {}
        self._reaches.update(reaches_of(model))
        self._growing = [name for name in self._reaches if name in growing]
        if not self._growing:
            raise UsageError(f"no input of {plan.path} comes from the capture; use SampleDataset for files")
        self._block = min(_BLOCK, 1 + _BLOCK_STEPS // max(entry.steps for entry in model.inputs))
        self._memory = _LATEST_LEAD + self._deadline + max(reach.beyond for reach in self._reaches.values())
        self._memory += sum(abs(plan.clocks[name].shift) + plan.clocks[name].latency for name in self._growing)
        self.dropped, self.masked, self.late = Counter[str](), Counter[str](), Counter[str]()
        self._next = 0  # The number of the first instant that is not made yet.
        self._time = NO_TIME  # The time of the one before it.
        self._start: int | None = None
        self._seen: dict[str, int] = {}
        self._previous: list[Deadline] = []
        self._warned: set[str] = set()

    def recall(self, parts: Mapping[str, Table]) -> None:
        """Take rows of an earlier run, which give no samples."""
        self._tails.add(parts)
        self._trim()

    def resume(self, deadlines: Sequence[Deadline]) -> None:
        """Begin after the samples of the earlier runs."""
        self._previous = sorted(deadlines, key=lambda deadline: int(deadline.samples[-1]))[-1:]
        self._next = self._instants(None).count + self._removed

    def add(self, parts: Mapping[str, Table], clock: int) -> None:
        before = self._tails.assembly.streams
        self._tails.add(parts)
        firsts = []
        for name in self._growing:
            old, new = before[name], self._tails.assembly.streams[name]
            if len(new.starts) > len(old.starts) and not self._sample.on:
                raise AlignError(
                    f"'{name}' rebooted, and a live grid cannot tell where its last segment ends; "
                    f"sample with on: {name} in place of 'every', or record to a new file"
                )
            if len(new.times) > len(old.times):
                self._seen[name] = clock
                firsts.append(int(new.times[len(old.times)]))
        if firsts and self._start is None:
            self._start = min(firsts)
            if not self._sample.on:  # The pause between two runs is past.
                self._next = max(self._next, _count_until(self._instants(self._start), self._start - 1))

    def make(
        self, clock: int | None, record: Callable[[Deadline], None], *, ended: bool = False
    ) -> list[Sample] | None:
        """Return the samples of the next block of instants, which may all be dropped, or None if none is ready.

        Args:
            clock: When all rows so far had been added. None while more are waiting to be read.
            record: Keeps a deadline. It is called before its samples are given.
            ended: No more rows will come.
        """
        if self._start is None:
            return None
        passed = {name: self._passed(name) for name in self._growing}
        ready = NEVER if ended else self._ready(passed, clock)
        instants = self._instants(None if ended else ready)
        stride = self._sample.stride
        first = -(-self._next // stride) * stride - self._removed
        numbers = np.arange(first, min(_count_until(instants, ready), first + self._block * stride), stride)
        if not len(numbers):
            self._trim()
            return None
        times = instants.query(numbers).time
        lost = {name: floor for name in self._growing if (floor := self._tails.floors[name]) > times[0]}
        if lost:
            numbers, times = (values[times < min(lost.values())] for values in (numbers, times))
        deadlines = self._previous + self._late(times, passed | dict.fromkeys(lost, NO_TIME), lost)
        for deadline in deadlines[len(self._previous) :]:
            record(deadline)
        self._previous = deadlines[-1:]
        self._time = int(times[-1])
        self._next = int(numbers[-1]) + self._removed + 1
        assembly = self._tails.assembly
        sampler = Sampler.of_recording(assembly, limits_of(deadlines, assembly.streams), self._time, quiet=True)
        sampler.excluded = self._excluded
        prepare(sampler, self.statistics, quiet=True)
        kept = survey(sampler, numbers, self.dropped, self.masked)[0]
        if not ended:
            self._warn()
        return unstack(sampler.dense(sampler.instants.query(kept)))

    @property
    def _removed(self) -> int:
        return self._tails.removed[self._sample.on] if self._sample.on else 0

    def _last(self, name: str) -> int:
        times = self._tails.assembly.streams[name].times
        return int(times[-1]) if len(times) else NO_TIME

    def _passed(self, name: str) -> int:
        """Return the time of the last sample that no later row can change. One may come with the time of the last."""
        reach = self._reaches[name]
        return max(NO_TIME, self._last(name) - reach.ahead - 1) if reach.waits else NEVER

    def _ready(self, passed: Mapping[str, int], clock: int | None) -> int:
        """The present is taken from the rows, so that it needs no relation between their clock and the computer's."""
        now = max(self._last(name) + max(0, (clock or seen) - seen) for name, seen in self._seen.items())
        ends = [max(time, now - self._deadline - self._reaches[name].beyond) for name, time in passed.items()]
        return min(ends + [self._last(name) for name in self._reaches if name not in passed and not self._sample.on])

    def _instants(self, until: int | None) -> Instants:
        streams = self._tails.assembly.streams
        if self._sample.on:
            return Instants.of_rows(streams[self._sample.on])
        until = max((time for time in (until, latest_of(self._previous)) if time is not None), default=None)
        return Instants.grid((streams[name] for name in self._reaches), self._sample.every, until)

    def _late(self, times: Array, passed: Mapping[str, int], lost: Mapping[str, int]) -> list[Deadline]:
        """Samples of one time share one deadline. One that comes after a stream's rows are gone does without that stream."""
        settled = latest_of(self._previous)
        times = times if settled is None else times[times > settled]
        self.late += Counter({name: int(np.count_nonzero(times > time)) for name, time in passed.items()})
        times = times[times > min(passed.values())]
        if not len(times):
            return []
        streams = self._tails.assembly.streams
        rows = {name: NO_ROWS if name in lost else extent_of(streams[name].times) for name in self._growing}
        return [Deadline(np.unique(times), rows)]

    def _warn(self) -> None:
        for name in self.late.keys() - self._warned:
            self._warned.add(name)
            LOG.warning("'%s' missed a sample's deadline; if it is not silent, check its clock and 'deadline'", name)

    def _trim(self) -> None:
        for name in self._tails.removed:
            if (last := self._last(name)) != NO_TIME:
                self._tails.trim(name, max(self._time, last - self._memory), self._reaches.get(name, Reach()))


def _count_until(instants: Instants, time: int) -> int:
    return bisect.bisect_right(range(instants.count), time, key=lambda n: int(instants.query(np.array([n])).time[0]))


def _saved_statistics(model: Sampler, statistics: StatisticsLike) -> Statistics:
    if statistics is not None:
        return statistics if isinstance(statistics, Statistics) else Statistics.load(statistics)
    if measured := measured_inputs(model):
        raise UsageError(
            f"{listing(measured)} must be normalised as in training; pass statistics=, from the training dataset or from "
            "the file that its statistics.save wrote"
        )
    return Statistics({})
