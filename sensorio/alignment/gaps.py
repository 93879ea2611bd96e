"""The period of a stream, and the gaps that no window of its rows may cross."""

from __future__ import annotations

import numpy as np

from sensorio.decode.arrays import Array

_STRETCHES, _STRETCH_ROWS = 16, 4096


def typical_period(times: Array) -> int | None:
    """Return the median step between rising times, or None if they never rise. A long stream is judged by stretches."""
    if len(times) <= _STRETCHES * _STRETCH_ROWS:
        steps = np.diff(times)
    else:
        firsts = np.linspace(0, len(times) - _STRETCH_ROWS, _STRETCHES).astype(np.int64)
        steps = np.concatenate([np.diff(times[first : first + _STRETCH_ROWS]) for first in firsts])
    steps = steps[steps > 0]
    return int(np.median(steps)) if len(steps) else None
