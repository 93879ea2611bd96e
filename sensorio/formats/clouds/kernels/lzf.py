"""LZF, the compression of PCD files.

A control byte below 32 is followed by that many literal bytes and one more. Any other starts a back-reference: its top
three bits are the length less 2 (7 adds a further byte), and its low five and the last byte are the distance less 1.
"""

from __future__ import annotations

from typing import Any

from sensorio.base.kernel import helper, kernel
from sensorio.base.words import load8, load16, load32, load64, store8, store64

LONGEST_RUN, _LONGEST_MATCH, _FARTHEST = 32, 264, 8192
HASH_SIZE = 1 << 14


@kernel("uint8[]")
def unpacked_size(data: Any) -> int:
    """Return the bytes that `unpack` would write, or -1 if the data is not LZF."""
    at = size = 0
    while at < data.size:
        control = load8(data, at)
        if control < LONGEST_RUN:
            at, size = at + control + 2, size + control + 1
            continue
        long = control >= 224
        at += 2 + long
        if at > data.size or (control & 31) << 8 | load8(data, at - 1) >= size:
            return -1
        size += 2 + (control >> 5) + (load8(data, at - 2) if long else 0)
    return size if at == data.size else -1


@kernel("uint8[] out:uint8[]")
def unpack(data: Any, out: Any) -> int:
    """Return the bytes written, or -1 if the data is not LZF or does not fit."""
    at = to = 0
    while at < data.size:
        control = load8(data, at)
        at += 1
        if control < LONGEST_RUN:
            length = control + 1
            if at + LONGEST_RUN <= data.size and to + LONGEST_RUN <= out.size:  # Copying too much saves a loop.
                for index in range(0, LONGEST_RUN, 8):
                    store64(out, to + index, load64(data, at + index))
            elif at + length <= data.size and to + length <= out.size:
                for index in range(length):
                    store8(out, to + index, load8(data, at + index))
            else:
                return -1
            at, to = at + length, to + length
            continue
        length = 2 + (control >> 5)
        if length == 9 and at < data.size:
            length += load8(data, at)
            at += 1
        if at >= data.size:
            return -1
        source, end = to - 1 - ((control & 31) << 8 | load8(data, at)), to + length
        at += 1
        if source < 0 or end > out.size:
            return -1
        if end + 8 <= out.size:
            while to < end:  # A reference may overlap its own output, so only the bytes before `to` count.
                store64(out, to, load64(out, source))
                if to - source >= 8:
                    source, to = source + 8, to + 8
                else:
                    to += to - source
        while to < end:
            store8(out, to, load8(out, source))
            source, to = source + 1, to + 1
        to = end
    return to


@helper
def _put_literals(data: Any, start: int, stop: int, out: Any, to: int) -> int:
    while start < stop:
        length = min(LONGEST_RUN, stop - start)
        store8(out, to, length - 1)
        for index in range(length):
            store8(out, to + 1 + index, load8(data, start + index))
        start, to = start + length, to + 1 + length
    return to


@kernel("uint8[] out:int64[] out:uint8[]")
def pack(data: Any, seen: Any, out: Any) -> int:
    """Return the bytes written. `seen` is `HASH_SIZE` zeros; `out` has room for the data as literals, with their controls."""
    at = done = to = 0
    while at + 4 <= data.size:
        three = load32(data, at) & 0xFFFFFF
        slot = three * 2654435761 >> 18 & HASH_SIZE - 1
        source, seen[slot] = seen[slot], at
        if not 0 < at - source <= _FARTHEST or load16(data, source) | load8(data, source + 2) << 16 != three:
            at += 1
            continue
        length, most = 3, min(_LONGEST_MATCH, data.size - at)
        while length < most and load8(data, source + length) == load8(data, at + length):
            length += 1
        to = _put_literals(data, done, at, out, to)
        distance = at - source - 1
        store8(out, to, min(7, length - 2) << 5 | distance >> 8)
        if length >= 9:
            to += 1
            store8(out, to, length - 9)
        store8(out, to + 1, distance)
        at = done = at + length
        to += 2
    return _put_literals(data, done, data.size, out, to)
