"""Put a stream's rows in order of time, by its rules for unsorted rows and for duplicates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from sensorio.alignment.clocks.plan import ClockPlan
from sensorio.alignment.clocks.segments import Segment
from sensorio.base.arrays import Array
from sensorio.base.errors import plural
from sensorio.base.mapped import allocate, blocks
from sensorio.base.times import NO_TIME, format_duration


def in_order(
    name: str, times: Array, segments: Sequence[Segment], plan: ClockPlan, notes: list[str]
) -> tuple[Array, Array | None, tuple[int, ...]]:
    """Return the times that are kept, their rows (None for all, as they are), and where later segments start in them."""
    untimed = late = repeats = 0
    disordered = set()
    for segment in segments:
        for rows, block, latest in _with_latest(times, segment):
            missing = block == NO_TIME
            behind = (block < latest) & ~missing
            untimed += int(np.count_nonzero(missing))
            repeats += int(np.count_nonzero((block == latest) & ~missing))
            if behind.any():
                if plan.unsorted == "error":
                    at = int(behind.argmax())
                    raise plan.misfit(
                        "unsorted",
                        f"row {rows.start + at:,} of '{name}' is {format_duration(int(latest[at] - block[at]))} before "
                        "an earlier row; write unsorted: sort or unsorted: drop to accept that",
                    )
                late += int(np.count_nonzero(behind))
                disordered.add(segment)
    order = None
    starts = [segment.start for segment in segments]
    whole = sum(segment.stop - segment.start for segment in segments) == len(times)
    if untimed or late or not whole or (repeats and plan.duplicates != "keep"):
        order = allocate(len(times), np.int64)
        starts = []
        filled = repeats = 0
        for segment in segments:
            starts.append(filled)
            count = _fill(order[filled:], times, segment, sort=segment in disordered and plan.unsorted != "drop")
            count, repeated = _drop_duplicates(name, order[filled : filled + count], times, plan)
            filled += count
            repeats += repeated
        order = order[:filled]
        ordered = allocate(filled, np.int64)
        for part in blocks(filled):
            ordered[part] = times[order[part]]
        times = ordered
    for count, what in (
        (untimed, "with no time left out"),
        (late, f"out of order {'dropped' if plan.unsorted == 'drop' else 'sorted'}"),
        (repeats, f"with a duplicate time {'kept' if plan.duplicates == 'keep' else 'dropped'}"),
    ):
        if count:
            notes.append(f"'{name}': {plural(count, 'row')} {what}")
    return times, order, tuple(starts[1:])


def _with_latest(times: Array, segment: Segment) -> Iterator[tuple[slice, Array, Array]]:
    """Yield blocks of rows, their times, and for each the latest time before it in the segment."""
    last = NO_TIME
    for part in blocks(segment.stop - segment.start):
        rows = slice(segment.start + part.start, segment.start + part.stop)
        block = times[rows]
        latest = np.concatenate([[last], block])
        if (latest[1:] < latest[:-1]).any():
            np.maximum.accumulate(latest, out=latest)
        last = int(latest[-1])
        yield rows, block, latest[:-1]


def _fill(order: Array, times: Array, segment: Segment, *, sort: bool) -> int:
    """Write the timed rows of a segment, sorted or without the late ones, and count them."""
    count = 0
    for rows, block, latest in _with_latest(times, segment):
        kept = rows.start + np.flatnonzero((block != NO_TIME) & (sort | (block >= latest)))
        order[count : count + len(kept)] = kept
        count += len(kept)
    if sort:
        # Sorting records in place needs no memory beside the scratch file, and the row number keeps it stable.
        # Big-endian bytes with the sign flipped compare as the numbers do, and far faster than fields.
        keys = allocate((count, 2), ">u8")
        for part in blocks(count):
            keys[part, 0] = (times[order[part]] ^ NO_TIME).view(np.uint64)
            keys[part, 1] = order[part]
        keys.view("S16").sort(axis=0)
        for part in blocks(count):
            order[part] = keys[part, 1]
    return count


def _drop_duplicates(name: str, order: Array, times: Array, plan: ClockPlan) -> tuple[int, int]:
    """Move the rows that the rule for duplicates keeps to the front. Return their number and that of the duplicates."""
    count = repeats = 0
    last = NO_TIME
    for part in blocks(len(order)):
        rows = np.array(order[part])
        following = times[order[part.stop]] if part.stop < len(order) else NO_TIME
        padded = np.concatenate([[last], times[rows], [following]])
        same = padded[1:] == padded[:-1]
        last = int(padded[-2])
        if plan.duplicates == "error" and same[:-1].any():
            raise plan.misfit(
                "duplicates",
                f"row {rows[same.argmax()]:,} of '{name}' has the time of an earlier row; write duplicates: keep, "
                "first or last to accept that",
            )
        repeats += int(np.count_nonzero(same[:-1]))
        if plan.duplicates != "keep":
            rows = rows[~(same[1:] if plan.duplicates == "last" else same[:-1])]
        order[count : count + len(rows)] = rows
        count += len(rows)
    return count, repeats
