"""Cut a stream that has neither sync bytes nor checksums, such as CCSDS packets, into the items of the frame scan.

A few constant bits cannot tell a header from data, so this remembers each key's last size and count in `seen`. A frame
counts if the lengths lead from it to a header that continues a key, to the end of the input, or through many headers.
After a gap, the frame itself must continue a key or be continued. That memory makes this scan run on one core.
"""

from __future__ import annotations

from typing import Any

from sensorio.base.kernel import helper, kernel
from sensorio.base.words import load_bits, load_word, shift_down
from sensorio.decode.kernels.scan import (
    CUT_OFF,
    GAP_KINDS,
    HEAD,
    MARKS,
    MARKS_END,
    NO_SYNC,
    OTHERWISE,
    TAIL,
    UNCONFIRMED,
    followed_by_filler,
    holds,
    route_of,
    size_of,
)

KEY, COUNTER = range(2)
"""The rows of `fields`, each (position, width, big)."""
SIZE, COUNT = range(2)
"""The columns of `seen`, which has a row for each key, and a last one whose first word says whether a gap came last."""

_LOOK_AHEAD = 24
_LONGEST_STEP = 16
_NO, _YES, _WAIT = range(3)


@helper
def _field(data: Any, at: int, fields: Any, which: int) -> Any:
    return shift_down(load_bits(data, at, fields[which, 0], fields[which, 1], fields[which, 2]), 64 - fields[which, 1])


@helper
def _frame(data: Any, at: int, framing: Any, tests: Any) -> Any:
    """Return the size that a header claims, 0 if this is none, or -1 if it is cut off. Zeros are filler, not a header."""
    if not holds(data, at, tests, framing[MARKS], framing[MARKS_END]):
        return 0
    if at + framing[HEAD] > data.size:
        return -1
    blank = load_word(data, at) << 8 * max(0, 8 - framing[HEAD]) == 0
    size, fault = size_of(data, at, framing)
    return 0 if blank or fault else size + framing[TAIL]


@helper
def _continues(count: int, last: int, fields: Any, longest: int) -> bool:
    return bool(0 < (count - last) & (1 << fields[COUNTER, 1]) - 1 <= longest)


@helper
def _confirmed(
    data: Any, start: int, size: int, final: bool, trusted: bool, framing: Any, tests: Any, fields: Any, seen: Any
) -> int:
    key, count = _field(data, start, fields, KEY), _field(data, start, fields, COUNTER)
    usual, at = seen[key, SIZE] == size, start + size
    for depth in range(_LOOK_AHEAD):
        if at >= data.size:
            return _WAIT if not final else _YES if trusted and (at == data.size or depth > 1) else _NO
        length = _frame(data, at, framing, tests)
        if length <= 0:
            reason = CUT_OFF if length else followed_by_filler(data, at, final)
            if reason == CUT_OFF and not final:
                return _WAIT
            return _YES if reason != UNCONFIRMED and trusted and (usual or depth > 0) else _NO
        other, counter = _field(data, at, fields, KEY), _field(data, at, fields, COUNTER)
        if other == key and (trusted or key) and _continues(counter, count, fields, _LONGEST_STEP if trusted else 1):
            return _YES
        if trusted and (other == key or seen[other, SIZE]):
            last_size = size if other == key else seen[other, SIZE]
            steady = counter == (count if other == key else seen[other, COUNT]) or usual
            if (other != key and _continues(counter, seen[other, COUNT], fields, _LONGEST_STEP)) or (
                steady and length == last_size
            ):
                return _YES
            if not usual and (
                seen[key, SIZE] or (other != key and length != last_size)
            ):  # A damaged length can land on a true header, but many counts later.
                return _NO
        elif trusted and (not key or not other or length <= framing[HEAD] + 2):  # Data is full of zeros that look so.
            trusted = False
        at += length
    return _YES if trusted else _NO


@kernel("uint8[] int64 int64 boolean int64[] int64[,] int64[,] int64[,] int64[,] out:int64[,] out:int32[,]")
def follow(
    data: Any, base: int, limit: int, final: bool, framing: Any, tests: Any, routes: Any, slots: Any, fields: Any,
    seen: Any, items: Any,
) -> tuple[int, int]:  # fmt: skip
    """Scan from `base` to `limit`, and return the number of items and the next position."""
    start, count, state = base, 0, seen.shape[0] - 1
    while start < limit and count < items.shape[0]:
        size, kind = _frame(data, start, framing, tests), NO_SYNC
        if size < 0 or start + size > data.size:
            kind = CUT_OFF
        elif size:
            key, number = _field(data, start, fields, KEY), _field(data, start, fields, COUNTER)
            route = route_of(data, start, size - framing[TAIL], framing, tests, routes, slots)
            known = seen[key, SIZE] == size or (
                seen[key, SIZE] and _continues(number, seen[key, COUNT], fields, _LONGEST_STEP)
            )
            trusted = not seen[state, 0] or known or (route != framing[OTHERWISE] and not seen[key, SIZE])
            verdict = _confirmed(data, start, size, final, bool(trusted), framing, tests, fields, seen)
            if verdict == _WAIT:
                break
            kind = route if verdict == _YES else UNCONFIRMED
            if verdict == _YES:
                seen[key, SIZE], seen[key, COUNT] = size, number
        if kind == CUT_OFF and not final:
            break
        is_gap = seen[state, 0] = kind < GAP_KINDS
        if is_gap and count and items[count - 1, 2] < GAP_KINDS:
            items[count - 1, 1] += 1
        else:
            items[count, 0], items[count, 1], items[count, 2] = (
                start - base,
                1 if is_gap else size - framing[TAIL],
                kind,
            )
            count += 1
        start += 1 if is_gap else size
    return count, start
