"""Turn wall-clock times into UTC. An hour that came twice is settled by the order of the rows, or refused."""

from __future__ import annotations

import datetime

import numpy as np

from sensorio.alignment.clocks.scales import HOUR, find_zone
from sensorio.base.arrays import Array
from sensorio.base.errors import AlignError
from sensorio.base.mapped import allocate, blocks
from sensorio.base.times import NO_TIME

_OFFSET = "write the zone as a fixed offset, such as zone: '+01:00', or give the times with their offsets"


def local_to_utc(times: Array, zone: str) -> Array:
    """Convert nanoseconds since 1970 as a wall clock in `zone` showed them."""
    result = allocate(len(times), np.int64)
    repeated, lengths = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for part in blocks(len(times)):
        summer, winter = (_localize(times[part], find_zone(zone), summer=choice) for choice in (True, False))
        if len(skipped := np.flatnonzero((summer == NO_TIME) & (times[part] != NO_TIME))):
            raise AlignError(f"{_row(times, part.start + skipped[0])}, which the clocks of {zone} skipped; {_OFFSET}")
        result[part] = np.minimum(summer, winter)
        twice = np.flatnonzero(summer != winter)
        repeated.append(part.start + twice)
        lengths.append(abs(summer[twice] - winter[twice]))
    rows, length = np.concatenate(repeated), np.concatenate(lengths)
    nights = np.flatnonzero(abs(np.diff(times[rows])) > 24 * HOUR) + 1
    for night, extra in zip(np.split(rows, nights), np.split(length, nights), strict=True):
        if len(night):
            result[night[_second_pass(times, night, int(extra[0]), zone) :]] += extra[0]
    return result


def _localize(times: Array, zone: datetime.tzinfo | None, *, summer: bool) -> Array:
    import pandas as pd

    index = pd.DatetimeIndex(np.asarray(times).view("datetime64[ns]"))
    aware = index.tz_localize(zone, ambiguous=np.full(len(times), summer), nonexistent="NaT")
    return aware.tz_convert(None).to_numpy().view(np.int64)


def _second_pass(times: Array, rows: Array, length: int, zone: str) -> int:
    """Find where, among the `rows` of a repeated hour, the clocks went back."""
    steps = np.diff(times[rows])
    back = np.flatnonzero(steps < -length // 4)
    if len(rows) == 2 and steps[0] <= 0 and rows[0] and times[rows[0]] - times[rows[0] - 1] >= length // 2:
        return 1  # An hourly log shows the same time twice.
    if len(back) != 1 or (steps > length // 2).any():
        raise AlignError(
            f"{_row(times, rows[0])}, which came twice in {zone}, and the order of the rows does not show which is "
            f"meant; {_OFFSET}"
        )
    return int(back[0]) + 1


def _row(times: Array, row: int) -> str:
    return f"row {row:,} is at {np.datetime64(int(times[row]), 'ns').astype('datetime64[s]')}"
