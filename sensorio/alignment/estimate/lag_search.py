"""Search every lag and drift for where two motions agree, to about one sample.

Drift would smear a correlation of the whole stream, so short stretches are correlated apart and summed along lines.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sensorio.alignment.estimate.motion import Grid, MotionSignals, whitening
from sensorio.base.arrays import Array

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


def search(motion: MotionSignals, reference: MotionSignals, period: float, *, drift: bool) -> Search:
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
