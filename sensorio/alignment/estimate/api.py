"""Estimate the shift and drift between two streams that saw the same motion.

A search over all lags gives candidates. Each is refined on the combinations of channels that agree best (canonical
correlation), which makes scale, bias, sign and the order or rotation of the axes irrelevant.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sensorio.alignment.clocks.scales import ABSOLUTE, format_exact_duration
from sensorio.alignment.estimate.lag_search import MAX_RATE, search
from sensorio.alignment.estimate.motion import MIN_ROWS, Grid, MotionSignals, whitening
from sensorio.base.arrays import Array
from sensorio.base.errors import AlignError
from sensorio.base.times import Duration, format_duration, parse_duration
from sensorio.table.table import Table

_CANDIDATES, _BLOCKS, _MAX_POINTS = 5, 32, 1 << 17
_MIN_CORRELATION, _MIN_SIGNIFICANCE, _MIN_CONFIDENCE = 0.5, 8.0, 0.3
_MIN_LEAD = 0.6
"""The confidence needed over a good rival: with several channels, noise alone gives one repeat a third."""
_COVERAGE = 2.5
"""Standard errors in the uncertainty."""
_FLOOR = 1e-3
"""Interpolation alone leaves this share of the variance unexplained, so less is no evidence."""


@dataclass(frozen=True)
class ClockEstimate:
    """reference time = time + shift + drift x 1e-6 x (time - time of the table's first row).

    Printing it shows the line for the stream in a recording file.

    Attributes:
        shift: Nanoseconds.
        drift: Parts per million.
        confidence: From 0 to 1: how much of what the next best alignment leaves unexplained this one explains.
        uncertainty: Nanoseconds: 2.5 standard errors of the corrected time, at the worse end of the shared span.
        clock: The reference's clock, if the stream has to declare it.
    """

    shift: int
    drift: float
    confidence: float
    uncertainty: int
    clock: str | None = None

    def __str__(self) -> str:
        drift = f", drift: {self.drift:.6f}".rstrip("0").rstrip(".") if self.drift else ""
        name = f", name: {self.clock}" if self.clock else ""
        remark = f"to within {format_duration(self.uncertainty)}, confidence {self.confidence:.2f}"
        return f"clock: {{shift: {format_exact_duration(self.shift)}{drift}{name}}}  # {remark}"


@dataclass(frozen=True)
class _Match:
    """A lag at the stream's middle and a rate, and how well the motions agree there."""

    lag: float
    rate: float
    correlation: float = 0.0
    unexplained: float = 1.0
    significance: float = 0.0
    uncertainty: float = math.inf


def estimate_clock(
    table: Table,
    reference: Table,
    *,
    columns: str | Sequence[str],
    reference_columns: str | Sequence[str] | None = None,
    max_shift: Duration | None = None,
    drift: bool = True,
    tolerance: Duration | None = None,
) -> ClockEstimate:
    """Find the correction that puts a table on the clock of a reference that saw the same motion.

    Args:
        table: The stream to correct.
        reference: The stream whose clock is trusted.
        columns: The table's columns that saw the motion, such as "gyro".
        reference_columns: The same quantity in the reference, if it has other names. Its axes may differ.
        max_shift: The most that the clocks can differ, either way. By default, every shift is tried that leaves half
            of the shorter stream overlapping.
        drift: False to find only a shift. Drift is searched up to 1,000 ppm.
        tolerance: The largest uncertainty to accept. By default, a tenth of the slower stream's period.

    Returns:
        The shift and the drift, with their uncertainty.

    Raises:
        AlignError: The signals are flat, unrelated, periodic or too noisy, or agree best beyond `max_shift`.
    """
    limit = None if max_shift is None else abs(parse_duration(max_shift, "max_shift"))
    to_utc = {getattr(one, "clock", None) for one in (table, reference)} == {"gps", "utc"}
    reference_columns = columns if reference_columns is None else reference_columns
    motion = MotionSignals.of(table, columns, "the table", to_utc=to_utc)
    other = MotionSignals.of(reference, reference_columns, "the reference", to_utc=to_utc)
    period = max(motion.period, other.period)
    apart = other.start - motion.start
    allowed = period / 10 if tolerance is None else parse_duration(tolerance, "tolerance")
    best, rival = _best_two(motion, other, _candidates(motion, other, period, limit, drift=drift), period, drift=drift)
    confidence = 1 - best.unexplained / rival.unexplained
    if rival.correlation > 0.8 and confidence < _MIN_LEAD:
        shifts = " and ".join(format_duration(apart + match.lag) for match in (best, rival))
        raise AlignError(
            f"the motion is periodic or too plain: shifts of {shifts} fit about equally well. Give a max_shift of "
            "less than half their difference, or record a motion that does not repeat"
        )
    if best.correlation < _MIN_CORRELATION or best.significance < _MIN_SIGNIFICANCE or confidence < _MIN_CONFIDENCE:
        raise AlignError(
            f"the signals seem unrelated: their best correlation, {best.correlation:.2f}, could be chance. Check that "
            "the columns hold the same quantity (a rate with a rate), the unit of each time, and max_shift"
        )
    if limit is not None and abs(apart + best.lag) > limit:
        raise _beyond(apart + best.lag)
    if best.uncertainty > allowed:
        raise AlignError(
            f"the best shift, {format_duration(apart + best.lag)}, is uncertain by {format_duration(best.uncertainty)}, "
            f"and the tolerance is {format_duration(allowed)}. Give a larger tolerance{', find no drift' if drift else ''}, or "
            "record a longer or sharper motion"
        )
    ppm = round(best.rate * 1e6, 6) + 0.0
    declared = not to_utc and (table.clock != reference.clock or table.clock not in ABSOLUTE)
    shift = apart + round(best.lag - ppm * 1e-6 * motion.middle)
    return ClockEstimate(shift, ppm, confidence, math.ceil(best.uncertainty), reference.clock if declared else None)


def _beyond(shift: float) -> AlignError:
    return AlignError(
        f"the signals agree best at a shift of about {format_duration(shift)}, at or beyond the edge of the search; "
        "raise max_shift, or leave it out"
    )


def _candidates(
    motion: MotionSignals, other: MotionSignals, period: float, limit: int | None, *, drift: bool
) -> list[_Match]:
    found = search(motion, other, period, drift=drift)
    apart = other.start - motion.start
    step = float(np.diff(found.lags[:2]).sum())
    inside = abs(found.lags + apart) <= (math.inf if limit is None else limit + step)
    peaks = found.peaks(inside, _CANDIDATES)
    top = int(found.scores.argmax())
    if found.scores[top] > 0 and not peaks:
        raise AlignError(
            f"no shift within max_shift makes the streams overlap by half: they start {format_duration(abs(apart))} "
            "apart. Raise max_shift, or leave it out"
        )
    if peaks and found.scores[top] > max(0.3, 1.5 * found.scores[peaks[0]]):
        raise _beyond(apart + found.lags[top])
    return [_Match(float(found.lags[peak]), float(found.rates[peak])) for peak in peaks]


def _best_two(
    motion: MotionSignals, other: MotionSignals, candidates: list[_Match], period: float, *, drift: bool
) -> tuple[_Match, _Match]:
    """Refine the candidates with more and more smoothing, for as long as that makes the best one more certain."""
    sigma = max(period, max(motion.span, other.span) / (1 << 19))
    result = _Match(0, 0), _Match(0, 0)
    while candidates and sigma * MIN_ROWS / 2 <= min(motion.span, other.span):
        grids = motion.smoothed(sigma), other.smoothed(sigma)
        candidates = [_refine(*grids, match, motion.middle, drift=drift) for match in candidates]
        candidates.sort(key=lambda match: match.unexplained)
        best = candidates[0]
        if math.isfinite(result[0].uncertainty) and best.uncertainty > 0.8 * result[0].uncertainty:
            break
        rivals = [match for match in candidates[1:] if abs(match.lag - best.lag) > sigma]
        result = best, rivals[0] if rivals else _Match(0, 0)
        candidates = [best, *rivals]
        sigma *= 3
        if best.uncertainty < period / 50:
            break
    return result


def _refine(grid: Grid, other: Grid, start: _Match, middle: float, *, drift: bool) -> _Match:
    """Move to the nearest best agreement by Newton's method."""
    step = grid.times[1] - grid.times[0]
    times = grid.times[:: max(3, len(grid.times) // _MAX_POINTS)]
    signals, slopes, known = grid.at(times)
    lag, rate = start.lag, start.rate
    failed = _Match(lag, rate)
    for _ in range(15):
        others, other_slopes, shared = other.at(times + lag + rate * (times - middle))
        shared &= known
        if shared.sum() < MIN_ROWS or abs(rate) > 10 * MAX_RATE:
            return failed
        a, b = (x.compress(shared, axis=1) for x in (signals, others))
        a, b = (x - x.mean(axis=1, keepdims=True) for x in (a, b))
        to_a, to_b = whitening(a), whitening(b)
        if not len(to_a) or not len(to_b):
            return failed
        left, correlations, right = np.linalg.svd(to_a @ (a @ b.T) @ to_b.T / a.shape[1], full_matrices=False)
        useful = correlations >= min(0.3, correlations[0])
        correlations = correlations[useful]
        to_a, to_b = (left.T @ to_a)[useful], (right @ to_b)[useful]
        a, b = to_a @ a, to_b @ b
        da, db = to_a @ slopes[:, shared], to_b @ other_slopes[:, shared]
        rest = np.maximum(1 - correlations**2, 0)
        weights = correlations / (rest + _FLOOR / 100)
        residuals = a - correlations[:, None] * b
        elapsed = (times[shared] - middle) / (times[-1] - times[0])
        basis = np.array([np.ones(len(elapsed)), elapsed] if drift else [np.ones(len(elapsed))])
        pulls = basis * (weights @ (residuals * db))
        # The product of both slopes, since the square of either would count its noise as curvature.
        curvature = basis * (weights @ (da * db)) @ basis.T
        if np.linalg.eigvalsh(curvature)[0] <= 0:
            return failed
        inverse = np.linalg.inv(curvature)
        move = inverse @ pulls.sum(axis=1)
        ends = basis[:, [0, -1]]
        distance = float(abs(move @ ends).max())
        move *= min(1.0, 6 * step / max(distance, 1e-9))
        lag += move[0]
        if drift:
            rate += move[1] / (times[-1] - times[0])
        if distance < step / 300:
            break
    # Scatter between blocks of time allows for any kind of noise, but says little if the motion is one short event.
    sums = np.array([part.sum(axis=1) for part in np.array_split(pulls, _BLOCKS, axis=1)])
    noise = sum(
        weight**2 * share * _redundancy(residual, slope) * (basis * slope**2) @ basis.T
        for weight, share, residual, slope in zip(weights, rest, residuals, db, strict=True)
    )
    variance = max(np.diag(ends.T @ inverse @ spread @ inverse @ ends).max() for spread in (sums.T @ sums, noise))
    independent = len(elapsed) / max(1.0, _redundancy(residuals[0], b[0])) - len(signals) - len(others)
    return _Match(
        float(lag),
        float(rate),
        float(correlations[0]),
        float(np.prod(np.minimum(rest + _FLOOR, 1))),
        float(correlations[0] * math.sqrt(max(independent, 0) / (rest[0] + 1e-9))),
        _COVERAGE * math.sqrt(max(variance, 0)) + distance,
    )


def _redundancy(one: Array, other: Array) -> float:
    """Return how many samples of the product of two signals are worth one independent sample (Bartlett's formula)."""
    size = 1 << (len(one) - 1).bit_length()
    first, second = (abs(np.fft.rfft(signal, size)) ** 2 for signal in (one, other))
    # A fit empties the residual at the very frequencies that it used, so each power is spread over its neighbours.
    first = np.convolve(first, np.ones(9) / 9, "same")
    return float(len(first) * (first @ second) / max(first.sum() * second.sum(), 1e-300))
