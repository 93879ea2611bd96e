"""Find a short pattern everywhere in a buffer."""

from __future__ import annotations

from typing import Any

from sensorio.base.kernel import kernel
from sensorio.base.words import load8

_BLOCK = 256


@kernel("uint8[] int64 int64 uint8 uint8 uint8 out:int64[]")
def find_three(data: Any, start: int, stop: int, first: int, second: int, third: int, out: Any) -> int:
    """Return how often three bytes start between `start` and `stop`, and list as many of the places as fit."""
    count, stop = 0, min(stop, data.size - 2)
    for block in range(start, stop, _BLOCK):
        end, found = min(block + _BLOCK, stop), False
        for at in range(block, end):  # With no branch in it, this loop is vectorised.
            found |= (load8(data, at) == first) & (load8(data, at + 1) == second) & (load8(data, at + 2) == third)
        for at in range(block, end if found else block):
            if load8(data, at) == first and load8(data, at + 1) == second and load8(data, at + 2) == third:
                if count < out.size:
                    out[count] = at
                count += 1
    return count
