"""Find the rows of a stream that belong to each instant.

`bounds` is empty, or has for each instant the first row that it may use, the row after the last, and the latest arrival.
`received` is empty, or has each row's arrival.
"""

from __future__ import annotations

from typing import Any

from sensorio.base.kernel import helper, kernel
from sensorio.base.times import NO_TIME

PREVIOUS, NEAREST, LINEAR = range(3)
LOW, HIGH, CUTOFF = range(3)
_NEAR = 4


@helper
def _rows_until(times: Any, instant: int, guess: int) -> int:
    """Count the times up to and including `instant`. The search widens from `guess`, so a near one costs little."""
    size = times.size
    if 0 < guess <= size - _NEAR and times[guess - 1] <= instant < times[guess + _NEAR - 1]:
        # Jitter makes a branch for each row unpredictable, whereas this sum has none.
        return (
            guess + int(times[guess] <= instant) + int(times[guess + 1] <= instant) + int(times[guess + 2] <= instant)
        )
    if (
        size > 1 and times[0] < instant < times[size - 1]
    ):  # Most streams are regular, so their rate tells where to look.
        near = min(guess, size - 1)
        rate = size / (float(times[size - 1]) - float(times[0]))
        guess = int(min(max(near + (float(instant) - float(times[near])) * rate, 0.0), size))
    low, high, step = guess, guess, 1
    while high < size and times[high] <= instant:
        low, high, step = high + 1, min(high + step, size), 2 * step
    while low > 0 and times[low - 1] > instant:
        low, high, step = max(low - step, 0), low - 1, 2 * step
    while low < high:
        middle = (low + high) >> 1
        if times[middle] <= instant:
            low = middle + 1
        else:
            high = middle
    return low


@kernel("int64[] int64[] int64[] int64 int64 int64[,] int64[] out:int64[,] out:int64[,]")
def match(
    times: Any, instants: Any, offsets: Any, mode: int, within: int, bounds: Any, received: Any, rows: Any, ages: Any
) -> None:
    """For each instant plus each offset, write the matching row of the sorted `times` and its age, or -1 and NO_TIME.

    `LINEAR` takes the row before, and needs the one after within reach too, unless the first is exact. Arrivals are
    heeded only in looking back.
    """
    count, low, high, cutoff = 0, 0, times.size, 0
    for sample in range(instants.size):
        if bounds.size:
            low, high, cutoff = bounds[sample, LOW], bounds[sample, HIGH], bounds[sample, CUTOFF]
        for step in range(offsets.size):
            instant = instants[sample] + offsets[step]
            count = _rows_until(times, instant, count)
            before, after = min(count, high) - 1, max(count, low)
            while received.size and before >= low and received[before] > cutoff and instant - times[before] <= within:
                before -= 1
            behind = instant - times[before] if before >= low else -1
            row, age = (before, behind) if 0 <= behind <= within else (-1, NO_TIME)
            if mode != PREVIOUS:
                ahead = times[after] - instant if after < high else -1
                has_after = 0 <= ahead <= within
                if mode == NEAREST and has_after and (row < 0 or ahead < behind):
                    row, age = after, -ahead
                elif mode == LINEAR and not (has_after or behind == 0):
                    row, age = -1, NO_TIME
            rows[sample, step], ages[sample, step] = row, age


@kernel("int64[] int64[] int64[] int64[,] int64[] out:int64[,] out:int64[,]")
def last_rows(times: Any, instants: Any, anchors: Any, bounds: Any, received: Any, rows: Any, ages: Any) -> None:
    """Write the rows that end at each anchor, oldest first, and their ages at its instant; or -1 and NO_TIME."""
    steps, low, cutoff = rows.shape[1], 0, 0
    for sample in range(instants.size):
        if bounds.size:
            low, cutoff = bounds[sample, LOW], bounds[sample, CUTOFF]
        row, instant = anchors[sample], instants[sample]
        for step in range(steps - 1, -1, -1):
            while received.size and row >= low and received[row] > cutoff:
                row -= 1
            rows[sample, step], ages[sample, step] = (row, instant - times[row]) if row >= low else (-1, NO_TIME)
            row -= 1
