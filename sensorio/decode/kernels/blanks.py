"""Find the records that are all 00 or all FF."""

from __future__ import annotations

from typing import Any

from sensorio.base.kernel import kernel

DATA, ZEROS, ONES = range(3)


@kernel("uint8[] int64[] int32[] int64 int64 uint16[] int64 int64 int64 out:uint8[]")
def mark_blanks(
    data: Any, starts: Any, sizes: Any, base: int, stride: int, probe: Any, step: int, first: int, stop: int, out: Any
) -> int:
    """Mark the blank rows from `first` to `stop` as ZEROS or ONES, and count them. Rows are given as in `Rows`.

    With a `step`, every such element of `probe` holds two bytes of a row, and `data` is read only where they are blank.
    """
    count = 0
    for row in range(first, stop):
        if step and 0 < probe[row * step] < 0xFFFF:
            continue
        start = base + row * stride if stride else starts[row]
        end = start + (stride if stride else sizes[row])
        if not 0 <= start < end <= data.size or 0 < data[start] < 0xFF:
            continue
        position = start + 1
        while position < end and data[position] == data[start]:
            position += 1
        if position == end:
            out[row] = ONES if data[start] else ZEROS
            count += 1
    return count
