"""Bring streams to one clock, where the conversion is defined."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from sensorio.base.errors import AlignError
from sensorio.base.times import NO_TIME, SECOND
from sensorio.decode.arrays import Array

GPS_EPOCH = 315_964_800 * SECOND
_LEAP_MONTHS = (
    "1981-07 1982-07 1983-07 1985-07 1988-01 1990-01 1991-01 1992-07 1993-07 1994-07 1996-01 1997-07 1999-01 "
    "2006-01 2009-01 2012-07 2015-07 2017-01"
)
_LEAPS = np.array(_LEAP_MONTHS.split(), "datetime64[ns]").view(np.int64)
"""The UTC instants from which GPS time is one more second ahead."""


def gps_to_utc(times: Array) -> Array:
    """Convert nanoseconds since 1980-01-06 on the GPS clock to Unix time. A leap second repeats the second before it."""
    starts = _LEAPS - GPS_EPOCH + np.arange(len(_LEAPS)) * SECOND
    converted = times + GPS_EPOCH - np.searchsorted(starts, times, side="right") * SECOND
    return np.where(times == NO_TIME, NO_TIME, converted)


def common_clock(clocks: Mapping[str, str | None]) -> str | None:
    """Give the clock that all streams can be brought to. A stream with no named clock is taken to be on it."""
    named = {clock for clock in clocks.values() if clock}
    if named == {"gps", "utc"}:
        return "utc"
    if len(named) > 1:
        found = ", ".join(f"'{name}' is on {clock}" for name, clock in clocks.items() if clock)
        raise AlignError(
            f"the streams are on different clocks ({found}), and only gps converts to utc. If you know how they "
            "relate, correct one stream's time and clock: table.time = table.time + shift; table.clock = ..."
        )
    return next(iter(named), None)


def on_clock(times: Array, own: str | None, common: str | None) -> Array:
    return gps_to_utc(times) if (own, common) == ("gps", "utc") else times
