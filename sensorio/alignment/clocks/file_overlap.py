"""Keep the files of a stream apart where they cover the same time, as parallel machines or runs that each start at 0 do."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from sensorio.alignment.clocks.plan import ClockPlan
from sensorio.alignment.clocks.scales import first_timed
from sensorio.alignment.clocks.segments import Segment
from sensorio.base.arrays import Array
from sensorio.base.mapped import blocks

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
        for row, span in _spans(times, segment, files):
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
        found = _spans(times, segment, files)
        if pair := find_overlap([span for _, span in found]):
            overlap = describe_overlap(*(files.name_of(found[place][0]) for place in pair))
            raise plan.misfit(
                "unsorted",
                f"stream '{name}': {overlap}. If they are parts of one log, write clock: {{unsorted: sort}} to merge "
                "them, with duplicates: first if they repeat rows",
            )


def _spans(times: Array, segment: Segment, files: FileStarts) -> list[tuple[int, Span]]:
    """Return the first row and the span of each file's part of a segment."""
    inside = files.starts[(files.starts > segment.start) & (files.starts < segment.stop)]
    edges = itertools.pairwise([segment.start, *inside.tolist(), segment.stop]) if len(inside) else ()
    return [(start, span) for start, stop in edges if (span := file_span(times[start:stop]))]


def _overlap(one: Span, other: Span) -> bool:
    """One file may end at the very time at which the next begins."""
    return one == other or (one[0] < other[1] and other[0] < one[1])
