"""pcap and pcapng: the UDP payloads sent to one port feed a spec, and bring their capture time."""

from __future__ import annotations

import struct
from collections import Counter
from fractions import Fraction

import numpy as np

from sensorio.base.errors import DecodeError, listing
from sensorio.base.times import SECOND
from sensorio.decode.arrays import Array
from sensorio.decode.ledger import Ledger
from sensorio.decode.log import Log
from sensorio.decode.selection import Choice
from sensorio.decode.timing import ticks_to_nanoseconds
from sensorio.logs.kernels import pcap as k
from sensorio.logs.packets import PacketStream
from sensorio.spec.model import Spec

_CLASSIC = {
    magic.to_bytes(4, order): (order == "big", rate)
    for magic, rate in ((0xA1B2C3D4, 10**6), (0xA1B23C4D, 10**9))
    for order in ("little", "big")
}
_BYTE_ORDER_MARKS = (b"\x4d\x3c\x2b\x1a", b"\x1a\x2b\x3c\x4d")
LOSSES = {
    k.DAMAGE: "the capture's record is damaged or cut off",
    k.SNAPPED: "the capture holds only the start of this datagram; raise its snapshot length",
    k.FRAGMENT: "the datagram was sent in IP fragments, which are not joined",
}


def is_pcap(head: bytes) -> bool:
    return head[:4] in _CLASSIC or (head[:4] == k.SECTION.to_bytes(4) and head[8:12] in _BYTE_ORDER_MARKS)


class Records:
    """Finds the items of a chunk, with their times in nanoseconds."""

    def __init__(self) -> None:
        self._state = np.zeros(k.STATE_SIZE, np.int64)
        self._interfaces: list[tuple[int, Fraction, int]] = []
        self._opened = False

    def find(self, data: Array, final: bool) -> tuple[Array, int]:
        at, found = 0, [np.empty((0, k.ITEM_COLUMNS), np.int64)]
        if not self._opened:
            if len(data) < 24:
                return (np.array([[k.DAMAGE, 0, len(data), 0, 0, 0]]), len(data)) if final else (found[0], 0)
            at, self._opened = self._open(bytes(data[:24])), True
        while at < len(data):
            items = np.empty((min(1 << 16, len(data)), k.ITEM_COLUMNS), np.int64)
            links = np.array([link for link, _, _ in self._interfaces], np.int64)
            count, at = k.walk(data, at, final, links, self._state, items)
            if not count:
                break
            found.append(items := items[:count])
            for number, (_, tick, zero) in enumerate(self._interfaces):
                own = (items[:, k.KIND] == k.DATAGRAM) & (items[:, k.INTERFACE] == number)
                items[own, k.TICKS] = ticks_to_nanoseconds(items[own, k.TICKS], tick) + zero
            if items[-1, k.KIND] == k.DESCRIPTION:
                self._describe(bytes(data[items[-1, k.START] : at]))
        return np.concatenate(found), at

    def _open(self, head: bytes) -> int:
        if head[:4] not in _CLASSIC:
            self._state[k.BLOCKS] = 1
            return 0
        big, rate = _CLASSIC[head[:4]]
        self._state[[k.BIG, k.RATE]] = big, rate
        self._interfaces = [
            (int.from_bytes(head[20:24], "big" if big else "little") & 0xFFFF, Fraction(SECOND, rate), 0)
        ]
        return 24

    def _describe(self, block: bytes) -> None:
        if block[:4] == k.SECTION.to_bytes(4):
            self._state[k.BIG], self._interfaces = block[8:12] == _BYTE_ORDER_MARKS[1], []
            return
        order, tick, zero, at = "<>"[int(self._state[k.BIG])], Fraction(1000), 0, 16
        while at + 12 <= len(block):
            code, size = struct.unpack_from(f"{order}HH", block, at)
            if code == 9 and size == 1:
                tick = Fraction(SECOND, (2 if block[at + 4] & 0x80 else 10) ** (block[at + 4] & 0x7F))
            elif code == 14 and size == 8:
                zero = max(-(2**32), min(2**32, struct.unpack_from(f"{order}q", block, at + 4)[0])) * SECOND
            at += 4 + (size + 3) // 4 * 4
        self._interfaces.append((struct.unpack_from(f"{order}H", block, 8)[0], tick, zero))


def port_counts(items: Array) -> Counter[int]:
    ports, counts = np.unique(
        items[np.isin(items[:, k.KIND], (k.DATAGRAM, k.SNAPPED, k.FRAGMENT)), k.PORT], return_counts=True
    )
    return Counter(dict(zip(ports.tolist(), counts.tolist(), strict=True)))


def name_ports(ports: Counter[int]) -> str:
    return listing((f"{port} ({count:,})" for port, count in ports.most_common()), 8) or "none"


def ports_in(head: bytes) -> str:
    """Name the ports that datagrams go to near the start."""
    return name_ports(port_counts(Records().find(np.frombuffer(head, np.uint8), False)[0]))


class PcapDecoder:
    """A `Feedable`. Without a `port`, all the datagrams must go to one. Other packets are counted, and are no damage."""

    def __init__(self, spec: Spec, choice: Choice, port: int | None) -> None:
        self.name, self.spec, self._port = f"{spec.name} in a pcap", None, port
        self._records, self._ledger, self._seen = Records(), Ledger(), Counter[int]()
        self._stream = PacketStream(spec, choice, self._ledger, datagrams=True)

    def feed(self, data: Array, final: bool, cut_off: str = "") -> tuple[Log, int]:
        items, used = self._records.find(data, final)
        kinds, ports, ledger = items[:, k.KIND], port_counts(items), self._ledger
        self._seen += ports
        if self._port is None and len(self._seen) > 1:
            raise DecodeError(
                f"datagrams go to several ports: {name_ports(self._seen)}; choose one with port= or --port"
            )
        port = next(iter(self._seen), -1) if self._port is None else self._port
        if final and port not in self._seen and not (kinds == k.DAMAGE).any():
            links = listing(map(str, np.unique(items[kinds == k.UNKNOWN_LINK, k.PORT])))
            why = f"its link type {links} is not supported" if links else f"its UDP ports are: {name_ports(self._seen)}"
            raise DecodeError(f"the capture has no datagram{'' if self._port is None else f' to port {port}'}; {why}")
        ledger.counts.update({f"udp:{other}": count for other, count in ports.items() if other != port})
        ledger.notes["packets of a link type that is not supported"] += int((kinds == k.UNKNOWN_LINK).sum())
        ledger.notes["simple packet blocks, which have no time and are not read"] += int((kinds == k.UNTIMED).sum())
        for kind, reason in LOSSES.items():
            lost = items[(kinds == kind) & ((items[:, k.PORT] == port) | (kind == k.DAMAGE))]
            ledger.skip(lost[:, k.START], lost[:, k.SIZE], reason)
        own = items[(kinds == k.DATAGRAM) & (items[:, k.PORT] == port)]
        log = self._stream.feed(data, own[:, k.START], own[:, k.SIZE], own[:, k.TICKS], final)
        if cut_off:
            ledger.skip(used, 0, cut_off)
        return Log(dict(log), ledger.close(used, final), log.header), used
