"""S7 addresses as people write them, and where a tag's value lies there. What could be read in two ways is refused."""

from __future__ import annotations

import re
from dataclasses import replace

from sensorio.base.errors import SpecError, UsageError, plural
from sensorio.spec.placement import Packing, place
from sensorio.spec.plc import Address, Area
from sensorio.spec.scalars import Layout, Scalar
from sensorio.spec.structs import Field

_SIZES = {"B": 1, "W": 2, "D": 4, "L": 8}
_IN_BLOCK = re.compile(r"DB(\d{1,5})[.,](?:DB)?([XBWDL]?)(\d{1,7})(?:\.(\d))?")
_IN_MEMORY = re.compile(r"([MIQEA])([XBWDL]?)(\d{1,7})(?:\.(\d))?")
_GERMAN = {"E": "I", "A": "Q"}
_AREA_CODES = {"I": 0x81, "Q": 0x82, "M": 0x83}
_BLOCK_CODE = 0x84
_AREA_BYTES = 1 << 21


def area_named(name: str) -> Area:
    if name.startswith("DB"):
        return Area(name, _AREA_BYTES, prefix=f"{name}.", dump_align=2)
    return Area(name, _AREA_BYTES)


def code_and_number(area: Area) -> tuple[int, int]:
    """Return an area's code on the wire, and its number if it is a data block."""
    return (_BLOCK_CODE, int(area.name[2:])) if area.name.startswith("DB") else (_AREA_CODES[area.name], 0)


def parse_address(text: str) -> Address:
    bare = text.upper().replace(" ", "").removeprefix("%")
    found = _IN_BLOCK.fullmatch(bare) or _IN_MEMORY.fullmatch(bare)
    area, size, byte, bit = found.groups() if found else ("", "", "", "")
    bit_is_valid = int(bit) <= 7 and size in ("", "X") if bit else size != "X"
    if not found or not bit_is_valid:
        raise UsageError(f"'{text}' is no S7 address; write one like DB1.DBD4, DB1.DBX2.3, DB1.10, MW10 or I0.1")
    if area.isdecimal() and not 0 < int(area) < 1 << 16:
        raise UsageError(f"'{text}' names no data block; they are numbered from 1 to 65535")
    name = f"DB{int(area)}" if area.isdecimal() else _GERMAN.get(area, area)
    return Address(area_named(name), int(byte), int(bit) if bit else None, _SIZES.get(size))


def place_value(field: Field, address: Address, layout: Layout) -> Field:
    """Return the field with its position in bits from its address."""

    def error(problem: str) -> SpecError:
        return SpecError.at(field.place, f"'{field.name}' {problem}")

    placed = place(field.name, [field], layout, Packing()).fields[0]
    wide = address.size if address.size != 1 else None
    if isinstance(field.type, Scalar) and field.type.kind == "bool":
        if wide and address.bit is not None:
            raise error("is a bit, and S7 counts bits in bytes; give an address such as DB1.DBX2.3")
        if address.bit is None and not field.shape:
            raise error("is one bit; give an address such as DB1.DBX2.3 or M10.0")
        return replace(placed, position=address.bit or 0)
    if address.bit or field.bits:
        raise error("is no BOOL, so it is whole bytes; remove the bit")
    if isinstance(field.type, Scalar) and not field.is_text and wide and wide != field.type.size:
        sizes = f"its address is of {plural(wide, 'byte')} and its type of {field.type.size}"
        raise error(f"contradicts itself: {sizes}; correct one of them")
    return placed
