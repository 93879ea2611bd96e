"""Recognise PX4's ULog."""

from __future__ import annotations

from typing import ClassVar

from sensorio.files.input import Input
from sensorio.formats.base import Format, Reader
from sensorio.formats.chunks import FeedReader
from sensorio.spec.load.api import SpecLike


class Ulog(Format):
    """A flight log that defines its own messages."""

    title = "a ULog"
    magic = (b"ULog\x01\x12\x35",)
    loss_tables: ClassVar = {"dropouts": "The logger fell behind and lost data"}

    def open(self, source: Input, spec: SpecLike | None) -> Reader:
        from sensorio.formats.ulog.reader import UlogDecoder

        return FeedReader(source, UlogDecoder)
