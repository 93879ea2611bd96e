"""PLC addresses as people write them, and as they go on the wire."""

from __future__ import annotations

import re
from dataclasses import dataclass

from sensorio.base.errors import UsageError
from sensorio.config.convert import parse_integer

MODBUS_AREAS = {"coil": "0", "discrete": "1", "input": "3", "holding": "4"}
"""Each area with the first digit of its Modicon references."""
ADDRESSINGS = ("modicon", "zero-based", "one-based")

_S7_SIZES = {"X": 0, "B": 1, "W": 2, "D": 4, "L": 8}
_S7_BLOCK = re.compile(r"DB(\d{1,5})[.,](?:DB)?([XBWDL]?)(\d{1,7})(?:\.(\d))?")
_S7_MEMORY = re.compile(r"([MIQEA])([XBWDL]?)(\d{1,7})(?:\.(\d))?")


@dataclass(frozen=True)
class Address:
    """`number` counts coils, registers or bytes from 0. `size` is the bytes that an S7 address says it has."""

    area: str
    number: int
    bit: int | None = None
    size: int | None = None


def unit_bits(area: str) -> int:
    """Give the bits from one address of an area to the next."""
    return 1 if area in ("coil", "discrete") else 16 if area in MODBUS_AREAS else 8


def address_count(area: str) -> int:
    return 1 << (16 if area in MODBUS_AREAS else 21)


def modbus_address(text: str, addressing: str, area: str | None) -> Address:
    digits, point, bit = text.partition(".")
    number = parse_integer(re.sub(r"^([0-9][0-9A-Fa-f]*)[hH]$", r"0x\1", digits))
    if number is None or (point and not (bit.isascii() and bit.isdecimal() and len(bit) < 3 and int(bit) < 16)):
        raise UsageError(
            f"'{text}' is no Modbus address; write a number such as 40001, or 40001.3 for one of bits 0 to 15"
        )
    if addressing == "modicon":
        named = next((name for name, first in MODBUS_AREAS.items() if first == digits[0]), None)
        if not (digits.isdecimal() and len(digits) in (5, 6) and named):
            raise UsageError(
                f"'{text}' is no Modicon reference, which has 5 or 6 digits and starts with 0, 1, 3 or 4. Write coil 1 "
                "as 00001; or for plain numbers use addressing: zero-based or one-based, with an area"
            )
        if area not in (None, named):
            raise UsageError(
                f"the reference {digits} is in the area {named}, not {area}; remove the area, or change the addressing"
            )
        area, number = named, int(digits[1:])
    if area is None:
        raise UsageError(f"a {addressing} address does not say its area; add area: {', '.join(MODBUS_AREAS)}")
    wire = number - (addressing != "zero-based")
    if not 0 <= wire < address_count(area):
        raise UsageError(
            f"'{text}' is wire address {wire} with addressing: {addressing}, outside 0 to 65535; check the addressing"
        )
    return Address(area, wire, int(bit) if point else None)


def s7_address(text: str) -> Address:
    bare = text.upper().replace(" ", "").removeprefix("%")
    found = _S7_BLOCK.fullmatch(bare) or _S7_MEMORY.fullmatch(bare)
    if not found or (found[4] and (int(found[4]) > 7 or found[2] not in "X")) or (found[2] == "X" and not found[4]):
        raise UsageError(f"'{text}' is no S7 address; write one like DB1.DBD4, DB1.DBX2.3, DB1.10, MW10 or I0.1")
    area = f"DB{int(found[1])}" if found[1].isdecimal() else {"E": "I", "A": "Q"}.get(found[1], found[1])
    if found[1].isdecimal() and not 0 < int(found[1]) < 1 << 16:
        raise UsageError(f"'{text}' names no data block; they are numbered from 1 to 65535")
    return Address(area, int(found[3]), int(found[4]) if found[4] else None, _S7_SIZES.get(found[2]) or None)


def show_address(area: str, number: int, bit: int | None = None) -> str:
    """Spell a wire address."""
    start = (
        f"{area} {number}"
        if area in MODBUS_AREAS
        else f"{area}.{number}"
        if area.startswith("DB")
        else f"{area}{number}"
    )
    return start if bit is None else f"{start}.{bit}"
