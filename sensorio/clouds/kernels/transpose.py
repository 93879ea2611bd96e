"""Columns from the commonest points: a few 32-bit words, such as x y z and an intensity.

With the row's size a constant, the loop becomes vector shuffles and runs as fast as a copy, twice the speed of `gather`.
"""

from __future__ import annotations

from typing import Any

from sensorio.base.kernel import helper, kernel
from sensorio.base.words import load32, store32

WORDS = (3, 4, 5)


@helper
def _transpose(data: Any, first: int, last: int, words: int, pitch: int, out: Any) -> None:
    for row in range(first, last):  # An inner loop over the words would keep this one from being vectorised.
        at, to = 4 * words * row, 4 * row
        store32(out, to, load32(data, at))
        store32(out, to + pitch, load32(data, at + 4))
        store32(out, to + 2 * pitch, load32(data, at + 8))
        if words > 3:
            store32(out, to + 3 * pitch, load32(data, at + 12))
        if words > 4:
            store32(out, to + 4 * pitch, load32(data, at + 16))


@kernel("uint8[] int64 int64 int64 int64 out:uint8[]")
def transpose(data: Any, first: int, last: int, words: int, pitch: int, out: Any) -> None:
    """Fill rows `first` to `last` of columns that start `pitch` bytes apart. `words` is one of `WORDS`."""
    last = min(last, data.size // (4 * words))
    if words == 3:
        _transpose(data, first, last, 3, pitch, out)
    elif words == 4:
        _transpose(data, first, last, 4, pitch, out)
    else:
        _transpose(data, first, last, 5, pitch, out)
