"""Tell apart those who send to one UDP port."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from sensorio.formats.pcap.senders import MOST_PORTS
from sensorio.formats.sio.layout import SensorStream


class SenderNames:
    """Makes a stream for each source address and port.

    A port that only follows another is one sender's restart. Ports that take turns are several senders, and their
    streams say so with `shared`.
    """

    def __init__(self, stream: SensorStream) -> None:
        self._stream = stream
        self._ports: dict[str, list[int]] = defaultdict(list)  # By address, in the order of their first datagrams.
        self._shared: set[str] = set()
        self._streams: dict[tuple[str, int, bool], SensorStream] = {}

    def stream_of(self, address: str, port: int) -> SensorStream:
        ports = self._ports[address]
        if port not in ports and len(ports) <= MOST_PORTS:
            ports.append(port)
        if len(ports) > MOST_PORTS and (address not in self._shared or port not in ports):
            port = 0  # It opens a new port for each message, so one that comes again means nothing.
        elif port != ports[-1]:
            self._shared.add(address)
        key = (address, port, address in self._shared)
        if key not in self._streams:
            self._streams[key] = replace(self._stream, address=address, port=port, shared=key[2])
        return self._streams[key]
