"""Recognise pcap and pcapng."""

from __future__ import annotations

from typing import ClassVar

from sensorio.files.input import Input
from sensorio.formats.base import Format, Match, Option, Reader
from sensorio.formats.pcap.magic import is_pcap
from sensorio.spec.load.api import SpecLike

PORT = Option("For a pcap: the UDP port that the data is sent to.", int, minimum=0, maximum=65535)


class Pcap(Format):
    """A network capture. The spec describes its UDP payloads."""

    title = "a pcap"
    takes_spec = True
    options: ClassVar = {"port": PORT}

    def sniff(self, source: Input, spec: SpecLike | None) -> Match:
        return Match.MAGIC if is_pcap(source.head) else Match.NONE

    def open(self, source: Input, spec: SpecLike | None, port: int | None = None) -> Reader:
        from sensorio.formats.pcap.reader import PcapReader

        return PcapReader(source, spec, port)
