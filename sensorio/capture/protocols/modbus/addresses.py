"""Modbus addresses as people write them, and where a tag's value lies there. What could be read in two ways is refused."""

from __future__ import annotations

import math
import re
from dataclasses import replace

from sensorio.base.errors import SpecError, UsageError
from sensorio.config.convert import parse_integer
from sensorio.spec.placement import Packing, place
from sensorio.spec.plc import Address, Area
from sensorio.spec.scalars import Layout, Scalar
from sensorio.spec.structs import Field, Struct, clusters

AREAS = {
    name: Area(name, addresses=1 << 16, bits=bits, prefix=f"{name} ")
    for name, bits in (("coil", 1), ("discrete", 1), ("input", 16), ("holding", 16))
}
FUNCTIONS = {"coil": 1, "discrete": 2, "holding": 3, "input": 4}
"""The function code that reads each area."""
_MODICON_AREAS = {"0": "coil", "1": "discrete", "3": "input", "4": "holding"}


def parse_address(text: str, addressing: str, area: str | None) -> Address:
    digits, point, bit = text.partition(".")
    number = parse_integer(re.sub(r"^([0-9][0-9A-Fa-f]*)[hH]$", r"0x\1", digits))
    if number is None or (point and not re.fullmatch("0?[0-9]|1[0-5]", bit)):
        raise UsageError(
            f"'{text}' is no Modbus address; write a number such as 40001, or 40001.3 for one of bits 0 to 15"
        )
    if addressing == "modicon":
        named = _MODICON_AREAS.get(digits[0])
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
        raise UsageError(f"a {addressing} address does not say its area; add area: {', '.join(AREAS)}")
    wire = number if addressing == "zero-based" else number - 1
    if not 0 <= wire < AREAS[area].addresses:
        raise UsageError(
            f"'{text}' is wire address {wire} with addressing: {addressing}, outside 0 to 65535; check the addressing"
        )
    return Address(AREAS[area], wire, int(bit) if point else None)


def place_value(field: Field, address: Address, layout: Layout, letters: str) -> Field:
    """Return the field with its position in bits from its address. `letters` is its byte order, such as CDAB."""
    if address.area.bits == 1:
        if not _is_flag(field) or address.bit is not None:
            area = address.area.name
            raise _error(field, f"is in the area {area}, which holds single bits; write type: BOOL, with no bit")
        return replace(field, bits=1, big=False, stride=1)
    if address.bit is not None:
        return _in_bits(field, address.bit)
    if field.bits is not None or _is_flag(field):
        raise _error(field, "is part of a register; say where with bit: 0 to 15, or use UINT for all of it")
    if isinstance(field.type, Scalar) and field.type.size == 3:
        raise _error(field, "does not fill its registers; use a 32-bit type")
    if isinstance(field.type, Scalar) and field.type.size == 1 and not field.shape and not field.is_text:
        advice = "say which half with bit: 0 (low) or bit: 8 (high), or use INT or UINT"
        raise _error(field, f"does not fill its registers; {advice}")
    field = place(field.name, [field], layout, Packing(pack=1)).fields[0]
    _check_single_bytes(field, layout, letters)
    return field


def _error(field: Field, problem: str) -> SpecError:
    return SpecError.at(field.place, f"'{field.name}' {problem}")


def _is_flag(field: Field) -> bool:
    return isinstance(field.type, Scalar) and field.type.kind == "bool"


def _in_bits(field: Field, bit: int) -> Field:
    scalar = field.type
    width = field.bits or (1 if _is_flag(field) else 8)
    if not isinstance(scalar, Scalar) or scalar.kind not in ("u", "i", "bool") or (scalar.size > 1 and not field.bits):
        raise _error(field, "starts at a bit, so it needs type: BOOL, or an integer type and 'bits'")
    if scalar.size > 2:
        raise _error(field, "takes bits of one register, not of a wider number; use UINT or INT")
    if bit + width * math.prod(field.shape) > 16:
        raise _error(field, "runs past bit 15 of its register; make a tag for each register")
    if not field.big:
        return replace(field, bits=width, order=(), position=bit, stride=width)
    return replace(field, bits=width, order=(), position=16 - bit - width, stride=-width)


def _check_single_bytes(field: Field, layout: Layout, letters: str) -> None:
    """Refuse bytes that could be either the high or the low half of a register."""
    members = [leaf.field for leaf in field.type.leaves.values()] if isinstance(field.type, Struct) else [field]
    singles = [member for member in members if member.type.size == 1 and not member.order]
    numbers = [member for member in singles if not member.is_text]
    if singles and not field.big:
        raise _error(
            field, "has single bytes in swapped registers; make a tag for each, with 'bit', or correct the order"
        )
    if not numbers or not isinstance(field.type, Struct):
        return
    if layout.plc == "codesys" and letters == "CDAB":
        raise _error(field, "has single bytes, which a little-endian runtime may swap; make a tag for each, with 'bit'")
    if layout.plc == "registers" and (_has_holes(field.type) or any(_is_flag(m) or m.bits for m in numbers)):
        advice = "use UINT, with 'bits' for flags, or add '_: BYTE'"
        raise _error(field, f"has a member that does not fill its register; {advice}")


def _has_holes(struct: Struct) -> bool:
    filled = sum(last - first for first, last, _ in clusters(list(struct.fields)))
    return filled < struct.size or any(isinstance(f.type, Struct) and _has_holes(f.type) for f in struct.fields)
