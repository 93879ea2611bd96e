"""Thin a series of any length to a few thousand of its points, without losing a spike or a dropout.

Rows fall into buckets, whose width doubles as rows come. A bucket keeps its first, last, lowest and highest point, and
its first missing one. So the result is the same however the rows are split into parts. Buckets count rows and not time,
so that one wild time or a reboot cannot squeeze the rest together.
"""

from __future__ import annotations

import copy

import numpy as np

from sensorio.base.arrays import Array

BUCKETS = 512


class Trace:
    """The kept points of one series.

    Attributes:
        times: int64 nanoseconds, or row numbers where there is no time.
        values: float64, with NaN where one is missing or not finite.
        count: How many rows it was given.
        missing: How many of those were NaN or infinite.
    """

    def __init__(self) -> None:
        self.rows = np.empty(0, np.int64)
        self.times = np.empty(0, np.int64)
        self.values = np.empty(0)
        self.count = self.missing = 0

    def add(self, times: Array, values: Array) -> None:
        """Take the next rows."""
        if not len(values):
            return
        finite = np.isfinite(values)
        with np.errstate(invalid="ignore"):  # A signalling NaN trips the conversion.
            values = np.where(finite, values.astype(np.float64, copy=False), np.nan)
        rows = np.concatenate([self.rows, np.arange(self.count, self.count + len(values))])
        self.count += len(values)
        self.missing += int(np.count_nonzero(~finite))
        times, values = np.concatenate([self.times, times]), np.concatenate([self.values, values])
        width = 1 << ((self.count - 1) // BUCKETS).bit_length()
        kept = _kept(values, np.searchsorted(rows, np.arange(0, self.count, width)))
        self.rows, self.times, self.values = rows[kept], times[kept], values[kept]

    def along_rows(self) -> Trace:
        """Return the same points with row numbers for times."""
        other = copy.copy(self)
        other.times = self.rows
        return other

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and highest value, which are NaN if there is none."""
        return float(np.fmin.reduce(self.values, initial=np.nan)), float(np.fmax.reduce(self.values, initial=np.nan))


def _kept(values: Array, starts: Array) -> Array:
    sizes = np.diff(starts, append=len(values))
    kept = [starts, starts + sizes - 1]
    extremes = (values == np.repeat(extreme.reduceat(values, starts), sizes) for extreme in (np.fmin, np.fmax))
    for hits in map(np.flatnonzero, (*extremes, np.isnan(values))):
        firsts = np.searchsorted(hits, starts)
        kept.append(hits[firsts[firsts < len(hits)]])
    return np.unique(np.concatenate(kept))
