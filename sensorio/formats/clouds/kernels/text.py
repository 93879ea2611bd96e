"""Cut text into lines and words. A line ends at LF or CR, every other control character is a space, and # starts a comment."""

from __future__ import annotations

from typing import Any

from sensorio.base.kernel import helper, kernel
from sensorio.base.words import load8, load64, store8

_LF, _CR, _SPACE, _HASH, _PLUS = b"\n\r #+"
_ONES = 0x0101010101010101


@helper
def _skip_spaces(data: Any, at: int) -> int:
    while at < data.size and load8(data, at) <= _SPACE and load8(data, at) != _LF and load8(data, at) != _CR:
        at += 1
    return at


@helper
def _is_word(data: Any, at: int) -> Any:
    return at < data.size and load8(data, at) > _SPACE and load8(data, at) != _HASH


@helper
def _line_end(data: Any, at: int) -> int:
    while at + 8 <= data.size:
        word = load64(data, at)
        if (word - _ONES * (_CR + 1) & ~word) >> 7 & _ONES:  # One of the eight bytes is CR or below.
            break
        at += 8
    while at < data.size and load8(data, at) != _LF and load8(data, at) != _CR:
        at += 1
    return at


@kernel("uint8[] int64 out:int64[]")
def find_lines(data: Any, at: int, starts: Any) -> int:
    """Fill `starts` with the first word of each line that has one, and return how many there were."""
    found = 0
    while at < data.size and found < starts.size:
        at = _skip_spaces(data, at)
        if _is_word(data, at):
            starts[found] = at
            found += 1
        at = _line_end(data, at) + 1
    return found


@kernel("uint8[] int64[] out:int64[] out:int64[] out:uint8[]")
def take_words(data: Any, counts: Any, cursors: Any, offsets: Any, text: Any) -> int:
    """Copy the next `counts[i]` words of line i into Arrow's form of strings, and move `cursors[i]` to the word after.

    `offsets` has one entry more than there are words, and `text` has room for the lines. Returns the first line that has too
    few words, or -1.
    """
    word = to = offsets[0] = 0
    for line in range(cursors.size):
        at = cursors[line]
        for _ in range(counts[line]):
            if not _is_word(data, at):
                return line
            if load8(data, at) == _PLUS and at + 1 < data.size and 48 <= load8(data, at + 1) <= 57:
                at += 1  # Arrow takes no plus sign before an integer.
            while at < data.size and load8(data, at) > _SPACE:
                store8(text, to, load8(data, at))
                at, to = at + 1, to + 1
            word += 1
            offsets[word] = to
            at = _skip_spaces(data, at)
        cursors[line] = at
    return -1


@kernel("uint8[] int64[]")
def first_unfinished(data: Any, cursors: Any) -> int:
    """Return the first line that has a word at its cursor, or -1."""
    for line in range(cursors.size):
        if _is_word(data, cursors[line]):
            return line
    return -1
