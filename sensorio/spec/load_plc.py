"""Read a PLC table: its `plc` settings and its `tags`."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from sensorio.base.errors import Place, SpecError, UsageError, plural
from sensorio.base.times import SECOND, parse_duration
from sensorio.spec import reader as read
from sensorio.spec import schema
from sensorio.spec.addresses import (
    ADDRESSINGS,
    MODBUS_AREAS,
    Address,
    address_count,
    modbus_address,
    s7_address,
    unit_bits,
)
from sensorio.spec.iec import PLC_LAYOUTS, REGISTERS
from sensorio.spec.load_fields import Types, check_columns, split_field
from sensorio.spec.model import Message
from sensorio.spec.nodes import Items, Node, Pairs
from sensorio.spec.orders import Order
from sensorio.spec.placement import Packing, place
from sensorio.spec.plc import Block, Plc, Tag
from sensorio.spec.reader import AlreadyReportedError, Reader, Section
from sensorio.spec.scalars import Layout, Scalar
from sensorio.spec.structs import PADDING, Field, Struct

_MODBUS_ONLY = ("addressing", "area", "order", "unit_id", "max_registers", "max_bits")


@dataclass(frozen=True)
class Settings:
    """The `plc` entry, as far as it is needed before the tags."""

    section: Section
    protocol: str
    layout: Layout
    order: Order


def load_settings(reader: Reader, spec: Section) -> Settings:
    section = reader.section(
        spec.need("plc", read.node, "{protocol: modbus, addressing: modicon}"), "'plc'", schema.PLC
    )
    protocol = section.need("protocol", read.choice("modbus", "s7"), "modbus (or s7)")
    spec.refuse(
        ("fields", "union", "framing", "messages", "header", "checksum", "size", "time"),
        "a PLC table has 'tags', and the time of each poll",
    )
    if protocol == "s7":
        section.refuse(_MODBUS_ONLY, "that is for Modbus")
        spec.get("endian", read.choice("big"), None)
        return Settings(section, protocol, PLC_LAYOUTS[spec.get("layout", read.choice("s7"), "s7")], Order(True))
    section.refuse(("rack", "slot"), "that is for S7")
    spec.refuse(["endian"], "registers have four orders; write order: ABCD, CDAB, BADC or DCBA under 'plc'")
    layout = PLC_LAYOUTS.get(spec.get("layout", read.choice(*PLC_LAYOUTS), ""), REGISTERS)
    return Settings(section, protocol, layout, Order(True, needs_letters=True).within(section))


def load_table(types: Types, name: str, spec: Section, settings: Settings) -> tuple[Message, Plc]:
    reader, section = types.reader, settings.section
    addressing = "modicon"
    if settings.protocol == "modbus":
        why = "modicon (40001 is the first holding register), zero-based (wire addresses) or one-based"
        addressing = section.need("addressing", read.choice(*ADDRESSINGS), why)
    listed = spec.need("tags", read.node, "[speed: {address: ..., type: INT}]")
    if not isinstance(listed, Items) or not listed.items:
        raise SpecError.at(listed.place, "tags are a list of at least one; start each with '- '")
    tags = []
    for item in listed.items:
        with reader.collecting():
            tags.append(_tag(types, *split_field(item), settings, addressing))
    check_columns(Struct(name, tuple(tag.field for tag in tags)), listed.place)
    if len(tags) < len(listed.items):
        raise AlreadyReportedError
    image = _image(tags)
    origins, size = {}, 0
    for block in image:
        origins[block.unit, block.area] = 8 * size - block.start * unit_bits(block.area)
        size += block.size
    fields = tuple(replace(tag.field, position=tag.field.position + origins[tag.unit, tag.area]) for tag in tags)
    plc = Plc(
        settings.protocol,
        tuple(tags),
        image,
        section.get("every", _duration, SECOND),
        section.get("timeout", _duration, SECOND),
        section.get("max_registers", read.between(1, 125), 125),
        section.get("max_bits", read.between(1, 2000), 2000),
        section.get("max_gap", read.between(0, 65535), None),
        section.get("rack", read.between(0, 7), 0),
        section.get("slot", read.between(0, 31), 1),
    )
    for tag in tags:
        numbers = [leaf.field.width // 16 for leaf in tag.leaves if not leaf.field.is_text]
        if unit_bits(tag.area) == 16 and max(numbers, default=0) > plc.max_registers:
            reader.report(
                tag.field.place,
                f"'{tag.name}' does not fit one request of max_registers: {plc.max_registers}; raise that",
            )
    return Message(name, Struct(name, fields, sizes=(size,)), place=spec.pairs.place), plc


def _duration(node: Node, what: str) -> int:
    try:
        duration = parse_duration(read.text(node, what), what)
    except UsageError as error:
        raise SpecError.at(node.place, str(error)) from None
    if not SECOND // 10_000 <= duration <= 7 * 86400 * SECOND:
        raise SpecError.at(node.place, f"{what} must be from 0.1ms to 7d")
    return duration


def _tag(types: Types, name: str, where: Place, value: Node, settings: Settings, addressing: str) -> Tag:
    if name == PADDING or not isinstance(value, Pairs):
        raise SpecError.at(where, "a tag has a name, an address and a type: speed: {address: ..., type: INT}")
    section, table = types.reader.section(value, f"tag '{name}'", schema.TAG), settings.section
    field = None
    with types.reader.collecting():
        field = types.field(
            name, where, value.without(*(value.values.keys() - schema.TAG_VALUE.keys())), settings.order
        )
    text = section.need("address", read.text, "40001" if settings.protocol == "modbus" else "DB1.DBD0")
    area = section.get("area", read.choice(*MODBUS_AREAS), None)
    if addressing != "modicon":
        area = area or table.get("area", read.choice(*MODBUS_AREAS), None)
    try:
        address = modbus_address(text, addressing, area) if settings.protocol == "modbus" else s7_address(text)
    except UsageError as error:
        raise SpecError.at(section["address"].place, str(error)) from None
    if settings.protocol == "s7":
        section.refuse(("area", "unit_id"), "that is for Modbus")
    if address.bit is not None:
        section.refuse(["bit"], "its address has one")
    address = replace(
        address, bit=section.get("bit", read.between(0, max(7, unit_bits(address.area) - 1)), address.bit)
    )
    if field is None:
        raise AlreadyReportedError
    if field.count or (isinstance(field.type, Struct) and field.type.constants):
        raise SpecError.at(where, f"'{name}' must have a fixed size and no constants; give it a number as its count")
    locate = {1: _on_coils, 16: _in_registers, 8: _in_bytes}[unit_bits(address.area)]
    field = locate(field, address, types.layout, settings.order.within(section))
    field = replace(field, position=field.position + address.number * unit_bits(address.area))
    if field.span[1] > address_count(address.area) * unit_bits(address.area):
        raise SpecError.at(where, f"'{name}' runs past the last address of its area; check its address and count")
    unit = section.get("unit_id", read.between(0, 255), table.get("unit_id", read.between(0, 255), 1))
    every = section.get("every", _duration, table.get("every", _duration, SECOND))
    return Tag(field, unit, address.area, address.number, address.bit, every)


def _is_flag(field: Field) -> bool:
    return isinstance(field.type, Scalar) and field.type.kind == "bool"


def _on_coils(field: Field, address: Address, layout: Layout, order: Order) -> Field:
    if not _is_flag(field) or address.bit is not None:
        raise SpecError.at(
            field.place,
            f"'{field.name}' is in the area {address.area}, which holds single bits; write type: BOOL, with no bit",
        )
    return replace(field, bits=1, big=False, stride=1)


def _in_registers(field: Field, address: Address, layout: Layout, order: Order) -> Field:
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
        members = [leaf.field for leaf in item.leaves.values()] if isinstance(item, Struct) else [field]
        if order.swaps_bytes and any(member.type.size == 1 and not member.order for member in members):
            raise SpecError.at(
                field.place,
                f"'{field.name}' has single bytes in swapped registers; give it order: ABCD, or a tag for each with 'bit'",
            )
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
    if address.bit + width * count > 16:
        raise SpecError.at(
            field.place, f"'{field.name}' runs past bit 15 of its register; make a tag for each register"
        )
    if order.swaps_bytes:
        return replace(field, bits=width, big=False, order=(), position=address.bit, stride=width)
    return replace(field, bits=width, big=True, order=(), position=16 - address.bit - width, stride=-width)


def _in_bytes(field: Field, address: Address, layout: Layout, order: Order) -> Field:
    placed = place(field.name, [field], layout, Packing()).fields[0]
    if _is_flag(field):
        if address.bit is None and not field.shape:
            raise SpecError.at(field.place, f"'{field.name}' is one bit; give an address such as DB1.DBX2.3 or M10.0")
        return replace(placed, position=address.bit or 0)
    if address.bit or field.bits:
        raise SpecError.at(field.place, f"'{field.name}' is no BOOL, so it is whole bytes; remove the bit")
    if isinstance(field.type, Scalar) and not field.is_text and address.size not in (None, 1, field.type.size):
        sizes = f"its address is of {plural(address.size or 0, 'byte')} and its type of {field.type.size}"
        raise SpecError.at(field.place, f"'{field.name}' contradicts itself: {sizes}; correct one of them")
    return placed


def _image(tags: list[Tag]) -> tuple[Block, ...]:
    bounds: dict[tuple[int, str], tuple[int, int]] = {}
    for tag in tags:
        step, in_block = unit_bits(tag.area), tag.area.startswith("DB")
        first, last = 0 if in_block else tag.address, -(-tag.field.span[1] // step)
        last += last % 2 * in_block
        low, high = bounds.get((tag.unit, tag.area), (first, last))
        bounds[tag.unit, tag.area] = (min(low, first), max(high, last))
    return tuple(Block(unit, area, low, high - low) for (unit, area), (low, high) in bounds.items())
