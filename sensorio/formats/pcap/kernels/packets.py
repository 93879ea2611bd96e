"""Walk the records of a pcap or the blocks of a pcapng, and find each UDP payload.

An item is a row with these columns:

    START, SIZE  For a datagram or a fragment, those of its payload.
    PORT         The port that it goes to.
    IP           Where its IP header is.
    SOURCE       The sender's address above the 16 bits of its port. An IPv6 address is hashed.
    VIEW         0 if the capture sees each packet once. Else a hash of where it saw this one, above two bits that say
                 whether the capture names its interfaces.

`state` has the byte order, whether it is a pcapng, a classic file's ticks a second, and its last second.
"""

from __future__ import annotations

from typing import Any

from sensorio.base.kernel import helper, kernel
from sensorio.base.words import load8, load64, load_bits, shift_down
from sensorio.decode.kernels.scan import CUT_OFF, UNCONFIRMED, followed_by_filler

# The kinds up to FIRST_FRAGMENT have a UDP header, and those up to LATER_FRAGMENT a payload.
DATAGRAM, SNAPPED, FIRST_FRAGMENT, LATER_FRAGMENT, OTHER, DAMAGE, DESCRIPTION, UNKNOWN_LINK, UNTIMED = range(9)
CONTINUATION, COPY, LIKELY_COPY, KINDS = range(9, 13)  # These are given out after the walk.
KIND, START, SIZE, PORT, TICKS, INTERFACE, IP, SOURCE, VIEW, ITEM_COLUMNS = range(10)
NAMED_VIEW, UNNAMED_VIEW = 1, 2
NO_PORT = -1
BIG, BLOCKS, RATE, SECOND, STATE_SIZE = range(5)
SECTION, NEW_INTERFACE = 0x0A0D0D0A, 1

_LONGEST = 1 << 24
_WAIT = -1
_ETHERNET, _COOKED, _COOKED_2, _LOOPBACK, _RAW = 1, 113, 276, (0, 108), (12, 101, 228, 229)
_VLAN_TAGS, _IP_TYPES = (0x8100, 0x88A8, 0x9100), (0x0800, 0x86DD)
_UDP, _FRAGMENT_HEADER, _AUTHENTICATION = 17, 44, 51
_EXTENSIONS = (0, 43, 51, 60, 135, 139, 140)  # Hop-by-hop, routing, authentication, destination, mobility, HIP, Shim6.


@helper
def number(data: Any, at: int, bits: int, big: int) -> Any:
    return shift_down(load_bits(data, at, 0, bits, big), 64 - bits)


@helper
def mix(digest: int, word: int) -> Any:
    """Add a word to a 64-bit hash."""
    digest = (digest ^ word) * 0x2545F4914F6CDD1D
    return digest ^ shift_down(digest, 32)


@helper
def mix_bytes(digest: int, data: Any, at: int, end: int) -> Any:
    while at + 8 <= end:
        digest = mix(digest, load64(data, at))
        at += 8
    for position in range(at, end):
        digest = mix(digest, load8(data, position))
    return digest


@helper
def pass_extensions(data: Any, at: int, end: int, protocol: int) -> tuple[int, int]:
    """Pass IPv6 extension headers other than that of a fragment. Return the position and protocol of what follows."""
    while protocol in _EXTENSIONS and at + 8 <= end:
        length = load8(data, at + 1)
        size = 4 * (length + 2) if protocol == _AUTHENTICATION else 8 * (length + 1)
        protocol = load8(data, at)
        at += size
    return at, protocol


@helper
def _pass_link(data: Any, at: int, end: int, link: int, item: Any) -> Any:
    """Return where the IP header starts, or `end` if the packet has none."""
    if link in (_ETHERNET, _COOKED):
        at += 12 if link == _ETHERNET else 14
        while at + 4 < end and number(data, at, 16, 1) in _VLAN_TAGS:
            at += 4
        return at + 2 if number(data, at, 16, 1) in _IP_TYPES else end
    if link == _COOKED_2:
        return at + 20 if number(data, at, 16, 1) in _IP_TYPES else end
    if link in _LOOPBACK:
        return at + 4
    if link in _RAW:
        return at
    item[KIND], item[PORT] = UNKNOWN_LINK, link
    return end


