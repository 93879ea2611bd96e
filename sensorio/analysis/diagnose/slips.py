"""Find where records of one size go out of step, because bytes were lost or inserted. No spec is needed but the size.

Each byte of a record has its statistics: how large it is, and how much it changes from record to record. After a slip,
the statistics are those of before, moved by some bytes. Only short windows across the input are read.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sensorio.analysis.diagnose.periods import DISTANCE
from sensorio.base.arrays import Array

_MOST_WINDOWS = 256
_MOST_ROWS, _FEWEST_ROWS = 16, 6
_MOST_BYTES = 1 << 24
_CLEARLY_LESS = 0.25
_LEAST_MISMATCH = 12.0


class Slip(NamedTuple):
    """After about byte `offset`, records start `shift` bytes later than those before lead to; or earlier, if negative."""

    offset: int
    shift: int


def first_slip(data: Array, size: int) -> Slip | None:
    """Return the first place at which records of `size` bytes go out of step."""
    count = len(data) // size
    rows = data[: count * size].reshape(count, size)
    # A slip among the first rows is the one that passes for a header, and only short windows fit before it.
    return _Windows(rows[: 8 * _FEWEST_ROWS]).first_slip() or _Windows(rows).first_slip()


class _Windows:
    """Windows of a few rows, each named by its first row."""

    def __init__(self, rows: Array) -> None:
        self._rows, self._size = rows, rows.shape[1]
        self._height = min(_MOST_ROWS, max(_FEWEST_ROWS, len(rows) // 8))

    def first_slip(self) -> Slip | None:
        count = len(self._rows) // self._height
        if count < 3 or self._size < 2:
            return None
        affordable = max(4, _MOST_BYTES // (self._height * self._size))
        starts = np.linspace(0, len(self._rows) - self._height, min(count, affordable, _MOST_WINDOWS), dtype=np.int64)
        for index, before in enumerate(starts.tolist()):
            # A window that holds the slip is like neither of its neighbours, so the next but one is tried too.
            for after in starts[index + 1 : index + 3].tolist():
                if slip := self._slip_between(before, after):
                    return slip
        return None

    def _slip_between(self, before: int, after: int) -> Slip | None:
        if not self._shift(before, after):
            return None
        reference = before
        while after - before > 2 * self._height:
            middle = (before + after) // 2
            if self._mismatches(reference, middle).argmin() == 0:
                before = middle
            else:
                after = middle
        # Fields may also trade statistics slowly. A slip shows between the windows right beside it.
        offset = self._largest_leap(before, after + self._height)
        before = max(0, offset // self._size - self._height)
        after = min(offset // self._size + 2, len(self._rows) - self._height)
        shift = self._shift(before, after)
        if shift and self._is_periodic(before) and self._is_periodic(after):
            return Slip(offset, shift)
        return None

    def _statistics(self, start: int) -> Array:
        rows = self._rows[start : start + self._height]
        return np.stack([DISTANCE.take(rows).mean(axis=0), DISTANCE.take(rows[1:] - rows[:-1]).mean(axis=0)])

    def _mismatches(self, before: int, after: int) -> Array:
        """Return the squared difference between the statistics of two windows, for each shift of the second."""
        old, new = self._statistics(before), self._statistics(after)
        products = np.fft.irfft(np.fft.rfft(old).conj() * np.fft.rfft(new), self._size).sum(axis=0)
        mismatches: Array = (old**2).sum() + (new**2).sum() - 2 * products
        return mismatches

    def _shift(self, before: int, after: int) -> int:
        """Return the smallest shift that clearly lines up two windows, or 0."""
        mismatches = self._mismatches(before, after)
        shift = int(mismatches.argmin())
        if mismatches[0] < _LEAST_MISMATCH or mismatches[shift] > _CLEARLY_LESS * mismatches[0]:
            return 0
        return shift if 2 * shift < self._size else shift - self._size

    def _largest_leap(self, start: int, stop: int) -> int:
        """Return the offset of the record's worth of bytes that is least like the one before it."""
        rows = self._rows[start:stop]
        sums = np.append(0, DISTANCE.take(rows[1:] - rows[:-1]).cumsum(dtype=np.int64))
        leaps = sums[self._size :] - sums[: -self._size]
        return int((start + 1) * self._size + leaps.argmax())

    def _is_periodic(self, start: int) -> bool:
        """With a wrong size, records drift through the rows, and would seem to slip everywhere."""
        data = self._rows[start : start + self._height].ravel()
        lags = range(max(self._size // 2 + 1, self._size - 16), self._size + 17)
        distances = {lag: DISTANCE.take(data[lag:] - data[:-lag]).mean() for lag in lags if lag < len(data) // 2}
        return bool(distances[self._size] <= min(distances.values()))
