"""A stream's columns as signals that can be compared with another's, whatever their rates, scales and axes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import AlignError, UsageError, listing
from sensorio.base.gps_time import gps_to_utc
from sensorio.base.times import NO_TIME
from sensorio.table.table import Table, column_of

MIN_ROWS = 32
MAX_CHANNELS = 12
TAPS_PER_SIGMA = 3


@dataclass(frozen=True)
class Grid:
    """Signals at even steps. `values` is (channel, step), and `known` is False in gaps."""

    times: Array
    values: Array
    known: Array

    def at(self, times: Array) -> tuple[Array, Array, Array]:
        """Return the values and their slopes at any times, and where they are known."""
        step = self.times[1] - self.times[0]
        position = (times - self.times[0]) / step
        index = np.clip(np.floor(position).astype(np.int64), 1, len(self.times) - 3)
        part = position - index
        a, b, c, d = (self.values.take(index + offset, axis=1) for offset in (-1, 0, 1, 2))
        # A cubic B-spline, whose smoothing hardly depends on where between two steps it is read.
        first, second, third = (c - a) / 2, (a + c) / 2 - b, (d - a) / 6 + (b - c) / 2
        values = (a + 4 * b + c) / 6 + part * (first + part * (second + part * third))
        slopes = (first + part * (2 * second + 3 * part * third)) / step
        return values, slopes, (part >= 0) & (part <= 1) & self.known[index - 1] & self.known[index + 2]


@dataclass(frozen=True)
class MotionSignals:
    """Signals of unit variance. Times are float nanoseconds since `start`, the time of the table's first timed row.

    Attributes:
        values: Shaped (channel, row). A vector's length is one more channel, since it is the same in every frame.
        gap: The longest step between rows that is no gap.
    """

    start: int
    times: Array
    values: Array
    period: float
    gap: float

    @classmethod
    def of(cls, table: Table, columns: str | Sequence[str], what: str, *, to_utc: bool) -> MotionSignals:
        if not isinstance(table, Table) or table.time is None:
            raise UsageError(f"{what} must be a Table with a time; add 'time' to its spec, or use Table.from_columns")
        columns = [columns] if isinstance(columns, str) else list(columns)
        values = np.concatenate([np.empty((0, len(table))), *(_channels(table, name) for name in columns)])
        if not 0 < len(values) <= MAX_CHANNELS:
            raise UsageError(f"the columns of {what} hold {len(values)} values a row; choose 1 to {MAX_CHANNELS}")
        time = gps_to_utc(table.time) if to_utc and table.clock == "gps" else table.time
        rows = np.flatnonzero((time != NO_TIME) & np.isfinite(values).all(axis=0))
        instants, index = np.unique(time[rows], return_index=True)
        if len(instants) < MIN_ROWS:
            raise AlignError(f"{what} has {len(instants)} rows with a time and values; an estimate needs {MIN_ROWS}")
        start = int(time[(time != NO_TIME).argmax()])
        values = values.take(rows[index], axis=1)
        if len(values) > 1:
            values = np.vstack([values, np.linalg.norm(values, axis=0)])
        spread = values.std(axis=1)
        varies = spread > 1e-12 * abs(values).max(axis=1)
        if not varies.any():
            raise AlignError(f"{what} is flat in {listing(columns)}; choose columns that saw the motion")
        values = (values[varies] - values[varies].mean(axis=1, keepdims=True)) / spread[varies, None]
        steps = np.diff(instants)
        gap = max(3.5 * float(np.median(steps)), 2 * float(np.quantile(steps, 0.9)))
        return cls(start, (instants - start).astype(np.float64), values, float(steps[steps <= gap].mean()), gap)

    @property
    def span(self) -> float:
        return float(self.times[-1] - self.times[0])

    @property
    def middle(self) -> float:
        return float(self.times[0] + self.span / 2)

    def averaged(self, step: float) -> Grid:
        """Return the mean over each step, so that a fast stream does not alias."""
        edges = self.times[0] + step * np.arange(int(self.span // step) + 1)
        steps = np.diff(self.times)
        row = np.minimum(np.searchsorted(self.times, edges, side="right") - 1, len(steps) - 1)
        into = edges - self.times[row]
        areas = np.cumsum((self.values[:, 1:] + self.values[:, :-1]) / 2 * steps, axis=1)
        before, after = self.values.take(row, axis=1), self.values.take(row + 1, axis=1)
        total = np.pad(areas, ((0, 0), (1, 0))).take(row, axis=1) + into * (
            before + (after - before) * into / steps[row] / 2
        )
        absent = np.concatenate([[0], np.cumsum(np.where(steps > max(self.gap, step), steps, 0))])
        known = np.diff(np.interp(edges, self.times, absent)) < step / 100
        return Grid(edges[:-1] + step / 2, np.diff(total, axis=1) / step, known)

    def smoothed(self, sigma: float) -> Grid:
        """Return the signals through a Gaussian filter, which delays nothing."""
        grid = self.averaged(sigma / TAPS_PER_SIGMA)
        taps = np.exp(-0.5 * (np.arange(-3 * TAPS_PER_SIGMA, 3 * TAPS_PER_SIGMA + 1) / TAPS_PER_SIGMA) ** 2)
        taps /= taps.sum()
        values = np.array([np.convolve(channel, taps, "same") for channel in grid.values])
        return Grid(grid.times, values, np.convolve(grid.known, taps, "same") > 0.99)


def _channels(table: Table, name: str) -> Array:
    column = column_of(table, name)
    if column.kind not in ("number", "bool"):
        raise UsageError(f"'{name}' holds {column.kind}; choose columns of numbers")
    values = np.where(column.valid(), column.unmasked().astype(np.float64), np.nan)
    return values.reshape(len(table), int(np.prod(values.shape[1:]))).T


def whitening(values: Array) -> Array:
    """Return the matrix that makes centred channels uncorrelated and of unit variance, without redundant ones."""
    powers, axes = np.linalg.eigh(values @ values.T / values.shape[1])
    kept = powers > max(1e-6 * powers[-1], 1e-18)
    matrix: Array = (axes[:, kept] / np.sqrt(powers[kept])).T
    return matrix
