"""Walk the records of a pcap or the blocks of a pcapng, and find each UDP payload.

An item is a row of (kind, start, size, port, ticks, interface). For a datagram, start and size are its payload's.
`state` has the byte order, whether it is a pcapng, a classic file's ticks a second, and its last second.
"""

from __future__ import annotations

from typing import Any

from sensorio.base.kernel import helper, kernel
from sensorio.base.words import load8, load_bits, shift_down

DATAGRAM, OTHER, SNAPPED, FRAGMENT, DAMAGE, DESCRIPTION, UNKNOWN_LINK, UNTIMED, KINDS = range(9)
KIND, START, SIZE, PORT, TICKS, INTERFACE, ITEM_COLUMNS = range(7)
BIG, BLOCKS, RATE, SECOND, STATE_SIZE = range(5)
SECTION, NEW_INTERFACE = 0x0A0D0D0A, 1

_LONGEST = 1 << 24
_WAIT = -1


@helper
def _number(data: Any, at: int, bits: int, big: int) -> Any:
    return shift_down(load_bits(data, at, 0, bits, big), 64 - bits)


@helper
def _datagram(data: Any, at: int, end: int, whole: bool, link: int, item: Any) -> None:
    """Pass the link, IP and UDP headers. The IP length is ignored, since some sensors state a wrong one."""
    if link == 1 or link == 113:
        at += 12 if link == 1 else 14
        while at + 4 < end and _number(data, at, 16, 1) in (0x8100, 0x88A8, 0x9100):
            at += 4
        is_ip, at = _number(data, at, 16, 1) in (0x0800, 0x86DD), at + 2
    elif link == 276:
        is_ip, at = _number(data, at, 16, 1) in (0x0800, 0x86DD), at + 20
    elif link in (0, 108, 12, 101, 228, 229):
        is_ip, at = True, at + 4 * (link == 0 or link == 108)
    else:
        item[KIND], item[PORT] = UNKNOWN_LINK, link
        return
    if not is_ip or at + 28 > end:
        return
    version, pieces = load8(data, at) >> 4, 0
    if version == 4 and load8(data, at + 9) == 17:
        pieces, at = _number(data, at + 6, 16, 1) & 0x3FFF, at + 4 * (load8(data, at) & 0xF)
    elif version == 6 and load8(data, at + 6) == 17:
        at += 40
    elif version == 6 and load8(data, at + 6) == 44 and at + 48 <= end and load8(data, at + 40) == 17:
        pieces = _number(data, at + 42, 16, 1)
        pieces, at = pieces >> 3 | (pieces & 1) << 13, at + 48
    else:
        return
    if at + 8 > end or pieces & 0x1FFF:
        return
    stated = _number(data, at + 4, 16, 1) - 8
    item[KIND] = FRAGMENT if pieces else SNAPPED if stated > end - at - 8 and not whole else DATAGRAM
    item[START], item[SIZE] = at + 8, min(stated, end - at - 8) if stated >= 0 else end - at - 8
    item[PORT] = _number(data, at + 2, 16, 1)


@helper
def _record_end(data: Any, at: int, state: Any) -> Any:
    """Give where a classic record ends, 0 if this is none, or `_WAIT`."""
    if at + 16 > data.size:
        return _WAIT
    kept, sent = _number(data, at + 8, 32, state[BIG]), _number(data, at + 12, 32, state[BIG])
    sane = 0 < kept <= sent <= 1 << 18 and _number(data, at + 4, 32, state[BIG]) <= state[RATE]
    return 0 if not sane else _WAIT if at + 16 + kept > data.size else at + 16 + kept


@helper
def _block_end(data: Any, at: int, big: int) -> Any:
    if at + 12 > data.size:
        return _WAIT
    if _number(data, at, 32, 0) == SECTION:
        big = load8(data, at + 8) == 0x1A
    size = _number(data, at + 4, 32, big)
    if size < 12 or size & 3 or size > _LONGEST:
        return 0
    return _WAIT if at + size > data.size else at + size if _number(data, at + size - 4, 32, big) == size else 0


@kernel("uint8[] int64 boolean int64[] out:int64[] out:int64[,]")
def walk(data: Any, at: int, final: bool, links: Any, state: Any, items: Any) -> tuple[int, int]:
    """Give the number of items and the next position. It also stops after a block that describes the others."""
    count, big = 0, state[BIG]
    while at < data.size and count < items.shape[0]:
        end = _block_end(data, at, big) if state[BLOCKS] else _record_end(data, at, state)
        if end > 0 and not state[BLOCKS]:
            # A classic record has no check of its own, so the next must look like one too, and after damage be as old.
            second, after = _number(data, at, 32, big), _record_end(data, end, state)
            strange = state[SECOND] < 0 and abs(second + state[SECOND] + 1) > 86400
            end = 0 if strange or not after else _WAIT if end + 16 > data.size and not final else end
        if end == _WAIT and not final:
            break
        item = items[count]
        if end <= 0:
            state[SECOND] = -abs(state[SECOND]) if state[SECOND] else 0
            if count and items[count - 1, KIND] == DAMAGE:
                items[count - 1, SIZE] += 1
            else:
                item[KIND], item[START], item[SIZE] = DAMAGE, at, 1
                count += 1
            at += 1
            continue
        item[KIND], item[START], item[SIZE], item[PORT], item[INTERFACE] = OTHER, at, end - at, 0, 0
        kind, body, lengths = 6, at + 16, at + 8
        if state[BLOCKS]:
            kind, body, lengths = _number(data, at, 32, big), at + 28, at + 20
            item[INTERFACE] = _number(data, at + 8, 32 if kind == 6 else 16, big)
            item[TICKS] = _number(data, at + 12, 32, big) << 32 | _number(data, at + 16, 32, big)
        else:
            state[SECOND] = _number(data, at, 32, big) + 1
            item[TICKS] = (state[SECOND] - 1) * state[RATE] + _number(data, at + 4, 32, big)
        kept = _number(data, lengths, 32, big)
        if kind in (2, 6) and body + kept <= end:
            link = links[item[INTERFACE]] if item[INTERFACE] < links.size else -1
            _datagram(data, body, body + kept, kept >= _number(data, lengths + 4, 32, big), link, item)
        elif kind == 3:
            item[KIND] = UNTIMED
        count, at = count + 1, end
        if kind in (SECTION, NEW_INTERFACE):
            item[KIND] = DESCRIPTION
            break
    return count, at
