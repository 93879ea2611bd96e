"""Find the packets that a capture holds twice, and the IP fragments that belong together.

The kernels take the items of `pcap.walk`, with their times in nanoseconds.
"""

from __future__ import annotations

from typing import Any

from sensorio.base.kernel import helper, kernel
from sensorio.base.words import load8
from sensorio.formats.pcap.kernels import packets as k
from sensorio.formats.pcap.kernels.packets import mix, mix_bytes, number, pass_extensions

# `recent` remembers packets by their hash, in sets of WAYS rows. `flows` has a row for each pair of addresses.
DIGEST, FIRST_TIME, FIRST_VIEW, LATE_COPIES, SERIAL, RECENT_COLUMNS = range(6)
FLOW, LAST_ID, LAST_DIGEST, FIXED_ID, FLOW_COLUMNS = range(5)
SETS, WAYS, FLOWS = 4096, 8, 1024

# A fragment has bytes BEGIN to END of the datagram that KEY names. If it knows that datagram's size, it is in TOTAL.
KEY, BEGIN, END, TOTAL, OUTCOME, FRAGMENT_COLUMNS = range(6)
WAITING, ABANDONED = -1, -2
"""Outcomes. That of a fragment of a complete datagram is the number of the item that completed it."""

_AT_ONCE = 100_000
_COPY_TIME = 2_000_000_000
_MOST_LATE_COPIES = 3
_FRAGMENT_TIME = 30_000_000_000  # As in Linux. Later, the 16 bits of an identification may have come round again.
_FRAGMENT_DISTANCE = 8 << 20
_CUT_SHORT = 1 << 20  # A total that no datagram reaches.


@helper
def _is_ipv4(data: Any, ip: int) -> Any:
    return load8(data, ip) >> 4 == 4


@helper
def _addresses(data: Any, ip: int) -> Any:
    return mix_bytes(0, data, ip + 12, ip + 20) if _is_ipv4(data, ip) else mix_bytes(0, data, ip + 8, ip + 40)


@helper
def _digest(data: Any, item: Any, addresses: int) -> Any:
    """Hash a packet without what a router changes: its hop count, traffic class and header checksum."""
    ip, end = item[k.IP], item[k.START] + item[k.SIZE]
    if _is_ipv4(data, ip):
        return mix_bytes(mix(addresses, number(data, ip + 2, 48, 1)), data, ip + 20, end)
    return mix_bytes(addresses, data, ip + 40, end)


@helper
def _slot(recent: Any, digest: int) -> Any:
    """Return the row that has this digest, or else the oldest of its set."""
    first = oldest = (digest & SETS - 1) * WAYS
    for row in range(first, first + WAYS):
        if recent[row, DIGEST] == digest:
            return row
        if recent[row, SERIAL] < recent[oldest, SERIAL]:
            oldest = row
    return oldest


@helper
def _counts_packets(data: Any, item: Any, addresses: int, digest: int, flow: Any) -> Any:
    """Tell whether the sender numbers its packets, as far as is known. Many devices give all one identification."""
    ip = item[k.IP]
    if item[k.KIND] in (k.FIRST_FRAGMENT, k.LATER_FRAGMENT):
        return True
    if not _is_ipv4(data, ip):
        return False
    identification = number(data, ip + 4, 16, 1)
    if flow[FLOW] != addresses:
        flow[FLOW], flow[FIXED_ID] = addresses, 0
    elif flow[LAST_ID] == identification and flow[LAST_DIGEST] != digest:
        flow[FIXED_ID] = 1
    flow[LAST_ID], flow[LAST_DIGEST] = identification, digest
    return identification != 0 and not flow[FIXED_ID]


@kernel("uint8[] int64 out:int64[,] out:int64[,] out:int64[,]")
def mark_copies(data: Any, offset: int, items: Any, recent: Any, flows: Any) -> None:
    """Change the kind of each packet that the capture has just seen elsewhere. `data` starts at `offset` in the file."""
    for row in range(items.shape[0]):
        item = items[row]
        if item[k.KIND] > k.LATER_FRAGMENT or not item[k.VIEW]:
            continue
        addresses = _addresses(data, item[k.IP])
        digest, flow = _digest(data, item, addresses), flows[addresses & FLOWS - 1]
        counted = _counts_packets(data, item, addresses, digest, flow)
        seen = recent[_slot(recent, digest)]
        delay = abs(item[k.TICKS] - seen[FIRST_TIME])
        if seen[DIGEST] == digest and delay <= _COPY_TIME:
            unnamed = item[k.VIEW] & k.UNNAMED_VIEW != 0
            if item[k.VIEW] != seen[FIRST_VIEW] or (unnamed and delay <= _AT_ONCE):
                item[k.KIND] = k.COPY
                continue
            if unnamed and counted:
                seen[LATE_COPIES] += 1
                if seen[LATE_COPIES] <= _MOST_LATE_COPIES:
                    item[k.KIND] = k.LIKELY_COPY
                    continue
                flow[FIXED_ID] = 1
        seen[DIGEST], seen[FIRST_TIME], seen[FIRST_VIEW] = digest, item[k.TICKS], item[k.VIEW]
        seen[LATE_COPIES], seen[SERIAL] = 0, offset + item[k.START]


