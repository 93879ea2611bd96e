"""Fit a line to pairs of device and host times, in spite of delays and outliers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sensorio.alignment.clocks.plan import FitPlan
from sensorio.alignment.clocks.scales import drifted
from sensorio.base.arrays import Array
from sensorio.base.errors import AlignError, plural
from sensorio.base.times import format_duration

MAX_PAIRS = 1 << 18
_MAX_RATE = 0.02
"""An uncalibrated RC oscillator is this far off. More means a wrong unit or column."""
_BINS, _BIN_PAIRS = 48, 8
_BINNED_TOLERANCE, _SINGLE_TOLERANCE = 5e6, 20e6


@dataclass(frozen=True)
class Fit:
    """host = device + offset + drift x (device - origin), with `drift` in ppm and `scatter` in nanoseconds."""

    offset: int
    drift: float
    scatter: float


def fit_line(device: Array, host: Array, origin: int, plan: FitPlan) -> Fit:
    """Fit int64 nanoseconds, or raise an AlignError that says why no line describes them."""
    if not len(device):
        raise AlignError("no row has both times; check the column")
    order = np.argsort(device, kind="stable")
    device, offsets = device[order], (host - device)[order]
    start = int(device[0])
    base = int(offsets[len(offsets) // 2])
    x, y = (device - start).astype(np.float64), (offsets - base).astype(np.float64)
    tolerance = _SINGLE_TOLERANCE
    if len(x) >= 4 * _BIN_PAIRS:
        x, y, jitter = _one_per_bin(x, y, late=plan.late)
        tolerance = max(_BINNED_TOLERANCE, 2 * jitter)
    rate, level = _median_line(x, y)
    if abs(rate) > _MAX_RATE:
        raise AlignError(
            f"the host's clock would run {1 + rate:.4g} times as fast as the device's; check the unit of each time"
        )
    residuals = y - level - rate * x
    astray = abs(residuals) > (plan.tolerance or tolerance)
    # A stall makes the host late for a while. Pairs that are early, or late to the end, show that a clock was set.
    stepped = len(x) >= 12 and (astray[-3:].all() or (astray & (residuals < 0))[:2].all())
    if astray.mean() > 0.25 or stepped:
        worst = format_duration(abs(residuals).max())
        raise AlignError(
            f"the {plural(len(device), 'pair')} of times stray up to {worst} from a straight line, so one clock was "
            "set meanwhile or the times do not belong together; split the file there, or give fit a larger 'tolerance'"
        )
    drift = round(rate * 1e6, 6) + 0.0
    offset = base + round(level) - int(drifted(np.array(start - origin), drift))
    return Fit(offset, drift, float(np.median(abs(residuals))))


def _one_per_bin(x: Array, y: Array, *, late: bool) -> tuple[Array, Array, float]:
    """Stand for each stretch of pairs by its least delayed or its middle one, and return the usual jitter."""
    step = -(-len(x) // 256)
    residuals = y - _median_line(x[::step], y[::step])[0] * x
    chosen, spreads = [], []
    for rows in np.array_split(np.arange(len(x)), min(_BINS, len(x) // _BIN_PAIRS)):
        rows = rows[np.argsort(residuals[rows])]
        low, middle, high = residuals[rows[[len(rows) // 4, len(rows) // 2, len(rows) * 3 // 4]]]
        plausible = np.searchsorted(residuals[rows], low - 2 * (middle - low) - (high - low))
        chosen.append(rows[plausible if late else len(rows) // 2])
        spreads.append(high - low)
    return x[chosen], y[chosen], float(np.median(spreads))


def _median_line(x: Array, y: Array) -> tuple[float, float]:
    """Return the slope and intercept by repeated medians, which up to half of the points cannot distort."""
    slopes = [np.median((y - y[i])[apart] / (x - x[i])[apart]) for i in range(len(x)) if (apart := x != x[i]).any()]
    slope = float(np.median(slopes)) if slopes else 0.0
    return slope, float(np.median(y - slope * x))
