"""Show a few registers in every type and byte order."""

from __future__ import annotations

import re

from sensorio.base.errors import UsageError
from sensorio.capture.probe import NUMBER_SIZES, Readout, addresses_around, decoded, read_once
from sensorio.capture.protocol import ProbeSection
from sensorio.capture.protocols.modbus.addresses import parse_address

_ORDERS = ("ABCD", "CDAB", "BADC", "DCBA")


def probe(
    url: str, text: str, timeout: str, count: int, addressing: str | None = None, area: str | None = None
) -> list[ProbeSection]:
    if not (area or addressing or re.fullmatch(r"[0134]\d{4,5}", text)):
        raise UsageError(f"'{text}' does not say its area; write a reference such as 40001, or add --area holding")
    address = parse_address(text, addressing or ("zero-based" if area else "modicon"), area)
    is_bit = address.area.bits == 1
    plc = {"protocol": "modbus", "timeout": timeout, "addressing": "zero-based", "area": address.area.name}
    tags = {n: {"address": str(n), "type": "BOOL" if is_bit else "UINT"} for n in addresses_around(address, count)}
    readout = read_once(url, address, plc, tags)
    if is_bit:
        return [readout.raw_section(text)]
    readings = [
        _readings(readout, "At", address.number, *NUMBER_SIZES),
        _readings(readout, "One register earlier, at", address.number - 1, "DINT", "REAL"),
        _readings(readout, "One register later, at", address.number + 1, "DINT", "REAL"),
    ]
    advice = "Compare with a value that you know: a wrong address in a wrong order can look plausible too."
    return [readout.raw_section(text), *(section for section in readings if section.rows), ProbeSection(advice)]


def _readings(readout: Readout, title: str, number: int, *types: str) -> ProbeSection:
    rows = []
    for name in types:
        if data := readout.bytes_at(number, NUMBER_SIZES[name]):
            rows.append([name, *(decoded(data, "packed", type=name, order=order) for order in _ORDERS)])
    header = ["type", *(f">{order}" for order in _ORDERS)]
    return ProbeSection(f"{title} {readout.address.area.show(number)}", header, rows)
