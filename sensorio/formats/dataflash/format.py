"""Recognise ArduPilot's DataFlash."""

from __future__ import annotations

import re

from sensorio.files.input import Input
from sensorio.formats.base import Format, Match, Reader
from sensorio.formats.chunks import FeedReader
from sensorio.spec.load.api import SpecLike

_FMT_RECORD = re.compile(
    rb"\xa3\x95\x80(?:\x80\x59|[^\x80][^\0-\2])"  # The type that it defines, and the size of that.
    rb"(?=[\w-][\w -]{3}|[\w-]+ *\0).{4}"  # The name.
    rb"(?=[!-~]{16}|[!-~]*\0).{80}"  # The format characters, and the columns.
    rb"(?:\xa3\x95|\xa3?\Z)",
    re.DOTALL,
)
_SEARCHED = 4096 + 91


class DataFlash(Format):
    """A flight log that defines its own messages."""

    title = "a DataFlash log"

    def sniff(self, source: Input, spec: SpecLike | None) -> Match:
        """Look for a FMT record and the start of another record near the start, which may itself be damaged."""
        return Match.CONTENT if spec is None and _FMT_RECORD.search(source.head, 0, _SEARCHED) else Match.NONE

    def open(self, source: Input, spec: SpecLike | None) -> Reader:
        from sensorio.formats.dataflash.reader import DataFlashDecoder

        return FeedReader(source, DataFlashDecoder)
