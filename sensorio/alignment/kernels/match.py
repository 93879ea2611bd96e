"""Find the row of a stream that belongs to each instant."""

from __future__ import annotations

from typing import Any

from sensorio.base.kernel import helper, kernel
from sensorio.base.times import NO_TIME

PREVIOUS, NEAREST, LINEAR = range(3)


@helper
def _rows_until(times: Any, instant: int, guess: int) -> int:
    """Count the times up to and including `instant`. The search widens from `guess`, so a near one costs little."""
    low, high, step = guess, guess, 1
    while high < times.size and times[high] <= instant:
        low, high, step = high + 1, min(high + step, times.size), 2 * step
    while low > 0 and times[low - 1] > instant:
        low, high, step = max(low - step, 0), low - 1, 2 * step
    while low < high:
        middle = (low + high) >> 1
        if times[middle] <= instant:
            low = middle + 1
        else:
            high = middle
    return low


@kernel("int64[] int64[] int64[] int64 int64 out:int64[,] out:int64[,]")
def match(times: Any, instants: Any, offsets: Any, mode: int, within: int, rows: Any, ages: Any) -> None:
    """For each instant plus each offset, write the matching row of the sorted `times` and its age, or -1 and NO_TIME.

    `LINEAR` gives the row before, and needs the one after within reach too, unless the first is exact.
    """
    count = 0
    for sample in range(instants.size):
        for step in range(offsets.size):
            instant = instants[sample] + offsets[step]
            count = _rows_until(times, instant, count)
            behind = instant - times[count - 1] if count else -1
            ahead = times[count] - instant if count < times.size else -1
            has_before, has_after = 0 <= behind <= within, 0 <= ahead <= within
            row, age = -1, NO_TIME
            if mode == NEAREST and has_after and not (has_before and behind <= ahead):
                row, age = count, -ahead
            elif has_before and (mode != LINEAR or has_after or behind == 0):
                row, age = count - 1, behind
            rows[sample, step], ages[sample, step] = row, age
