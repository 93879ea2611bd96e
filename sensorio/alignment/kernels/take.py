"""Copy rows of `width` bytes out of a matrix, each with the byte that says whether it is complete."""

from __future__ import annotations

from typing import Any

from sensorio.base.kernel import kernel
from sensorio.base.words import copy_bytes, prefetch

_LINE = 64
_AHEAD = 1024


@kernel("uint8[] uint8[] int64[] int64 out:uint8[] out:uint8[]")
def take_rows(values: Any, complete: Any, rows: Any, width: int, out: Any, valid: Any) -> None:
    """Row -1 is the last. Rows that follow one another move as one block."""
    index = 0
    while index < rows.size:
        first, run = rows[index], 1
        if first < 0:
            first = complete.size - 1
        else:
            while index + run < rows.size and rows[index + run] == first + run:
                run += 1
        copy_bytes(out, index * width, values, first * width, run * width)
        copy_bytes(valid, index, complete, first, run)
        index += run


@kernel("uint8[] uint8[] int64[] int64[] int64[] int64 out:uint8[] out:uint8[] out:int64[,]")
def take_windows(
    values: Any, complete: Any, times: Any, instants: Any, lasts: Any, width: int, out: Any, valid: Any, ages: Any
) -> bool:
    """Copy the run of rows that ends at each of `lasts`, with their ages. Return False if one begins before row 0."""
    steps = ages.shape[1]
    for sample in range(lasts.size):
        first, instant = lasts[sample] + 1 - steps, instants[sample]
        if first < 0:
            return False
        coming = lasts[min(sample + 1, lasts.size - 1)] + 1 - steps  # Shuffled windows are far apart.
        for at in range(0, min(steps * width, _AHEAD), _LINE):
            prefetch(values, coming * width + at)
        for step in range(0, min(steps, _AHEAD // 8), _LINE // 8):
            prefetch(times, coming + step)
        prefetch(complete, coming)
        copy_bytes(out, sample * steps * width, values, first * width, steps * width)
        copy_bytes(valid, sample * steps, complete, first, steps)
        stamps, written = times[first : first + steps], ages[sample]
        for step in range(steps):
            written[step] = instant - stamps[step]
    return True
