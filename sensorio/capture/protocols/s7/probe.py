"""Show a few bytes in every S7 type."""

from __future__ import annotations

from sensorio.capture.probe import NUMBER_SIZES, addresses_around, decoded, read_once
from sensorio.capture.protocol import ProbeSection
from sensorio.capture.protocols.s7.addresses import parse_address

_SIZES = {"SINT": 1, "USINT": 1, **NUMBER_SIZES, "S5TIME": 2, "TIME": 4, "DATE": 2, "DT": 8, "DTL": 12}


def probe(url: str, text: str, timeout: str, count: int) -> list[ProbeSection]:
    address = parse_address(text)
    tags = {n: {"address": address.area.show(n), "type": "BYTE"} for n in addresses_around(address, count)}
    readout = read_once(url, address, {"protocol": "s7", "timeout": timeout}, tags)
    rows = []
    for name, size in _SIZES.items():
        if data := readout.bytes_at(address.number, size):
            rows.append((name, decoded(data, "s7", type=name)))
    return [
        readout.raw_section(text),
        ProbeSection(f"At {address.area.show(address.number)}", ("type", ">value"), rows),
    ]