@helper
def _datagram(data: Any, frame: int, end: int, whole: bool, link: int, item: Any) -> None:
    """Pass the link, IP and UDP headers. Some sensors state a wrong IP length, so it counts only for a fragment."""
    ip = _pass_link(data, frame, end, link, item)
    if ip + 20 > end:
        return
    version, is_fragment, offset = load8(data, ip) >> 4, False, 0
    if version == 4:
        at, protocol = ip + 4 * (load8(data, ip) & 0xF), load8(data, ip + 9)
        flags = number(data, ip + 6, 16, 1)
        is_fragment, offset = flags & 0x3FFF != 0, flags & 0x1FFF
        address, udp = number(data, ip + 12, 32, 1), at
    elif version == 6 and ip + 40 <= end:
        at, protocol = pass_extensions(data, ip + 40, end, load8(data, ip + 6))
        if protocol == _FRAGMENT_HEADER and at + 8 <= end:
            flags = number(data, at + 2, 16, 1)
            is_fragment, offset = flags & 0xFFF9 != 0, flags >> 3
            at, protocol = at + 8, load8(data, at)
        address, udp = shift_down(mix_bytes(0, data, ip + 8, ip + 24), 18) | 1 << 46, at
        if not offset:
            udp, protocol = pass_extensions(data, at, end, protocol)
    else:
        return
    item[IP], item[SOURCE] = ip, address << 16
    if link in (_COOKED, _COOKED_2):
        item[VIEW] = mix_bytes(item[VIEW], data, frame, ip) << 2 | (NAMED_VIEW if link == _COOKED_2 else UNNAMED_VIEW)
    if offset:
        if at <= end and (protocol == _UDP or (version == 6 and protocol in _EXTENSIONS)):
            item[KIND], item[START], item[SIZE], item[PORT] = LATER_FRAGMENT, at, end - at, NO_PORT
        return
    if protocol != _UDP or udp + 8 > end:
        return
    stated, captured = number(data, udp + 4, 16, 1) - 8, end - udp - 8
    item[KIND] = FIRST_FRAGMENT if is_fragment else SNAPPED if stated > captured and not whole else DATAGRAM
    item[START], item[SIZE] = udp + 8, min(stated, captured) if stated >= 0 else captured
    item[SOURCE] |= number(data, udp, 16, 1)
    item[PORT] = number(data, udp + 2, 16, 1)


@helper
def _record_end(data: Any, at: int, state: Any) -> Any:
    """Return where a classic record ends, 0 if this is none, or `_WAIT`."""
    if at + 16 > data.size:
        return _WAIT
    kept, sent = number(data, at + 8, 32, state[BIG]), number(data, at + 12, 32, state[BIG])
    sane = 0 < kept <= sent <= 1 << 18 and number(data, at + 4, 32, state[BIG]) <= state[RATE]
    return 0 if not sane else _WAIT if at + 16 + kept > data.size else at + 16 + kept


@helper
def _block_end(data: Any, at: int, big: int) -> Any:
    if at + 12 > data.size:
        return _WAIT
    if number(data, at, 32, 0) == SECTION:
        big = load8(data, at + 8) == 0x1A
    size = number(data, at + 4, 32, big)
    if size < 12 or size & 3 or size > _LONGEST:
        return 0
    return _WAIT if at + size > data.size else at + size if number(data, at + size - 4, 32, big) == size else 0


@kernel("uint8[] int64 boolean int64[] out:int64[] out:int64[,]")
def walk(data: Any, at: int, final: bool, links: Any, state: Any, items: Any) -> tuple[int, int]:
    """Return the number of items and the next position. It also stops after a block that describes the others."""
    count, big = 0, state[BIG]
    while at < data.size and count < items.shape[0]:
        end = _block_end(data, at, big) if state[BLOCKS] else _record_end(data, at, state)
        if end > 0 and not state[BLOCKS]:
            # A classic record has no check of its own, so the next must look like one too, and after damage be as old.
            second, after = number(data, at, 32, big), _record_end(data, end, state)
            if not after:
                reason = followed_by_filler(data, end, final)
                after = 0 if reason == UNCONFIRMED else end
                end = _WAIT if reason == CUT_OFF else end
            strange = state[SECOND] < 0 and abs(second + state[SECOND] + 1) > 86400
            end = 0 if strange or not after else _WAIT if end + 16 > data.size and not final else end
        if end == _WAIT and not final:
            break
        item = items[count]
        item[TICKS], item[INTERFACE], item[VIEW] = 0, 0, 0
        if end <= 0:
            state[SECOND] = -abs(state[SECOND]) if state[SECOND] else 0
            if count and items[count - 1, KIND] == DAMAGE:
                items[count - 1, SIZE] += 1
            else:
                item[KIND], item[START], item[SIZE], item[PORT] = DAMAGE, at, 1, NO_PORT
                count += 1
            at += 1
            continue
        item[KIND], item[START], item[SIZE], item[PORT] = OTHER, at, end - at, 0
        kind, body, lengths = 6, at + 16, at + 8
        if state[BLOCKS]:
            kind, body, lengths = number(data, at, 32, big), at + 28, at + 20
            item[INTERFACE] = number(data, at + 8, 32 if kind == 6 else 16, big)
            item[TICKS] = number(data, at + 12, 32, big) << 32 | number(data, at + 16, 32, big)
        else:
            state[SECOND] = number(data, at, 32, big) + 1
            item[TICKS] = (state[SECOND] - 1) * state[RATE] + number(data, at + 4, 32, big)
        kept = number(data, lengths, 32, big)
        if kind in (2, 6) and body + kept <= end:
            link = links[item[INTERFACE]] if item[INTERFACE] < links.size else -1
            item[VIEW] = item[INTERFACE] << 2 | NAMED_VIEW if links.size > 1 else 0
            _datagram(data, body, body + kept, kept >= number(data, lengths + 4, 32, big), link, item)
        elif kind == 3:
            item[KIND] = UNTIMED
        count, at = count + 1, end
        if kind in (SECTION, NEW_INTERFACE):
            item[KIND] = DESCRIPTION
            break
    return count, at
