"""Convert between GPS time, in nanoseconds since 1980-01-06, and Unix time."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from sensorio.base.times import NO_TIME, SECOND

GPS_EPOCH = 315_964_800 * SECOND
_LEAP_MONTHS = (
    "1981-07 1982-07 1983-07 1985-07 1988-01 1990-01 1991-01 1992-07 1993-07 1994-07 1996-01 1997-07 1999-01 "
    "2006-01 2009-01 2012-07 2015-07 2017-01"
)
_LEAPS = np.array(_LEAP_MONTHS.split(), "datetime64[ns]").view(np.int64)
"""The UTC instants from which GPS time is one more second ahead."""


def gps_to_utc(times: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return Unix time. A leap second repeats the second before it."""
    starts = _LEAPS - GPS_EPOCH + np.arange(len(_LEAPS)) * SECOND
    converted = times + GPS_EPOCH - np.searchsorted(starts, times, side="right") * SECOND
    return np.where(times == NO_TIME, NO_TIME, converted)


def utc_to_gps(times: NDArray[np.int64]) -> NDArray[np.int64]:
    converted = times - GPS_EPOCH + np.searchsorted(_LEAPS, times, side="right") * SECOND
    return np.where(times == NO_TIME, NO_TIME, converted)
