"""Read a few addresses once, and show them in every type and order. Only a known value can tell which is right."""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass
from typing import Any

from sensorio.base.errors import Place, SensorioError, UsageError
from sensorio.capture.api import connect
from sensorio.capture.urls import parse_url
from sensorio.formats.api import read_table
from sensorio.spec.addresses import Address, address_count, modbus_address, s7_address, show_address, unit_bits
from sensorio.spec.load.api import compile_keys
from sensorio.spec.model import Spec

ORDERS = ("ABCD", "CDAB", "BADC", "DCBA")
_NUMBERS = {"INT": 2, "UINT": 2, "DINT": 4, "UDINT": 4, "REAL": 4, "LINT": 8, "ULINT": 8, "LREAL": 8}
_S7_TYPES = {"SINT": 1, "USINT": 1, **_NUMBERS, "S5TIME": 2, "TIME": 4, "DATE": 2, "DT": 8, "DTL": 12}


class ProbeError(SensorioError):
    """The device gave no value at the address."""


@dataclass(frozen=True)
class Probe:
    """`values` has the coil, register or byte at each address that was read, or why there is none."""

    address: Address
    values: dict[int, int | str]

    @property
    def width(self) -> int:
        """Bytes at one address; 0 for coils."""
        return unit_bits(self.address.area) // 8

    def bytes_at(self, number: int, size: int) -> bytes | None:
        parts = [self.values.get(number + step) for step in range(size // self.width)]
        numbers = [part for part in parts if isinstance(part, int)]
        return struct.pack(f">{len(parts)}{'BH'[self.width - 1]}", *numbers) if len(numbers) == len(parts) else None

    def readings(self, number: int) -> dict[str, list[Any]]:
        """Give the value that starts at an address for each type: in each of `ORDERS`, or on S7 just the one."""
        found = {}
        for name, size in (_NUMBERS if self.width == 2 else _S7_TYPES).items():
            if data := self.bytes_at(number, size):
                fields = [{"type": name, "order": order} for order in ORDERS] if self.width == 2 else [{"type": name}]
                specs = [_spec(endian="big", layout="s7", fields=[{"v": field}]) for field in fields]
                found[name] = [read_table(data.ljust(spec.size, b"\0"), spec)["v"][0] for spec in specs]
        return found


def _spec(**keys: Any) -> Spec:
    return compile_keys({"sensorio": 1, "name": "probe", **keys}, Place("<probe>"))


def probe(url: str, text: str, addressing: str | None, area: str | None, count: int, timeout: str) -> Probe:
    """Read `count` addresses from the given one, and the one before it, since addresses are so often off by one."""
    protocol = parse_url(url).protocol
    if protocol == "s7":
        if addressing or area:
            raise UsageError("--addressing and --area are for Modbus; an S7 address says it all")
        address = s7_address(text)
    elif not (area or addressing or re.fullmatch(r"[0134]\d{4,5}", text)):
        raise UsageError(f"'{text}' does not say its area; write a reference such as 40001, or add --area holding")
    else:
        address = modbus_address(text, addressing or ("zero-based" if area else "modicon"), area)
    numbers = range(max(0, address.number - 1), min(address.number + count, address_count(address.area)))
    if protocol == "s7":
        plc, tags = {}, [{"address": show_address(address.area, number), "type": "BYTE"} for number in numbers]
    else:
        plc = {"addressing": "zero-based", "area": address.area}
        tags = [
            {"address": str(number), "type": "UINT" if unit_bits(address.area) == 16 else "BOOL"} for number in numbers
        ]
    named = [{str(number): tag} for number, tag in zip(numbers, tags, strict=True)]
    with connect(
        _spec(plc={"protocol": protocol, "every": "1h", "timeout": timeout, **plc}, tags=named), url
    ) as device:
        row = next(device.poll())
    values: dict[int, int | str] = {
        n: row.quality(str(n)) if row[str(n)] is None else int(row[str(n)]) for n in numbers
    }
    if not any(isinstance(value, int) for value in values.values()):
        advice = "check the address, its area and the unit" if "no conn" not in row.quality() else "check the URL"
        raise ProbeError(
            f"{url} gave nothing at {show_address(address.area, address.number)}: {row.quality()}; {advice}"
        )
    return Probe(address, values)
