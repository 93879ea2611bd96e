"""What the bytes say with no spec at all: how often they repeat, and where the repeating begins."""

from __future__ import annotations

import numpy as np

from sensorio.analysis.diagnose.code_length import bit_lengths, length_counts
from sensorio.analysis.diagnose.sampling import InputSample
from sensorio.base.arrays import Array

LONGEST_HEADER = 4096
_WINDOW = 1 << 14
_STARTS_IN_MID_RECORD = 24.0
DISTANCE = bit_lengths(np.arange(256).astype(np.int8)).astype(np.uint8)
"""The bits in the difference between two bytes."""


def periods(sample: InputSample, size: int) -> list[int]:
    """Return likely record sizes, the likeliest first, for a spec whose records have `size` bytes."""
    longest = min(max(512, 2 * size + 64), len(sample.data) // 6, _WINDOW)
    if longest < 2:
        return []
    length = min(len(sample.data) * 3 // 4, max(_WINDOW, 3 * longest))
    first = min(len(sample.data) // 2, len(sample.data) - length)
    data = sample.data[first : first + length]
    lags = np.arange(1, longest + 1)
    lags = lags[(lags <= 512) | (abs(lags - size) <= 256)]
    bits = np.array(
        [DISTANCE.take(data[lag : lag + length - longest] - data[: length - longest]).mean() for lag in lags]
    )
    depths = np.median(bits) - bits
    if depths.max() < 0.05 + 8 / np.sqrt(length):
        return []
    best = int(lags[depths.argmax()])
    # Every multiple of the period is about as good as the period.
    divisors = [(int(lag), depth) for lag, depth in zip(lags, depths, strict=True) if best % lag == 0]
    close = [lag for lag, depth in divisors if depth > 0.85 * depths.max()]
    return [*close[:2], *[lag for lag, depth in reversed(divisors) if 0.4 < depth / depths.max() <= 0.85][:2]]


class FileStart:
    """The first records of a file, cut every `stride` bytes from `phase`, held against the records after them.

    Attributes:
        start: The byte at which they begin to look like records.
    """

    def __init__(self, data: Array, phase: int, stride: int, header: int) -> None:
        self._phase, self._stride = phase, stride
        reach = (header + LONGEST_HEADER) // stride + 1
        count = max(0, min((len(data) - phase) // stride, reach + max(8, min(128, (1 << 16) // stride))))
        self._rows = rows = data[phase : phase + count * stride].reshape(count, stride)
        self._before = data[:phase]
        self.start = phase
        self._bits: Array | None = None
        if count < 8:
            return
        reach = min(reach, count * 2 // 3)
        counts = length_counts(DISTANCE.take(rows[reach + 1 :] - rows[reach:-1]))[:, :9]
        # Half the odds of a length go to its neighbours, since a short sample shows only some of them.
        padded = np.pad(counts, ((0, 0), (1, 1)))
        odds = counts + (padded[:, :-2] + padded[:, 2:]) * (np.arange(9) > 0) / 4 + 0.1
        self._bits = np.arange(9) - np.log2(odds / odds.sum(axis=1, keepdims=True)) - 8
        surprise = self._surprise(rows[:-1], rows[1:])
        leaps = surprise.clip(0).sum(axis=1)
        self._usual = float(np.quantile(leaps[reach:], 0.95))
        # A header ends in a leap to the first record, and the rows before that do not lead up to one another.
        blank = (rows[:reach] == rows[:reach, :1]).all(axis=1)
        unlike = _but_for_zeros(surprise[:reach], rows[:reach]).sum(axis=1)
        totals = np.where(blank, unlike.clip(0), unlike - 2 - self._usual / 4).cumsum()
        totals[leaps[:reach] <= self._usual + 6] = 0
        if totals.max() > 0:
            self.start = phase + (int(totals.argmax()) + 1) * stride

    def _surprise(self, rows: Array, after: Array) -> Array:
        """Return how many more bits each byte takes as part of a record than as an arbitrary byte."""
        assert self._bits is not None
        surprise: Array = self._bits[np.arange(self._stride), DISTANCE.take(after - rows)]
        return surprise

    def against_a_header(self) -> float:
        """Return the bits that say that the bytes before `phase` are no header, but the end of a record."""
        if self._bits is None or not self._phase:
            return 0
        row = self._rows[0].copy()
        row[-self._phase :] = self._before
        bits = -_but_for_zeros(self._surprise(row, self._rows[0]), row)[-self._phase :].sum()
        return float(np.clip(bits, 0, _STARTS_IN_MID_RECORD))

    def against(self, start: int) -> float:
        """Return the bits that speak against the records starting at this byte, and not at `self.start`."""
        row, found = ((position - self._phase) // self._stride for position in (start, self.start))
        if self._bits is None or row == found or row >= len(self._rows):
            return 0
        rows = self._rows
        if row > found:  # Records would be skipped.
            surprise = self._surprise(rows[found:row], rows[found + 1 : row + 1])
            return max(0, -float(_but_for_zeros(surprise, rows[found:row]).sum()))
        surprise = self._surprise(rows[row], rows[found]).clip(0)
        bits = float(surprise.sum()) - self._usual
        # A device that starts up may well write zeros or all ones, but hardly text.
        written = float(surprise[(rows[row] != 0) & (rows[row] != 255)].sum())
        text = bytes(rows[row][:4]).isalnum() and self._stride >= 4 and written > 6
        return min(bits, 12 + 2 * written) + (16 if text else 0)


def _but_for_zeros(surprise: Array, rows: Array) -> Array:
    """A zero where records have one proves nothing, as headers are full of them."""
    return np.where(rows == 0, surprise.clip(0), surprise)