@kernel("uint8[] out:int64[,] out:int64[,]")
def describe_fragments(data: Any, items: Any, fragments: Any) -> None:
    """Fill a row of `fragments` for each item, and cut the link's padding off its size."""
    for row in range(items.shape[0]):
        item, fragment = items[row], fragments[row]
        ip = item[k.IP]
        if _is_ipv4(data, ip):
            start, stop = ip + 4 * (load8(data, ip) & 0xF), ip + number(data, ip + 2, 16, 1)
            identification, flags = number(data, ip + 4, 16, 1), number(data, ip + 6, 16, 1)
            begin, more = 8 * (flags & 0x1FFF), flags & 0x2000
        else:
            header, _ = pass_extensions(data, ip + 40, item[k.START], load8(data, ip + 6))
            start, stop = header + 8, ip + 40 + number(data, ip + 4, 16, 1)
            identification, flags = number(data, header + 4, 32, 1), number(data, header + 2, 16, 1)
            begin, more = flags & 0xFFF8, flags & 1
        fragment[KEY] = mix(_addresses(data, ip), identification)
        fragment[BEGIN], fragment[END], fragment[OUTCOME] = begin, begin + stop - start, WAITING
        if not item[k.START] <= stop <= item[k.START] + item[k.SIZE]:
            fragment[TOTAL] = _CUT_SHORT
            continue
        item[k.SIZE] = stop - item[k.START]
        if item[k.KIND] == k.FIRST_FRAGMENT:
            udp = item[k.START] - 8
            fragment[TOTAL] = udp - start + number(data, udp + 4, 16, 1)
        else:
            fragment[TOTAL] = 0 if more else fragment[END]


@helper
def _overlapped(fragments: Any, order: Any, first: int, place: int) -> Any:
    """Return a fragment among `order[first:place]` that shares bytes with `order[place]`, or -1."""
    new = fragments[order[place]]
    for earlier in range(first, place):
        old = fragments[order[earlier]]
        if old[OUTCOME] == WAITING and old[BEGIN] < new[END] and new[BEGIN] < old[END]:
            return order[earlier]
    return -1


@helper
def _payload_hash(data: Any, item: Any, fragment: Any) -> Any:
    return mix_bytes(fragment[BEGIN] << 32 | fragment[END], data, item[k.START], item[k.START] + item[k.SIZE])


@helper
def _settle(items: Any, fragments: Any, order: Any, first: int, stop: int, outcome: int) -> None:
    """Set the outcome of the fragments `order[first:stop]`, and copy to them the ports of the datagram's first."""
    head = -1
    for place in range(first, stop):
        if items[order[place], k.KIND] == k.FIRST_FRAGMENT:
            head = order[place]
    for place in range(first, stop):
        item, fragment = items[order[place]], fragments[order[place]]
        if fragment[OUTCOME] != WAITING:
            continue
        fragment[OUTCOME] = outcome
        if head >= 0:
            item[k.PORT], item[k.SOURCE] = items[head, k.PORT], items[head, k.SOURCE]
        if outcome != ABANDONED:
            item[k.KIND] = k.DATAGRAM if order[place] == head else k.CONTINUATION
            item[k.TICKS] = items[outcome, k.TICKS]


@kernel("uint8[] int64[] int64 boolean out:int64[,] out:int64[,]")
def join_fragments(data: Any, order: Any, walked: int, final: bool, items: Any, fragments: Any) -> None:
    """Find each fragment's outcome. `order` sorts them by key, then as in the file, which is read up to `walked`."""
    first = 0
    while first < order.size:
        opening, key = items[order[first]], fragments[order[first], KEY]
        deadline = opening[k.START] + _FRAGMENT_DISTANCE
        outcome = ABANDONED if final or walked > deadline else WAITING
        place, size, reach, total, has_last = first, 0, 0, 0, False
        while place < order.size and fragments[order[place], KEY] == key:
            row = order[place]
            item, fragment = items[row], fragments[row]
            if item[k.START] > deadline or abs(item[k.TICKS] - opening[k.TICKS]) > _FRAGMENT_TIME:
                outcome = ABANDONED
                break
            other = _overlapped(fragments, order, first, place) if fragment[BEGIN] < reach else -1
            if other >= 0:
                if _payload_hash(data, item, fragment) != _payload_hash(data, items[other], fragments[other]):
                    outcome = ABANDONED  # The identification is in use again.
                    break
                item[k.KIND], fragment[OUTCOME] = k.COPY, ABANDONED
                place += 1
                continue
            if fragment[TOTAL]:
                total = fragment[TOTAL] if total in (0, fragment[TOTAL]) else _CUT_SHORT
                has_last |= item[k.KIND] == k.LATER_FRAGMENT
            size, reach = size + fragment[END] - fragment[BEGIN], max(reach, fragment[END])
            place += 1
            if has_last and size == reach == total:
                outcome = row
                break
        if outcome != WAITING:
            _settle(items, fragments, order, first, place, outcome)
        first = place
