"""Find where a counter wrapped, where its device rebooted, and where the files of a stream cover the same time.

Files do that if they are of parallel machines, or of runs that each start at 0. Rows count from 0, in file order.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from sensorio.alignment.clocks.plan import ClockPlan
from sensorio.alignment.clocks.scales import converted, first_timed
from sensorio.base.arrays import Array
from sensorio.base.errors import AlignError
from sensorio.base.mapped import allocate, blocks
from sensorio.base.times import NO_TIME, SECOND, format_time
from sensorio.decode.wraps import Stamps, Unwrapper
from sensorio.spec.messages import Wrap

_CONTEXT = 16
_CHOICES = "Write clock: {reboot: never} to sort the rows, or clock: {reboot: 1s} if each step back is a reboot"


@dataclass(frozen=True)
class Segment:
    """The rows from one reboot to the next. `base` is what earlier segments' wraps added to its times."""

    start: int
    stop: int
    base: int = 0


class ShuffledError(AlignError):
    """Steps back that look like rows out of order, and not like reboots."""


def unwrapped(times: Array, wrap: Wrap) -> Array:
    """Add a period after each wrap, as reading does for a spec's `wrap`."""
    result = allocate(len(times), np.int64)
    unwrapper = Unwrapper(wrap)
    for part in blocks(len(times)):
        block = np.array(times[part])
        unwrapper.apply([Stamps(block)])
        result[part] = block
    return result


