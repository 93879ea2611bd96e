"""Frame formats, each as a spec and as plain Python that builds and finds its frames without sensorio."""

import binascii
import functools
import itertools
import operator
import struct
import zlib
from dataclasses import dataclass

from crccheck.crc import Crc8Maxim, Crc24OpenPgp, Crc64Xz


def fletcher(data, modulus):
    return sum(itertools.accumulate(data)) % modulus << 8 | sum(data) % modulus


CHECKSUMS = {
    "crc-8/maxim": (1, Crc8Maxim.calc),
    "crc-16/xmodem": (2, lambda data: binascii.crc_hqx(data, 0)),
    "crc-16/ccitt-false": (2, lambda data: binascii.crc_hqx(data, 0xFFFF)),
    "crc-24/openpgp": (3, Crc24OpenPgp.calc),
    "crc-32": (4, zlib.crc32),
    "crc-64/xz": (8, Crc64Xz.calc),
    "fletcher8": (2, lambda data: fletcher(data, 256)),
    "fletcher16": (2, lambda data: fletcher(data, 255)),
    "sum8": (1, lambda data: sum(data) % 256),
    "sum16": (2, lambda data: sum(data) % 65536),
    "sum32": (4, sum),
    "xor8": (1, lambda data: functools.reduce(operator.xor, data, 0)),
}
SIZES = {1: 4, 2: 70}
"""Payload bytes by key, where there is no length."""


@dataclass(frozen=True)
class Wire:
    """sync, [checksum], [id], seq, [length], payload, [checksum], trailer. All is little-endian."""

    sync: bytes = b"\xaa\x55"
    checksum: str = "crc-16/xmodem"
    length: str = "payload"
    scale: int = 1
    add: int = 0
    keyed: bool = True
    trailer: bytes = b""
    sum_first: bool = False

    @property
    def sum_size(self):
        return CHECKSUMS[self.checksum][0] if self.checksum else 0

    @property
    def head(self):
        return len(self.sync) + self.sum_first * self.sum_size + self.keyed + 1 + 2 * bool(self.length)

    @property
    def tail(self):
        return (not self.sum_first) * self.sum_size + len(self.trailer)

    @property
    def uncounted(self):
        """Payload bytes when the length field is 0."""
        return self.add - (self.head + self.tail) * (self.length == "frame")

    def framing(self, name):
        header = [{"sum": f"u{8 * self.sum_size}"}] * self.sum_first + [{"id": "u8"}] * self.keyed + [{"seq": "u8"}]
        keys = {
            "name": name,
            "sync": self.sync.hex(" "),
            "header": header + [{"length": "u16"}] * bool(self.length),
            "length": self.length and {"field": "length", "of": self.length, "scale": self.scale, "add": self.add},
            "checksum": {"algorithm": self.checksum, "field": "sum", "from": "id"} if self.sum_first else self.checksum,
            "trailer": self.trailer.hex(" "),
            "key": self.keyed and "id",
        }
        return {key: value for key, value in keys.items() if value}

    def messages(self, name):
        return {
            f"{name}{key}": {
                "framing": name,
                "fields": [{"body": {"type": "char", "count": "rest" if self.length else SIZES[key]}}],
                **({"key": key} if self.keyed else {}),
            }
            for key in (SIZES if self.keyed else [1])
        }

    def fit(self, key, payload):
        """Give the nearest payload that a frame can carry."""
        if not self.length:
            return payload[: SIZES.get(key, 5)].ljust(SIZES.get(key, 5), b"\0")
        payload = payload.ljust(self.uncounted, b"\0")
        return payload + bytes((self.uncounted - len(payload)) % self.scale)

    def build(self, key, seq, payload):
        length = struct.pack("<H", (len(payload) - self.uncounted) // self.scale) if self.length else b""
        body = bytes([key] * self.keyed + [seq]) + length + payload
        check = CHECKSUMS[self.checksum][1](body).to_bytes(self.sum_size, "little") if self.checksum else b""
        return self.sync + (check + body if self.sum_first else body + check) + self.trailer

    def parse(self, data, at):
        """Give (key, seq, payload, end) if a whole, right frame starts here."""
        start = at + self.head
        if start > len(data) or not data.startswith(self.sync, at):
            return None
        seq_at = start - 1 - 2 * bool(self.length)
        key, seq = data[seq_at - 1] if self.keyed else 1, data[seq_at]
        size = SIZES.get(key, -1)
        if self.length:
            size = struct.unpack_from("<H", data, start - 2)[0] * self.scale + self.uncounted
        end = start + size + self.tail
        if size < 0 or end > len(data) or self.build(key, seq, data[start : start + size]) != data[at:end]:
            return None
        return key, seq, data[start : start + size], end


def scan(wires, data):
    """Try every byte in turn. Give the tables, the counts, and the gaps as (offset, length)."""
    tables, counts, gaps, at = {}, {}, [], 0
    while at < len(data):
        for name, wire in wires.items():
            if not (found := wire.parse(data, at)):
                continue
            key, seq, payload, end = found
            followed = any(other.sync.startswith(data[end : end + len(other.sync)]) for other in wires.values())
            if wire.checksum or wire.trailer or followed:
                label = f"{name}{key}" if key in SIZES else f"{name}:{key}"
                counts[label] = counts.get(label, 0) + 1
                for column, value in (("seq", seq), ("body", payload)) if key in SIZES else ():
                    tables.setdefault(label, {}).setdefault(column, []).append(value)
                at = end
                break
        else:
            first, length = gaps.pop() if gaps and sum(gaps[-1]) == at else (at, 0)
            gaps.append((first, length + 1))
            at += 1
    return tables, counts, gaps
