"""Read a PLC table: its `plc` settings and its `tags`."""

from __future__ import annotations

from dataclasses import dataclass, replace

from sensorio.base.errors import Place, SpecError, UsageError
from sensorio.base.times import SECOND
from sensorio.config import convert as read
from sensorio.config.convert import AlreadyReportedError, Reader, Section
from sensorio.config.nodes import Items, Node, Pairs
from sensorio.spec import schema
from sensorio.spec.addresses import (
    ADDRESSINGS,
    MODBUS_AREAS,
    modbus_address,
    s7_address,
    unit_bits,
)
from sensorio.spec.iec import PLC_LAYOUTS, REGISTERS
from sensorio.spec.load.field_checks import check_columns
from sensorio.spec.load.fields import Types, split_field
from sensorio.spec.load.orders import Order
from sensorio.spec.model import Message
from sensorio.spec.placement import MAX_SIZE
from sensorio.spec.plc import Block, Plc, Tag
from sensorio.spec.scalars import Layout
from sensorio.spec.structs import PADDING, Struct
from sensorio.spec.tag_placement import place_tag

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
    spec.refuse(("packed", "aligned", "bit_order"), "a tag's place is its address; put that on a type")
    if protocol == "s7":
        spec.refuse(["pack"], "S7 has only one way to pack a struct")
        section.refuse(_MODBUS_ONLY, "that is for Modbus")
        spec.get("endian", read.choice("big"), None)
        return Settings(section, protocol, PLC_LAYOUTS[spec.get("layout", read.choice("s7"), "s7")], Order(True))
    section.refuse(("rack", "slot"), "that is for S7")
    spec.refuse(["endian"], "registers have four orders; write order: ABCD, CDAB, BADC or DCBA under 'plc'")
    layout = PLC_LAYOUTS.get(spec.get("layout", read.choice(*PLC_LAYOUTS), ""), REGISTERS)
    if layout.plc != "codesys":
        spec.refuse(["pack"], "that is for TwinCAT and CODESYS; name the layout, or put it on a type")
    return Settings(section, protocol, layout, Order(True, needs_letters=True).within(section))


def load_table(types: Types, name: str, spec: Section, settings: Settings) -> tuple[Message, Plc]:
    reader, section = types.reader, settings.section
    addressing = None if settings.protocol == "modbus" else "s7"
    if settings.protocol == "modbus":
        why = "modicon (40001 is the first holding register), zero-based (wire addresses) or one-based"
        with reader.collecting():
            addressing = section.need("addressing", read.choice(*ADDRESSINGS), why)
    plc = Plc(
        settings.protocol,
        (),
        (),
        section.get("every", _duration, SECOND),
        section.get("timeout", _duration, SECOND),
        section.get("max_registers", read.between(1, 125), 125),
        section.get("max_bits", read.between(1, 2000), 2000),
        section.get("max_gap", read.between(0, 65535), None),
        section.get("rack", read.between(0, 7), 0),
        section.get("slot", read.between(0, 31), 1),
    )
    listed = spec.need("tags", read.node, "[speed: {address: ..., type: INT}]")
    if not isinstance(listed, Items) or not listed.items:
        raise SpecError.at(listed.place, "tags are a list of at least one; start each with '- '")
    tags = []
    for item in listed.items:
        with reader.collecting():
            tags.append(_tag(types, *split_field(item), settings, addressing))
    for tag in tags:
        numbers = [leaf.field.width // 16 for leaf in tag.leaves if not leaf.field.is_text]
        if unit_bits(tag.area) == 16 and max(numbers, default=0) > plc.max_registers:
            reader.report(
                tag.field.place,
                f"'{tag.name}' does not fit one request of max_registers: {plc.max_registers}; raise that",
            )
    check_columns(Struct(name, tuple(tag.field for tag in tags)), listed.place)
    if len(tags) < len(listed.items):
        raise AlreadyReportedError
    image = _image(tags)
    origins, size = {}, 0
    for block in image:
        origins[block.unit, block.area] = 8 * size - block.start * unit_bits(block.area)
        size += block.size
    if size > MAX_SIZE:
        raise SpecError.at(listed.place, f"the tags span more than {MAX_SIZE >> 20} MiB; check their addresses")
    fields = tuple(replace(tag.field, position=tag.field.position + origins[tag.unit, tag.area]) for tag in tags)
    return Message(name, Struct(name, fields, sizes=(size,)), place=spec.pairs.place), replace(
        plc, tags=tuple(tags), image=image
    )


def _duration(node: Node, what: str) -> int:
    duration = read.duration(node, what)
    if not SECOND // 10_000 <= duration <= 7 * 86400 * SECOND:
        raise SpecError.at(node.place, f"{what} must be from 0.1ms to 7d")
    return duration


def _tag(types: Types, name: str, where: Place, value: Node, settings: Settings, addressing: str | None) -> Tag:
    if name == PADDING or not isinstance(value, Pairs):
        raise SpecError.at(where, "a tag has a name, an address and a type: speed: {address: ..., type: INT}")
    section, table = types.reader.section(value, f"tag '{name}'", schema.TAG), settings.section
    field = None
    with types.reader.collecting():
        field = types.field(
            name, where, value.without(*(value.values.keys() - schema.TAG_VALUE.keys())), settings.order
        )
    unit = section.get("unit_id", read.between(0, 255), table.get("unit_id", read.between(0, 255), 1))
    every = section.get("every", _duration, table.get("every", _duration, SECOND))
    text = section.need("address", read.text, "40001" if settings.protocol == "modbus" else "DB1.DBD0")
    area = section.get("area", read.choice(*MODBUS_AREAS), None)
    default_area = table.get("area", read.choice(*MODBUS_AREAS), None)
    if addressing is None:
        raise AlreadyReportedError
    if addressing != "modicon":
        area = area or default_area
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
    order = settings.order.within(Section(Reader(), value, name))  # Its mistakes were reported with the field.
    placed = place_tag(field, address, types.layout, order.letters)
    return Tag(placed, unit, address.area, address.number, address.bit, every)


def _image(tags: list[Tag]) -> tuple[Block, ...]:
    bounds: dict[tuple[int, str], tuple[int, int]] = {}
    for tag in tags:
        step, in_block = unit_bits(tag.area), tag.area.startswith("DB")
        first, last = 0 if in_block else tag.address, -(-tag.field.span[1] // step)
        last += last % 2 * in_block
        low, high = bounds.get((tag.unit, tag.area), (first, last))
        bounds[tag.unit, tag.area] = (min(low, first), max(high, last))
    return tuple(Block(unit, area, low, high - low) for (unit, area), (low, high) in bounds.items())
