"""Follow a series of any length in bounded memory: a few thousand of its points, and the steps of its time.

No spike or dropout is lost. Rows fall into buckets, whose width doubles as rows come. A bucket keeps its first, last,
lowest and highest point, and its first missing one. So the result is the same however the rows are split into parts.
Buckets count rows and not time, so that one wild time or a reboot cannot squeeze the rest together.
"""

from __future__ import annotations

import copy

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.times import NO_TIME

BUCKETS = 512

MOST_STEPS = 2000
_BINS_AN_OCTAVE = 32
_BINS = 67 * _BINS_AN_OCTAVE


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


class TimeSteps:
    """A table's rate, jitter and longest steps either way, in nanoseconds. Rows with no time are passed over.

    Attributes:
        steps: The step that leads to each row after the first.
        ends: The first and the last time, in the order of the rows.
    """

    def __init__(self) -> None:
        self.steps = Trace()
        self.ends: tuple[int, int] | None = None
        self._longest = np.empty((0, 3), np.int64)
        # What counts as a gap is known only at the end, so moments are kept for narrow bins of steps.
        self._moments = np.zeros((3, _BINS))
        self._centre: float | None = None

    def add(self, times: Array, first_row: int) -> None:
        rows = np.flatnonzero(times != NO_TIME)
        if not len(rows):
            return
        times, rows = times[rows], rows + first_row
        if self.ends:
            first, last = self.ends
            times = np.append(last, times)
        else:
            first = int(times[0])
            rows = rows[1:]
        self.ends = (first, int(times[-1]))
        steps = time_difference(times[:-1], times[1:])
        self.steps.add(times[1:], steps)
        back = np.flatnonzero(steps < 0)
        chosen = np.union1d(_largest(np.abs(steps)), back[_largest(-steps[back])])
        longest = np.concatenate([self._longest, np.column_stack([rows[chosen], times[chosen], times[chosen + 1]])])
        sizes = time_difference(longest[:, 1], longest[:, 2])
        self._longest = longest[np.union1d(_largest(sizes), _largest(-sizes))]
        steps = steps[steps >= 0]
        if len(steps):
            if self._centre is None:
                self._centre = float(np.median(steps))
            mantissas, exponents = np.frexp(steps)
            bins = ((exponents + 2 * mantissas) * _BINS_AN_OCTAVE).astype(np.int64)
            offsets = steps - self._centre
            self._moments += [np.bincount(bins, weights, _BINS) for weights in (None, offsets, offsets**2)]

    @property
    def coarse(self) -> bool:
        """Return whether most rows have the time of the row before, as when a clock counts only whole seconds."""
        return bool(self._moments[0, 0] > self.steps.count / 2)

    def long_steps(self) -> tuple[Array, Array, Array]:
        """Return the longest steps forwards and back, in the order of the rows: the row, and the times before and at it."""
        return self._longest[:, 0], self._longest[:, 1], self._longest[:, 2]

    def ordinary(self, gaps: int) -> tuple[float, float] | None:
        """Return the mean and the standard deviation of the steps, without those back and the `gaps` longest."""
        counts = self._moments[0]
        count, total, squares = self._moments[:, counts.cumsum() - counts < counts.sum() - gaps].sum(axis=1).tolist()
        if not count or self._centre is None:
            return None
        return self._centre + total / count, max(squares / count - (total / count) ** 2, 0) ** 0.5


def time_difference(before: Array | int, after: Array | int) -> Array:
    """Return `after` minus `before` as float64: exact for near times, and with no overflow for wild ones."""
    rough = np.subtract(after, before, dtype=np.float64)
    return np.where(np.abs(rough) < 2.0**62, np.subtract(after, before, dtype=np.int64), rough)


def without_strays(times: Array, share: float, factor: int) -> Array:
    """Keep the times within `factor` spans of the middle ones, which are all but a `share` at each end."""
    first, last = np.quantile(times, [share, 1 - share], method="nearest").tolist()
    reach = float(factor * (last - first)) or np.inf
    near: Array = times[(time_difference(first, times) >= -reach) & (time_difference(last, times) <= reach)]
    return near


def _largest(sizes: Array) -> Array:
    return np.argpartition(sizes, -MOST_STEPS)[-MOST_STEPS:] if len(sizes) > MOST_STEPS else np.arange(len(sizes))
