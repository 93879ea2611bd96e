"""Place damage in time. Rows do not keep their byte offsets, so the input is decoded again, in parts that end at the gaps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError
from sensorio.base.times import NO_TIME, format_time
from sensorio.decode.decoder import Feedable
from sensorio.files.input import Input
from sensorio.formats.base import CHUNK_SIZE
from sensorio.table.log import Gap, Gaps, Log, Report, gaps_of

MOST_PLACED = 200


@dataclass
class PlacedGap:
    """A gap, with the times in nanoseconds of one table's rows on either side, where it has any."""

    gap: Gap
    before: int | None = None
    after: int | None = None

    @property
    def end(self) -> int:
        """Read up to here, a decoder has had its look past the row before, and has none of the row after."""
        return self.gap.offset + self.gap.length


@dataclass
class Damage:
    """The gaps of one file.

    Attributes:
        error: The summary of all of them.
        file: Its name, on a page about several files.
        lane: The lane of the timeline that shows them.
        beside: The table by whose rows they are placed, on the clock `clock`.
    """

    report: Report
    error: DecodeError
    file: str = ""
    lane: str = "damage"
    beside: str = ""
    clock: str | None = None

    def __post_init__(self) -> None:
        self.placed = spread(gaps_of(self.report))

    def when(self, placed: PlacedGap) -> str:
        sides = (("after", placed.before), ("before", placed.after))
        return " and ".join(f"{word} {format_time(time, self.clock)}" for word, time in sides if time is not None)

    def __str__(self) -> str:
        if not self.placed:  # It has only warnings.
            return str(self.error)
        first = self.when(self.placed[0]) if self.placed[0].gap.offset == self.error.offset else ""
        where = f" in {self.file}" if self.file else ""
        when = f", {first}" if first else ""
        return f"Damage{where} at byte {self.error.offset:,}{when}: {self.error.message}"


def spread(gaps: Gaps) -> list[PlacedGap]:
    """Return all the gaps, or of very many, the largest in each stretch of the input."""
    rows = gaps.rows
    if len(rows) > MOST_PLACED:
        stretches = rows[:, 0] // (rows[:, 0].max() // MOST_PLACED + 1)
        order = np.lexsort((-rows[:, 1], stretches))
        rows = rows[order[np.unique(stretches[order], return_index=True)[1]]]
    return [PlacedGap(gap) for gap in sorted(Gaps(rows, gaps.reasons).first(), key=lambda gap: gap.offset)]


def place(source: Input, decoder: Feedable, times_in: Callable[[Log], Array | None], damage: list[PlacedGap]) -> None:
    """Fill in the times around each gap, from those that `times_in` finds in each part. The source is at its start."""
    ahead = sorted(damage, key=lambda placed: -placed.end)
    waiting: list[PlacedGap] = []
    last = None
    for position, part in _parts(source, decoder, [placed.end for placed in ahead]):
        times = times_in(part)
        if times is not None and len(times := times[times != NO_TIME]):
            while waiting:
                waiting.pop().after = int(times[0])
            last = int(times[-1])
        while ahead and ahead[-1].end <= position:
            ahead[-1].before = last
            waiting.append(ahead.pop())
        if not (ahead or waiting):
            return


def _parts(source: Input, decoder: Feedable, cuts: list[int]) -> Iterator[tuple[int, Log]]:
    """Yield each part with the offset that was read up to. `cuts` fall, and are used up."""
    tail: Array = np.empty(0, np.uint8)
    position, final = 0, False
    while not final:
        size = max(CHUNK_SIZE, len(tail))
        chunk = np.empty(cuts.pop() - position if cuts and cuts[-1] - position <= size else size, np.uint8)
        filled = source.fill(chunk)
        data = np.concatenate([tail, chunk[:filled]])
        final = filled < len(chunk)
        position += filled
        part, used = decoder.feed(data, final)
        tail = data[used:]
        yield position, part
