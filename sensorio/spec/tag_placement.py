"""Put a tag's value at its address. What could be read in two ways is refused."""

from __future__ import annotations

import math
from dataclasses import replace

from sensorio.base.errors import SpecError, plural
from sensorio.spec.addresses import Address, address_count, unit_bits
from sensorio.spec.placement import Packing, place
from sensorio.spec.scalars import Layout, Scalar
from sensorio.spec.structs import Field, Struct, clusters


def place_tag(field: Field, address: Address, layout: Layout, letters: str) -> Field:
    """Give the field with its position in bits from address 0 of the area."""
    constant = field.const is not None or (isinstance(field.type, Struct) and field.type.constants)
    if field.count or field.optional or constant:
        raise SpecError.at(
            field.place, f"'{field.name}' must have a fixed size and no constants; give it a number as its count"
        )
    if field.at is not None:
        raise SpecError.at(field.place, f"'{field.name}' has an address, so its type cannot have 'at'; remove that")
    step = unit_bits(address.area)
    field = {1: _on_coils, 16: _in_registers, 8: _in_bytes}[step](field, address, layout)
    if step == 16 and field.bits is None:
        _check_single_bytes(field, layout, letters)
    field = replace(field, position=field.position + address.number * step)
    if field.span[1] > address_count(address.area) * step:
        raise SpecError.at(
            field.place, f"'{field.name}' runs past the last address of its area; check its address and count"
        )
    return field


def _is_flag(field: Field) -> bool:
    return isinstance(field.type, Scalar) and field.type.kind == "bool"


def _on_coils(field: Field, address: Address, layout: Layout) -> Field:
    if not _is_flag(field) or address.bit is not None:
        raise SpecError.at(
            field.place,
            f"'{field.name}' is in the area {address.area}, which holds single bits; write type: BOOL, with no bit",
        )
    return replace(field, bits=1, big=False, stride=1)


def _in_registers(field: Field, address: Address, layout: Layout) -> Field:
    item, count = field.type, math.prod(field.shape)
    if address.bit is None and field.bits is None and not _is_flag(field):
        if isinstance(item, Scalar) and (
            item.size == 3 or (item.size == 1 and not field.shape and item.kind != "char")
        ):
            advice = (
                "say which half with bit: 0 (low) or bit: 8 (high), or use INT or UINT"
                if item.size == 1
                else "use a 32-bit type"
            )
            raise SpecError.at(field.place, f"'{field.name}' does not fill its registers; {advice}")
        return place(field.name, [field], layout, Packing(pack=1)).fields[0]
    width = field.bits or (1 if _is_flag(field) else 8)
    if address.bit is None:
        raise SpecError.at(
            field.place, f"'{field.name}' is part of a register; say where with bit: 0 to 15, or use UINT for all of it"
        )
    if not isinstance(item, Scalar) or item.kind not in ("u", "i", "bool") or (item.size > 1 and not field.bits):
        raise SpecError.at(
            field.place, f"'{field.name}' starts at a bit, so it needs type: BOOL, or an integer type and 'bits'"
        )
    if item.size > 2:
        raise SpecError.at(
            field.place, f"'{field.name}' takes bits of one register, not of a wider number; use UINT or INT"
        )
    if address.bit + width * count > 16:
        raise SpecError.at(
            field.place, f"'{field.name}' runs past bit 15 of its register; make a tag for each register"
        )
    if not field.big:
        return replace(field, bits=width, big=False, order=(), position=address.bit, stride=width)
    return replace(field, bits=width, big=True, order=(), position=16 - address.bit - width, stride=-width)


def _check_single_bytes(field: Field, layout: Layout, letters: str) -> None:
    """Refuse bytes of which it is open whether they are the high or the low half of a register."""
    members = [leaf.field for leaf in field.type.leaves.values()] if isinstance(field.type, Struct) else [field]
    singles = [member for member in members if member.type.size == 1 and not member.order]
    numbers = [member for member in singles if not member.is_text]
    problem = None
    if singles and not field.big:
        problem = "has single bytes in swapped registers; make a tag for each, with 'bit', or correct the order"
    elif numbers and isinstance(field.type, Struct):
        if layout.plc == "codesys" and letters == "CDAB":
            problem = "has single bytes, which a little-endian runtime may swap; make a tag for each, with 'bit'"
        elif layout.plc == "registers" and (_has_holes(field.type) or any(_is_flag(m) or m.bits for m in numbers)):
            problem = "has a member that does not fill its register; use UINT, with 'bits' for flags, or add '_: BYTE'"
    if problem:
        raise SpecError.at(field.place, f"'{field.name}' {problem}")


def _has_holes(struct: Struct) -> bool:
    filled = sum(last - first for first, last, _ in clusters(list(struct.fields)))
    return filled < struct.size or any(isinstance(f.type, Struct) and _has_holes(f.type) for f in struct.fields)


def _in_bytes(field: Field, address: Address, layout: Layout) -> Field:
    placed = place(field.name, [field], layout, Packing()).fields[0]
    if _is_flag(field):
        if address.size not in (None, 1) and address.bit is not None:
            raise SpecError.at(
                field.place, f"'{field.name}' is a bit, and S7 counts bits in bytes; give an address such as DB1.DBX2.3"
            )
        if address.bit is None and not field.shape:
            raise SpecError.at(field.place, f"'{field.name}' is one bit; give an address such as DB1.DBX2.3 or M10.0")
        return replace(placed, position=address.bit or 0)
    if address.bit or field.bits:
        raise SpecError.at(field.place, f"'{field.name}' is no BOOL, so it is whole bytes; remove the bit")
    if isinstance(field.type, Scalar) and not field.is_text and address.size not in (None, 1, field.type.size):
        sizes = f"its address is of {plural(address.size or 0, 'byte')} and its type of {field.type.size}"
        raise SpecError.at(field.place, f"'{field.name}' contradicts itself: {sizes}; correct one of them")
    return placed
