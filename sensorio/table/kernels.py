"""Copy chosen values of a column, with a filler where there is none."""

from __future__ import annotations

from typing import Any

from sensorio.base.kernel import helper, kernel
from sensorio.base.words import load8, load16, load32, load64, store8, store16, store32, store64


@helper
def _pick(source: Any, size: int, rows: Any, found: Any, fill: int, first: int, stop: int, out: Any) -> None:
    last = source.size // size - 1
    for index in range(first, stop):
        at = size * min(max(rows[index] if rows.size else index, 0), last)
        keep = -load8(found, index)  # A branch on this would often be mispredicted.
        if size == 8:
            store64(out, 8 * index, load64(source, at) & keep | fill & ~keep)
        elif size == 4:
            store32(out, 4 * index, load32(source, at) & keep | fill & ~keep)
        elif size == 2:
            store16(out, 2 * index, load16(source, at) & keep | fill & ~keep)
        else:
            store8(out, index, load8(source, at) & keep | fill & ~keep)


@kernel("uint8[] int64 int64[] uint8[] int64 int64 int64 out:uint8[]")
def pick(source: Any, size: int, rows: Any, found: Any, fill: int, first: int, stop: int, out: Any) -> None:
    """Write values `first` to `stop`, of `size` bytes each. With no `rows`, each comes from its own place."""
    if size == 8:
        _pick(source, 8, rows, found, fill, first, stop, out)
    elif size == 4:
        _pick(source, 4, rows, found, fill, first, stop, out)
    elif size == 2:
        _pick(source, 2, rows, found, fill, first, stop, out)
    else:
        _pick(source, 1, rows, found, fill, first, stop, out)
