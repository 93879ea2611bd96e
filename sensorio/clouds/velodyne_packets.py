"""Find one lidar's packets in a pcap, and read their fields through the `velodyne` spec. This module does no I/O."""

from __future__ import annotations

import functools
import ipaddress
import operator
import re
from dataclasses import dataclass

import numpy as np

from sensorio.base.errors import DecodeError, listing
from sensorio.base.times import parse_instant
from sensorio.clouds.kernels.velodyne import BLOCKS, TURN
from sensorio.decode.arrays import Array
from sensorio.decode.ledger import Ledger
from sensorio.decode.rows import Rows, read_leaves
from sensorio.logs.kernels import pcap as k
from sensorio.logs.pcap import LOSSES, Records, name_ports, port_counts
from sensorio.spec.loader import load_spec

_SENDER = -16
"""Where an IPv4 header has its source address, counted from the UDP payload."""
_UPPER_BANK, _LOWER_BANK = 0xEEFF, 0xDDFF
_DUAL = 0x39
_POSITION_SIZE, _POSITION_STAMP, _POSITION_TEXT = 512, 198, 206
_RMC = re.compile(rb"\$(G\wRMC,(\d{6}(?:\.\d+)?),A,(?:[^,]*,){6}(\d\d)(\d\d)(\d\d)[^*]*)\*([0-9A-Fa-f]{2})")


@dataclass(frozen=True)
class Packets:
    """The sound data packets of one lidar, in the order of the file.

    Attributes:
        starts: Where each is in the file.
        captured: The capture's time for each, in nanoseconds since 1970.
        stamps: The sensor's time for each, in microseconds past the hour.
        positions: Where its position packets are.
    """

    starts: Array
    captured: Array
    stamps: Array
    azimuths: Array
    dual: Array
    products: Array
    positions: Array


def read_fields(data: Array, starts: Array, *names: str) -> list[Array]:
    """Give stored values of the packets at `starts`."""
    leaves = load_spec("velodyne").record.struct.leaves
    return read_leaves(data, Rows.at(np.ascontiguousarray(starts)), [leaves[name] for name in names])


def find_packets(data: Array, port: int | None, sender: str | None, ledger: Ledger, file: str) -> Packets:
    """Choose the only lidar that fits `port` and `sender`. What is lost of its data goes into `ledger`."""
    items, _ = Records().find(data, True)
    damage = items[items[:, k.KIND] == k.DAMAGE]
    ledger.skip(damage[:, k.START], damage[:, k.SIZE], LOSSES[k.DAMAGE])
    items = items[np.isin(items[:, k.KIND], (k.DATAGRAM, k.SNAPPED, k.FRAGMENT))]
    starts, sizes, kinds = items[:, k.START], items[:, k.SIZE], items[:, k.KIND]
    senders = data[starts[:, None] + (_SENDER + np.arange(4))].view(">u4")[:, 0].astype(np.int64)
    routes = senders << 16 | items[:, k.PORT]
    whole = np.flatnonzero((kinds == k.DATAGRAM) & (sizes == load_spec("velodyne").size))
    flags, azimuths, stamps, modes, products = read_fields(
        data, starts[whole], "blocks.flag", "blocks.azimuth", "timestamp", "return_mode", "product_id"
    )
    flagged = flags == _UPPER_BANK
    if not flagged[:, 0].any():
        why = (
            LOSSES[k.SNAPPED] if (kinds == k.SNAPPED).any() else f"its UDP ports are: {name_ports(port_counts(items))}"
        )
        raise DecodeError(f"the capture has no Velodyne data packet (1206 bytes from ff ee); {why}", file=file)
    route = _choose(routes[whole[flagged[:, 0]]], port, sender, file)
    own = routes[whole] == route
    if (flags[own, 1] == _LOWER_BANK).mean() > 0.5:
        raise DecodeError("the sensor has 64 or 128 lasers, and only the VLP-16 and HDL-32E are read", file=file)
    keep = own & flagged.all(axis=1) & (azimuths <= TURN).all(axis=1)
    if not keep.any():
        raise DecodeError("every data packet has a wrong flag or azimuth, so this is no VLP-16 or HDL-32E", file=file)
    positions = (senders == route >> 16) & (kinds == k.DATAGRAM) & (sizes == _POSITION_SIZE)
    lost = (routes == route) & ~positions
    lost[whole[keep]] = False
    for kind, reason in (LOSSES | {k.DATAGRAM: "the data packet has a wrong size, flag or azimuth"}).items():
        ledger.skip(starts[lost & (kinds == kind)], sizes[lost & (kinds == kind)], reason)
    ledger.counts.update({"velodyne": int(keep.sum()), "position": int(positions.sum())})
    azimuths, chosen = azimuths[keep], whole[keep]
    # Old firmware has no mode byte, but the two blocks of a firing always share its azimuth.
    paired = (azimuths[:, ::2] == azimuths[:, 1::2]).all(axis=1)
    dual = paired & ((modes[keep] == _DUAL) | (azimuths[:, : BLOCKS - 2 : 2] != azimuths[:, 2::2]).all(axis=1))
    return Packets(
        starts[chosen], items[chosen, k.TICKS], stamps[keep], azimuths, dual, products[keep], starts[positions]
    )


def _choose(routes: Array, port: int | None, sender: str | None, file: str) -> int:
    """A route is a sender's address and the port that it sends to."""
    found, counts = (part.tolist() for part in np.unique(routes, return_counts=True))
    lidars = {route: (str(ipaddress.IPv4Address(route >> 16)), route & 0xFFFF) for route in found}
    fitting: list[int] = [r for r, (address, to) in lidars.items() if sender in (None, address) and port in (None, to)]
    if len(fitting) == 1:
        return fitting[0]
    named = listing(
        (
            f"sender={address!r}, port={to} ({n:,} packets)"
            for (address, to), n in zip(lidars.values(), counts, strict=True)
        ),
        8,
    )
    problem = "the capture holds several lidars" if fitting else "no lidar in the capture has that sender and port"
    raise DecodeError(f"{problem}; choose from {named}", file=file)


def gps_fix(data: Array, positions: Array) -> tuple[int, int] | None:
    """Find a position packet whose valid RMC sentence agrees with the sensor's counter.

    Returns:
        Its place in the file, and the UTC nanoseconds of its sentence.
    """
    for start in positions[data[positions + _POSITION_TEXT] == ord("$")][:: max(1, len(positions) // 256)].tolist():
        packet = data[start : start + _POSITION_SIZE].tobytes()
        match = _RMC.match(packet, _POSITION_TEXT)
        if not match or functools.reduce(operator.xor, match[1]) != int(match[6], 16):
            continue
        time, day, month, year = (part.decode() for part in match.group(2, 3, 4, 5))
        instant = parse_instant(f"20{year}{month}{day}T{time}")
        stamp = int.from_bytes(packet[_POSITION_STAMP : _POSITION_STAMP + 4], "little")
        # The sentence is that of the last pulse, so the counter is up to a second or two ahead of it.
        if instant is not None and (stamp / 1e6 - instant // 10**9 + 1) % 3600 < 4:
            return start, instant
    return None