def rewrapped(times: Array, period: int, longest_gap: int) -> Array:
    """Judge again, by a recording's own `reboot`, the gaps across a wrap that reading took for reboots."""
    first = first_timed(times)
    if first is None or not any((np.diff(known) < -period // 2).any() for _, known, _ in _timed_blocks(times)):
        return times
    base = int(times[first]) // period * period
    readings = converted(times, lambda block: block % period)
    return converted(unwrapped(readings, Wrap((Fraction(period),), longest_gap)), lambda block: block + base)


def find_segments(name: str, times: Array, plan: ClockPlan, wrap: int | None, *, live: bool) -> list[Segment]:
    """Cut a counter's rows at its reboots. When `live`, no row is judged by a later one."""
    starts: list[int] = []
    for rows, known, fresh in _timed_blocks(times):
        steps = np.diff(known)
        back = np.flatnonzero(steps < -(SECOND if plan.reboot is None else plan.reboot)) + 1
        if plan.reboot is None:
            back = _lasting(name, plan, rows, known, back, live=live)
        elif wrap:
            back = np.union1d(back, _false_wraps(known, steps, wrap, plan.reboot))
        starts += rows[back[(back >= fresh.start) & (back < fresh.stop)]].tolist()
    segments = [
        Segment(start, stop, int(times[start]) // wrap * wrap if wrap and start else 0)
        for start, stop in itertools.pairwise([0, *starts, len(times)])
    ]
    if starts and plan.reboot is None:
        _check_reboots(name, times, plan, segments, live=live)
    return segments


def _timed_blocks(times: Array) -> Iterator[tuple[Array, Array, slice]]:
    """Yield the rows that have a time and those times, with some context on both sides of the slice that is new."""
    before = np.empty(0, np.int64)
    for part in blocks(len(times)):
        timed = part.start + np.flatnonzero(times[part] != NO_TIME)
        after = first_timed(times, part.stop) if len(timed) else None
        rows = np.concatenate([before, timed, np.array([] if after is None else [after], np.int64)])
        yield rows, times[rows], slice(len(before), len(before) + len(timed))
        before = rows[: len(before) + len(timed)][-_CONTEXT:]


def _lasting(name: str, plan: ClockPlan, rows: Array, times: Array, back: Array, *, live: bool) -> Array:
    """Leave out the steps back that one stray row explains: the row before them, or their own."""
    stray = (back >= 2) & (times[back] >= times[np.maximum(back - 2, 0)])
    if not live:
        stray |= times[np.minimum(back + 1, len(times) - 1)] >= times[back - 1]
    if not stray.all() and len(crowded := np.flatnonzero(back[2:] - back[:-2] <= 4)):
        raise _shuffled(name, plan, f"steps back again and again from row {rows[back[crowded[0]]]:,}")
    lasting: Array = back[~stray]
    return lasting


def _false_wraps(times: Array, steps: Array, wrap: int, reboot: int) -> Array:
    """Find the gaps across a multiple of `wrap` that are longer than `reboot`, though reading took them for wraps."""
    gaps = np.flatnonzero(steps > reboot)
    gaps = gaps[times[gaps] // wrap != times[gaps + 1] // wrap]
    return np.asarray(gaps + 1)


def _check_reboots(name: str, times: Array, plan: ClockPlan, segments: list[Segment], *, live: bool) -> None:
    for segment in segments[1:-1]:
        if segment.stop - segment.start < 3:
            raise _shuffled(name, plan, f"steps back at row {segment.start:,} and again at row {segment.stop:,}")
    if live:
        return
    firsts = np.array([times[first_timed(times, segment.start) or 0] for segment in segments])
    for index, segment in enumerate(segments[1:], 1):
        tail = times[max(segment.start, segment.stop - _CONTEXT) : segment.stop]
        tail = tail[tail != NO_TIME]
        if len(tail) > 3:
            ahead = firsts[:index] - tail[-1]
            if ((ahead > 0) & (ahead < 1.5 * np.median(np.diff(tail)))).any():
                raise _shuffled(name, plan, f"steps back at row {segment.start:,}, then runs up to an earlier row")


def _shuffled(name: str, plan: ClockPlan, what: str) -> AlignError:
    text = f"the time of '{name}' {what}, more like rows out of order than reboots. {_CHOICES}"
    return ShuffledError(*plan.misfit("reboot", text).args)


def describe_reboot(times: Array, segment: Segment) -> str:
    """Describe where a segment after the first begins."""
    earlier = times[: segment.start][::-1]
    before = int(earlier[first_timed(earlier) or 0])
    after = int(times[segment.start]) - segment.base
    return (
        f"at row {segment.start:,}, where its time goes from {format_time(before, None)} to {format_time(after, None)}"
    )


Span = tuple[int, int]

_EDGE_ROWS = 2
"""At each end of a file this many rows may be stale, or may have changed places with those of the next file."""


@dataclass(frozen=True)
class FileStarts:
    """The first row of each file of a stream, and a way to name the file of a row."""

    starts: Array = field(default_factory=lambda: np.zeros(1, np.int64))
    name_of: Callable[[int], object] = str

    def starts_in(self, order: Array | None) -> Array:
        """Return where each file after the first begins, once the rows are in this order."""
        if order is None or len(self.starts) < 2:
            return self.starts[1:]
        found = [self.starts[:0]]
        for part in blocks(max(0, len(order) - 1)):
            files = np.searchsorted(self.starts, order[part.start : part.stop + 1], side="right")
            found.append(part.start + 1 + np.flatnonzero(np.diff(files)))
        return np.concatenate(found)


def file_span(times: Array) -> Span | None:
    """Return the earliest and latest time of a file whose rows rise or fall, or None if it has no time."""
    if len(times) > 8 * _EDGE_ROWS:
        times = times[_EDGE_ROWS:-_EDGE_ROWS]
    first, from_end = first_timed(times), first_timed(times[::-1])
    if first is None or from_end is None:
        return None
    ends = int(times[first]), int(times[-1 - from_end])
    return min(ends), max(ends)


def find_overlap(spans: Sequence[Span | None]) -> tuple[int, int] | None:
    """Return the places of two spans that overlap, if any do."""
    ordered = sorted((span, place) for place, span in enumerate(spans) if span)
    for (earlier, one), (later, other) in itertools.pairwise(ordered):
        if _overlap(earlier, later):
            return min(one, other), max(one, other)
    return None


def describe_overlap(first: object, second: object) -> str:
    return (
        f"{first} and {second} cover the same time, so their rows cannot be one stream. "
        "Give each machine or run its own stream or recording"
    )


def runs_of_files(times: Array, segments: Sequence[Segment], files: FileStarts, wrap: int | None) -> list[Segment]:
    """On a counter, begin a new segment with each file that goes over the time of those before it again."""
    runs = []
    for segment in segments:
        start, base, covered = segment.start, segment.base, None
        for row, span in _file_spans(times, segment, files):
            if covered and _overlap(covered, span):
                stop = first_timed(times, row) or row
                runs.append(Segment(start, stop, base))
                start, covered = stop, None
                base = span[0] // wrap * wrap if wrap else 0
            covered = (min(covered[0], span[0]), max(covered[1], span[1])) if covered else span
        runs.append(Segment(start, segment.stop, base))
    return runs


def refuse_overlap(name: str, times: Array, segments: Sequence[Segment], files: FileStarts, plan: ClockPlan) -> None:
    """Raise an AlignError if two files of one segment overlap, unless the plan says what to do with rows out of order."""
    if "unsorted" in plan.places:
        return
    for segment in segments:
        found = _file_spans(times, segment, files)
        if pair := find_overlap([span for _, span in found]):
            overlap = describe_overlap(*(files.name_of(found[place][0]) for place in pair))
            raise plan.misfit(
                "unsorted",
                f"stream '{name}': {overlap}. If they are parts of one log, write clock: {{unsorted: sort}} to merge "
                "them, with duplicates: first if they repeat rows",
            )


def _file_spans(times: Array, segment: Segment, files: FileStarts) -> list[tuple[int, Span]]:
    """Return the first row and the span of each file's part of a segment."""
    inside = files.starts[(files.starts > segment.start) & (files.starts < segment.stop)]
    edges = itertools.pairwise([segment.start, *inside.tolist(), segment.stop]) if len(inside) else ()
    return [(start, span) for start, stop in edges if (span := file_span(times[start:stop]))]


def _overlap(one: Span, other: Span) -> bool:
    """One file may end at the very time at which the next begins."""
    return one == other or (one[0] < other[1] and other[0] < one[1])
