"""List a PLC table's wire addresses, and the requests that will read it."""

from __future__ import annotations

from collections.abc import Iterator

from sensorio.analysis.explain.layout import layout_lines
from sensorio.capture.blocks import Limits, Plan
from sensorio.spec.addresses import show_address, unit_bits
from sensorio.spec.plc import Block, Plc, Tag
from sensorio.spec.structs import Struct


def tag_rows(plc: Plc) -> Iterator[tuple[str, str, str, str, str]]:
    """Give (unit, wire address, name, type, meaning) for each tag, and each member of one that is a struct."""
    for tag in plc.tags:
        step, struct = unit_bits(tag.area), Struct(tag.name, (tag.field,))
        for line in layout_lines(struct, big=True, skip=tag.field.span[0] // 8):
            if line.hole:
                continue
            own = line.name == tag.name
            first, last = tag.field.span if own else (8 * line.start, 8 * (line.start + (line.size or 1)))
            place = str(Block(tag.unit, tag.area, first // step, -(-last // step) - first // step))
            if own and tag.bit is not None:
                place = show_address(tag.area, tag.address, tag.bit)
            elif line.bits and not own:
                place += f".{line.bits}"
            yield (
                _unit(plc, tag),
                place,
                line.name,
                line.type.replace("bool:1", "bool").replace(" little-endian", " DCBA" * (step > 1)),
                line.detail,
            )


def _unit(plc: Plc, item: Tag | Block) -> str:
    return str(item.unit) if plc.protocol == "modbus" else ""


def request_rows(plc: Plc, tags: list[Tag]) -> Iterator[tuple[str, str, str, str]]:
    """Give (request number, unit, addresses, bytes) for each block of one rate."""
    limits = Limits(plc)
    for number, request in enumerate(limits.requests(Plan(tags, limits).blocks), 1):
        for block in request:
            yield str(number), _unit(plc, block), str(block), str(block.size)
