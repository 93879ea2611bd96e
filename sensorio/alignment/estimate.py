"""Estimate the shift and drift between two streams that saw the same motion.

A search over all lags and drifts gives candidates, to about one sample. Drift would smear a correlation of the whole
stream, so short stretches are correlated apart and summed along lines. Each candidate is refined on the combinations of
channels that agree best (canonical correlation), which makes scale, bias, sign and the axes' order or rotation irrelevant.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sensorio.alignment.clocks.scales import ABSOLUTE, format_exact_duration
from sensorio.base.arrays import Array
from sensorio.base.errors import AlignError, UsageError, listing
from sensorio.base.gps_time import gps_to_utc
from sensorio.base.times import NO_TIME, Duration, format_duration, parse_duration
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


MAX_RATE = 1e-3
"""Ten times what a poor crystal drifts."""
_MAX_STEPS, _STRETCH, _STRETCHES = 1 << 17, 2048, 8


@dataclass(frozen=True)
class Search:
    """For each lag at the stream's middle, in nanoseconds, the best rate and its score: 0 where too little overlaps."""

    lags: Array
    rates: Array
    scores: Array

    def peaks(self, allowed: Array, most: int) -> list[int]:
        """Return the best lag that is allowed, and its strongest rivals beyond the valleys on either side."""
        scores = np.where(allowed, self.scores, 0)
        found: list[int] = []
        while len(found) < most and scores[best := int(scores.argmax())] > 0.5 * self.scores[found[:1]].sum():
            found.append(best)
            for side in (scores[best + 1 :], scores[best::-1]):
                risen = side > np.minimum.accumulate(side) + 0.03 * self.scores[best]
                side[: int(risen.argmax()) if risen.any() else None] = 0
        return found


def _search_lags(motion: MotionSignals, reference: MotionSignals, period: float, *, drift: bool) -> Search:
    step = max(period / 2, max(motion.span, reference.span) / _MAX_STEPS)
    a, b = motion.averaged(step), reference.averaged(step)
    count, other = len(a.times), len(b.times)
    if min(a.known.sum(), b.known.sum()) < 16:
        return Search(np.zeros(1), np.zeros(1), np.zeros(1))
    stretches = _stretches(a) if drift else [slice(0, count)]
    size = 1 << (other + max(part.stop - part.start for part in stretches)).bit_length()
    spectra = _spectra(b, slice(None), size)
    # Entry n is for the lag at which the stream's last step meets step n of the reference.
    evidence, overlap = np.zeros((2, len(stretches), count + other - 1), np.float32)
    for index, part in enumerate(stretches):
        length = part.stop - part.start
        where = slice(count - part.stop, count - part.stop + length + other - 1)
        pair = _agreement([each.conj() for each in _spectra(a, part, size)], spectra)
        evidence[index, where], overlap[index, where] = (np.roll(x, length - 1)[: length + other - 1] for x in pair)
    shared = overlap.sum(axis=0)
    weights = (shared >= 0.5 * shared.max()) / np.sqrt(np.maximum(shared, 1) * shared.max())
    middles = np.array([(part.start + part.stop - count) / 2 for part in stretches])
    reach = int(MAX_RATE * abs(middles).max())
    padded = np.pad(evidence, ((0, 0), (reach + 1, reach + 1)))
    scores, rates = np.zeros(len(shared), np.float32), np.zeros(len(shared))
    for tilt in sorted(range(-reach, reach + 1), key=abs):
        rate = tilt * MAX_RATE / max(reach, 1)
        starts = reach + 1 + np.rint(rate * middles).astype(int)
        total = sum(row[start : start + len(shared)] for row, start in zip(padded, starts, strict=True))
        rates[total > scores] = rate
        np.maximum(scores, total, out=scores)
    return Search(b.times[0] - a.times[-1] + step * np.arange(len(shared)), rates, scores * weights)


def _stretches(grid: Grid) -> list[slice]:
    """Choose the liveliest stretch in each part of the stream."""
    edges = np.linspace(0, len(grid.times), -(-len(grid.times) // _STRETCH) + 1).astype(int).tolist()
    parts = [part for part in map(slice, edges, edges[1:]) if grid.known[part].sum() > 1]
    lively = np.array([grid.values[:, part][:, grid.known[part]].var(axis=1).sum() for part in parts])
    groups = np.array_split(np.arange(len(parts)), min(_STRETCHES, len(parts)))
    return [parts[group[lively[group].argmax()]] for group in groups]


def _spectra(grid: Grid, part: slice, size: int) -> list[Array]:
    """Return the spectra of where the signals are known, of the whitened signals, and of their squares."""
    known, values = grid.known[part], grid.values[:, part]
    values = values - values[:, known].mean(axis=1, keepdims=True)
    values = whitening(values[:, known]) @ values * known
    return [np.fft.rfft(each, size) for each in (known.astype(np.float64), values, values**2)]


def _agreement(spectra: list[Array], other: list[Array]) -> tuple[Array, Array]:
    """For each lag, return the steps that overlap times the squared correlations of all channels, and those steps."""
    inverse = np.fft.irfft
    shared = np.rint(inverse(spectra[0] * other[0]))
    count = np.maximum(shared, 1)
    sums, other_sums = inverse(spectra[1] * other[0]), inverse(spectra[0] * other[1])
    # The floor keeps a quiet overlap from scoring as if it had seen the motion.
    spreads = np.maximum(inverse(spectra[2] * other[0]) - sums**2 / count, 0.1 * count)
    other_spreads = np.maximum(inverse(spectra[0] * other[2]) - other_sums**2 / count, 0.1 * count)
    score = np.zeros(len(count))
    for spectrum, total, spread in zip(spectra[1], sums, spreads, strict=True):
        covariances = inverse(spectrum * other[1]) - total * other_sums / count
        score += np.minimum((covariances**2 / other_spreads).sum(axis=0) / spread, 1)
    return score * shared, shared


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
    found = _search_lags(motion, other, period, drift=drift)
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
