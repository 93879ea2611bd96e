"""The first bytes of pcap and pcapng files."""

from __future__ import annotations

CLASSIC = {
    magic.to_bytes(4, order): (order == "big", rate)
    for magic, rate in ((0xA1B2C3D4, 10**6), (0xA1B23C4D, 10**9))
    for order in ("little", "big")
}
"""For each magic number of a pcap: whether the file is big-endian, and its ticks in a second."""
SECTION_MARK = b"\x0a\x0d\x0d\x0a"
LITTLE_ENDIAN, BIG_ENDIAN = b"\x4d\x3c\x2b\x1a", b"\x1a\x2b\x3c\x4d"


def is_pcap(head: bytes) -> bool:
    return head[:4] in CLASSIC or (head[:4] == SECTION_MARK and head[8:12] in (LITTLE_ENDIAN, BIG_ENDIAN))
