"""Decompress gzip, and keep exactly the true bytes of a member that was cut off. This module does no I/O.

Deflate takes almost any bytes for codes. The zeros or erased flash after a power cut, or a member that a restarted
logger appended, would come out as plausible data. So wherever one of those may start, the member must first show that
it goes on. If it does not, it was cut there. A write that was cut and then repeated from its start is read once.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator
from typing import TypeAlias

from sensorio.base.errors import DecodeError

_Member: TypeAlias = "zlib._Decompress"

_MARK = b"\x1f\x8b\x08"
_FILLER = b"\0\xff"
_FILLER_RUN = re.compile(rb"[\0\xff]*")
_GZIP_WINDOW = 31
_BLOCK = 1 << 20
_LONGEST_STORED_BLOCK = 1 << 16
_OPENING = 4096
_LONGEST_ENDING = 16
"""A whole member may end in this many bytes that look like filler."""
_PROOF = 4 << 20
"""Bytes that are not the member's own break its codes long before this."""


def is_gzip(head: bytes, name: str) -> bool:
    """Tell gzip from records whose first value happens to look like its mark."""
    if not head.startswith(_MARK):
        return False
    if name.endswith(".gz"):
        return True
    trial = Gunzip(head, iter(()), name)
    try:
        while trial.has_more():
            if any(trial.read()):
                return True
    except DecodeError:
        return False
    return len(head) < 64


class Gunzip:
    """Decompresses `head` and then `blocks`.

    Attributes:
        is_cut: The last call of `read` ended in a member that is cut off.
        repeats: How often a member was cut off and written again.
    """

    def __init__(self, head: bytes, blocks: Iterator[bytes], name: str) -> None:
        self._stored, self._blocks, self._name = bytearray(head), blocks, name
        self._total = self.repeats = 0
        self.is_cut = False

    def read(self) -> Iterator[bytes]:
        """Yield the data of member after member, up to the end or a cut. Another call goes on after the cut."""
        self.is_cut = False
        while not self.is_cut and self.has_more():
            try:
                for block in self._read_member():
                    self._total += len(block)
                    yield block
            except zlib.error as error:
                problem = f"the gzip stream is damaged ({error}), so its values cannot be trusted; get another copy"
                raise DecodeError(problem, self._total, self._name) from None

    def has_more(self) -> bool:
        """Drop the filler before the next member, and tell whether there is one."""
        while self._load(1):
            del self._stored[: self._filler_end(0)]
            if self._stored:
                return True
        return False

    def _read_member(self) -> Iterator[bytes]:
        member = zlib.decompressobj(_GZIP_WINDOW)
        count = 1  # Its own mark is no sign of a cut.
        self._load(_OPENING)
        opening, size, checksum = bytes(self._stored[:_OPENING]), 0, 0
        while True:
            taken = self._stored[:count]
            size, checksum = size + count, zlib.crc32(taken, checksum)
            yield from _inflate(member, taken)
            del self._stored[: count - len(member.unused_data)]
            if member.eof:
                return
            count = self._safe_count() or self._proven_count(member)
            if count:
                continue
            if not self._comes_again(opening[:size], size, checksum):
                self.is_cut = True
                return
            del self._stored[:size]
            self.repeats += 1

    def _comes_again(self, opening: bytes, size: int, checksum: int) -> bool:
        """Tell whether the next member starts with all `size` stored bytes of the one that was cut off."""
        if not (self.has_more() and self._load(len(opening)) and self._stored.startswith(opening)):
            return False
        return self._load(size) and zlib.crc32(self._stored[:size]) == checksum

    def _safe_count(self) -> int:
        """Count the next bytes that come before any mark, and before any filler that may lead to one or to the end."""
        has_all = not self._load(_BLOCK)
        stop = self._stored.find(_MARK)
        if stop < 0:
            stop = len(self._stored) if has_all else len(self._stored) - len(_MARK)
        return len(self._stored[:stop].rstrip(_FILLER))

    def _proven_count(self, member: _Member) -> int:
        """At filler or a mark: count the next bytes that are the member's own, or return 0 if it is cut here."""
        end = self._filler_end(0)
        while end == len(self._stored) and self._load(end + 1):
            end = self._filler_end(end)
        self._load(end + _BLOCK)
        is_last = end == len(self._stored)
        if not is_last and not _starts_member(self._stored[end : end + 4096]):
            return end + 1
        trial = member.copy()
        if is_last or end > _LONGEST_STORED_BLOCK:
            ending = self._stored[:_LONGEST_ENDING]
            return len(ending) if _takes(trial, ending) and trial.eof else 0
        # Data that is itself gzip is stored as it is, so a true mark may lie within a member.
        for start in range(0, _PROOF, _LONGEST_STORED_BLOCK):
            stop = start + _LONGEST_STORED_BLOCK
            if not self._load(start + 1):
                return 0
            self._load(stop)
            if not _takes(trial, self._stored[start:stop]):
                return 0
            if trial.eof:
                break
        return end + 1

    def _filler_end(self, start: int) -> int:
        run = _FILLER_RUN.match(self._stored, start)
        assert run
        return run.end()

    def _load(self, size: int) -> bool:
        """Have at least `size` stored bytes at hand, or return False if the input ends first."""
        while len(self._stored) < size and (block := next(self._blocks, b"")):
            self._stored += block
        return len(self._stored) >= size


def _inflate(member: _Member, stored: bytes | bytearray) -> Iterator[bytes]:
    while not member.eof and (block := member.decompress(stored, _BLOCK)):
        yield block
        stored = member.unconsumed_tail


def _takes(member: _Member, stored: bytearray) -> bool:
    try:
        for _ in _inflate(member, stored):
            pass
    except zlib.error:
        return False
    return True


def _starts_member(stored: bytearray) -> bool:
    """The member may be cut off too, so only its bytes before any filler or further mark are tried."""
    if not stored.startswith(_MARK):
        return False
    first = _MARK + stored[len(_MARK) :].partition(_MARK)[0]
    return _takes(zlib.decompressobj(_GZIP_WINDOW), bytearray(first.rstrip(_FILLER)))
