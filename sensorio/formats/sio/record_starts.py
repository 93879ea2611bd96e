"""Find where records with no framing start on a serial line, from the pauses between them."""

from __future__ import annotations

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.times import SECOND

PAUSES_NEEDED = 16
"""So many pauses in a row at one place in the record are no chance."""
_PAUSE = SECOND // 50
"""A USB adapter holds bytes back for up to 16 ms, so a shorter silence may be in mid-record."""


class RecordStarts:
    """Records are counted from the opening of the port, until the pauses show that they start elsewhere."""

    def __init__(self, record_size: int) -> None:
        self._size = record_size
        self._run = self._time = self._phase = 0
        self._pauses = np.empty(0, np.int64)  # The phases of the run's last pauses.

    def phases(self, times: Array, runs: Array, positions: Array) -> Array:
        """Return for each of the next pieces the position of its records' starts, modulo their size."""
        phases = np.empty(len(times), np.int64)
        if not len(times):
            return phases
        paused = np.diff(times, prepend=self._time) >= _PAUSE
        for pieces in np.split(np.arange(len(runs)), np.flatnonzero(np.diff(runs)) + 1):
            if runs[pieces[0]] != self._run:
                self._run = int(runs[pieces[0]])
                self._phase = 0
                self._pauses = self._pauses[:0]
            after_pause = pieces[paused[pieces]]
            pauses = np.append(self._pauses, positions[after_pause] % self._size)
            numbers = np.arange(len(pauses))
            streak_starts = np.maximum.accumulate(np.where(np.diff(pauses, prepend=-1) != 0, numbers, 0))
            settled = (numbers - streak_starts + 1 >= PAUSES_NEEDED)[len(self._pauses) :]
            found = np.append(self._phase, pauses[len(self._pauses) :][settled])
            phases[pieces] = found[np.searchsorted(after_pause[settled], pieces, side="right")]
            self._phase = int(found[-1])
            self._pauses = pauses[-PAUSES_NEEDED:]
            self._time = int(times[pieces[-1]])
        return phases
