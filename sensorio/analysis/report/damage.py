"""The section of a report that lists skipped bytes, and places them in time.

Rows do not keep their byte offsets, so the input is decoded again, in parts that end at the gaps.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sensorio.analysis.report.page import Page
from sensorio.analysis.report.plots import NAMES_WIDTH, RED, WIDE, Axis, axes_for, rendered
from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError, plural
from sensorio.base.markup import Html, shortened, table, tag
from sensorio.base.times import NO_TIME, format_time
from sensorio.decode.decoder import Feedable
from sensorio.files.input import Input
from sensorio.formats.base import CHUNK_SIZE
from sensorio.table.log import Gap, Gaps, Log, Report, gaps_of

MOST_PLACED = 200

_MOST_FILES, _GAPS_IN_VIEW = 12, 10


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


def add_damage(page: Page, damage: Sequence[Damage]) -> None:
    damage = [file for file in damage if file.placed]
    for file in damage[:_MOST_FILES]:
        gaps = gaps_of(file.report)
        if file.file:
            page.add("Damage", tag("h3", shortened(file.file, 200)))
        if file.report.total_bytes:
            page.add("Damage", _byte_map(gaps, file.report.total_bytes))
        rows = [
            (f"{placed.gap.offset:,}", f"{placed.gap.length:,}", file.when(placed), placed.gap.reason)
            for placed in file.placed
        ]
        titles = (">at byte", ">bytes", "when", "reason")
        rest = rows[_GAPS_IN_VIEW:]
        page.add("Damage", table(titles, rows[:_GAPS_IN_VIEW]))
        if rest:
            page.add("Damage", tag("details", tag("summary", f"{len(rest):,} more"), table(titles, rest, len(rest))))
        if any(map(file.when, file.placed)):
            page.add("Damage", tag("p", tag("small", f"The times are those of the nearest rows of {file.beside}.")))
        if len(gaps) > len(rows):
            page.left_out.append(
                f"Of {plural(len(gaps), 'gap')}, the {len(rows)} largest in their stretch of {file.file or 'the file'} "
                "are listed and placed in time. sensorio info --json lists all."
            )
    if len(damage) > _MOST_FILES:
        page.left_out.append(f"The gaps of {_MOST_FILES} of {len(damage):,} damaged files are listed.")


def _byte_map(gaps: Gaps, total: int) -> Html:
    """Draw what share of each stretch of the input was skipped. A gap of no length counts as one."""
    edges = np.linspace(0, max(total, 1), 401)
    rows = gaps.rows[np.argsort(gaps.rows[:, 0], kind="stable")]
    lengths = np.maximum(rows[:, 1], 1)
    starts = np.minimum(rows[:, 0], edges[-1] - lengths)
    sums = np.cumsum(lengths)
    skipped = np.interp(edges, np.ravel([starts, starts + lengths], "F"), np.ravel([sums - lengths, sums], "F"))
    with axes_for(Axis(0, total, label="byte"), (WIDE, 120), NAMES_WIDTH) as axes:
        axes.stairs(100 * np.diff(skipped) / edges[1], edges, fill=True, color=RED)
        middles = (starts + lengths / 2)[np.unique(starts // edges[4], return_index=True)[1]]
        axes.plot(middles, np.zeros(len(middles)), "x", color="black", clip_on=False)
        axes.set_ylabel("% of the bytes here\nthat were skipped", rotation=0, horizontalalignment="right")
        return rendered(axes, "Damage by byte")
