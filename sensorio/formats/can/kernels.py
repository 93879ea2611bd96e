"""Turn lines of candump text into binary CAN records.

A record is a byte that is 1 for CAN FD, the length u8, the channel u16, the id u32 and the time i64, and then the
payload, filled up to a multiple of 8 bytes. It is never more than twice as long as its line.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sensorio.base.kernel import helper, kernel
from sensorio.base.words import load8, store8, store16, store32, store64

HEAD = 16
EXTENDED, REMOTE, ERROR = 1 << 31, 1 << 30, 1 << 29
"""Flags in an id, as SocketCAN has them."""

_HEX = np.array([int(chr(c), 16) if chr(c) in "0123456789abcdefABCDEF" else 256 for c in range(256)], np.int16)
_NEWLINE, _RETURN, _TAB, _SPACE, _OPEN, _CLOSE, _POINT, _HASH, _UNDERSCORE, _R, _T = b"\n\r\t ().#_RT"
_LOWER = 0x20
_LAST_SECOND = 9_223_372_035


@helper
def _byte(text: Any, at: int) -> Any:
    return load8(text, at) if at < text.size else _NEWLINE


@helper
def _digit(text: Any, at: int) -> Any:
    return np.int64(_HEX[_byte(text, at) & 0xFF])


@helper
def _past_blanks(text: Any, at: int) -> int:
    while _byte(text, at) == _SPACE or _byte(text, at) == _TAB or _byte(text, at) == _RETURN:
        at += 1
    return at


@helper
def _time(text: Any, at: int) -> tuple[int, int]:
    """Read `(seconds.fraction)`. Return the nanoseconds, or -1, and the next position."""
    first, seconds, fraction = at + 1, 0, 0
    if _byte(text, at) != _OPEN:
        return -1, at
    at = first
    while _digit(text, at) < 10 and seconds <= _LAST_SECOND:
        seconds = 10 * seconds + _digit(text, at)
        at += 1
    if at == first or seconds > _LAST_SECOND or _byte(text, at) != _POINT:
        return -1, at
    at += 1
    first = at
    while _digit(text, at) < 10:
        if at < first + 9:
            fraction = 10 * fraction + _digit(text, at)
        at += 1
    if at == first or _byte(text, at) != _CLOSE:
        return -1, at
    for _ in range(at - first, 9):
        fraction *= 10
    return seconds * 1_000_000_000 + fraction, at + 1


@helper
def _frame(text: Any, at: int, records: Any, to: int) -> tuple[int, int]:
    """Read from the id to the newline. Return the payload's length, or -1, and the next position."""
    first, number, length, most = at, 0, 0, 8
    while _digit(text, at) < 16 and at < first + 8:
        number = number << 4 | _digit(text, at)
        at += 1
    limit = 0x800 if at == first + 3 else REMOTE if at == first + 8 else 0
    if number >= limit or _byte(text, at) != _HASH:
        return -1, at
    number |= EXTENDED if at == first + 8 else 0
    at += 1
    if _byte(text, at) == _HASH:
        if _digit(text, at + 1) > 15:
            return -1, at
        at, most = at + 2, 64
    elif _byte(text, at) | _LOWER == _R | _LOWER:
        number, most = number | REMOTE, 0
        at += 2 if _digit(text, at + 1) <= 8 else 1
    while length < most and at + 2 <= text.size:
        value = _HEX[load8(text, at) & 0xFF] << 4 | _HEX[load8(text, at + 1) & 0xFF]
        if value > 0xFF:
            break
        store8(records, to + HEAD + length, value)
        length, at = length + 1, at + 2
    if _byte(text, at) == _UNDERSCORE and length == most <= 8 and 8 < _digit(text, at + 1) < 16:
        at += 2  # A classic frame's length code above 8.
    after = _past_blanks(text, at)
    letter = _byte(text, after) | _LOWER
    if after > at and (letter == _R | _LOWER or letter == _T | _LOWER):
        after = _past_blanks(text, after + 1)
    store8(records, to, 1 if most == 64 else 0)
    store32(records, to + 4, number)
    return length if _byte(text, after) == _NEWLINE else -1, after


@helper
def _channel(text: Any, start: int, size: int, names: Any, known: int) -> int:
    for channel in range(known):
        if names[channel, 1] == size:
            same, other = 0, names[channel, 0]
            while same < size and load8(text, start + same) == load8(text, other + same):
                same += 1
            if same == size:
                return channel
    return known


@kernel("uint8[] out:uint8[] out:int64[] out:int64[,] out:int64[,]")
def parse(text: Any, records: Any, starts: Any, gaps: Any, names: Any) -> tuple[int, int, int, int, int]:
    """Return the position reached, and how much of each output is filled. It stops early only if an output is full.

    `gaps` and `names` get the start and size in `text` of each run of bad lines and of each interface's name.
    """
    at = to = count = bad = known = 0
    while at < text.size and to + HEAD + 64 <= records.size:
        if count == starts.size or bad == gaps.shape[0] or known == names.shape[0]:
            break
        line, length = at, -1
        at = _past_blanks(text, at)
        if _byte(text, at) == _NEWLINE:
            at += 1
            continue
        time, after = _time(text, at)
        name = at = _past_blanks(text, after)
        while _SPACE < _byte(text, at) < 0x7F:
            at += 1
        size = at - name
        if time >= 0 and name > after and 0 < size <= 64:
            length, at = _frame(text, _past_blanks(text, at), records, to)
        while _byte(text, at) != _NEWLINE:
            at += 1
        at = min(at + 1, text.size)
        if length >= 0:
            channel = _channel(text, name, size, names, known)
            if channel == known:
                names[known, 0], names[known, 1] = name, size
                known += 1
            store8(records, to + 1, length)
            store16(records, to + 2, channel)
            store64(records, to + 8, time)
            starts[count] = to
            count, to = count + 1, to + HEAD + (length + 7 & ~7)
        elif bad and gaps[bad - 1, 0] + gaps[bad - 1, 1] == line:
            gaps[bad - 1, 1] += at - line
        else:
            gaps[bad, 0], gaps[bad, 1] = line, at - line
            bad += 1
    return min(at, text.size), to, count, bad, known
