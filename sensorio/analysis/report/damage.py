"""Place damage in time. Rows do not keep their byte offsets, so the input is decoded again, in parts that end at the gaps."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sensorio.base.times import NO_TIME
from sensorio.decode.arrays import Array
from sensorio.decode.decoder import Feedable
from sensorio.decode.log import Gap, Gaps, Log
from sensorio.logs.reading import CHUNK_SIZE
from sensorio.logs.sources import Source

MOST_PLACED = 200


@dataclass
class Placed:
    """A gap, with the times in nanoseconds of one table's rows on either side, where it has any."""

    gap: Gap
    before: int | None = None
    after: int | None = None

    @property
    def end(self) -> int:
        """Read up to here, a decoder has had its look past the row before, and has none of the row after."""
        return self.gap.offset + self.gap.length


def spread(gaps: Gaps) -> list[Placed]:
    """Give all the gaps, or of very many, the largest in each stretch of the input."""
    rows = gaps.rows
    if len(rows) > MOST_PLACED:
        stretches = rows[:, 0] // (rows[:, 0].max() // MOST_PLACED + 1)
        order = np.lexsort((-rows[:, 1], stretches))
        rows = rows[order[np.unique(stretches[order], return_index=True)[1]]]
    return [Placed(gap) for gap in sorted(Gaps(rows, gaps.reasons).first(), key=lambda gap: gap.offset)]


def place(source: Source, decoder: Feedable, table: str, damage: list[Placed]) -> None:
    """Fill in the times of `table` around each gap. The source is at its start."""
    ahead, waiting, last = sorted(damage, key=lambda own: -own.end), list[Placed](), None
    for position, part in _parts(source, decoder, [own.end for own in ahead]):
        times = part[table].time if table in part else None
        if times is not None and len(times := times[times != NO_TIME]):
            while waiting:
                waiting.pop().after = int(times[0])
            last = int(times[-1])
        while ahead and ahead[-1].end <= position:
            ahead[-1].before = last
            waiting.append(ahead.pop())
        if not (ahead or waiting):
            return


def _parts(source: Source, decoder: Feedable, cuts: list[int]) -> Iterator[tuple[int, Log]]:
    """Give each part with the offset that was read up to. `cuts` fall, and are used up."""
    tail: Array = np.empty(0, np.uint8)
    position, final = 0, False
    while not final:
        size = max(CHUNK_SIZE, len(tail))
        chunk = np.empty(cuts.pop() - position if cuts and cuts[-1] - position <= size else size, np.uint8)
        filled = source.fill(chunk)
        data, final, position = np.concatenate([tail, chunk[:filled]]), filled < len(chunk), position + filled
        part, used = decoder.feed(data, final)
        tail = data[used:]
        yield position, part
