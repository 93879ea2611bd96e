"""Show a spec in a notebook: the fields of a record, the tags of a PLC, or the messages of a stream."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sensorio.base.errors import listing
from sensorio.base.markup import Html, table
from sensorio.base.times import format_duration
from sensorio.spec.structs import Field, Struct

if TYPE_CHECKING:
    from sensorio.spec.model import Spec

_MOST_ROWS = 100


def spec_html(spec: Spec) -> Html:
    if spec.plc:
        tags = (
            (tag.name, tag.area.show(tag.address), format_duration(tag.every), *_facts(tag.field))
            for tag in spec.plc.tags
        )
        return table(("tag", "wire address", "every", "type", "unit", "meaning"), tags, _MOST_ROWS)
    if not spec.framings:
        return fields_html(spec.record.struct)
    messages = (
        (name, f"{own.size:,}{'+' * bool(own.struct.repeats)}", _contents(own.struct), own.description)
        for name, own in spec.messages.items()
    )
    return table(("message", ">bytes", "fields", "description"), messages, _MOST_ROWS)


def _contents(struct: Struct) -> str:
    return listing([*struct.leaves, *(f"{own.name}[…]" for own in struct.repeats if not own.is_padding)], 8)


def fields_html(struct: Struct) -> Html:
    """List a struct's own fields. Those after a counted repeat have no fixed place."""
    rows = (
        (
            own.name,
            "" if own.segment else f"{own.position // 8}{f'.{own.position % 8}' * bool(own.bits)}",
            *_facts(own),
        )
        for own in struct.fields
        if not own.is_padding
    )
    return table(("field", ">byte", "type", "unit", "meaning"), rows, _MOST_ROWS)


def _facts(field: Field) -> tuple[str, str, str]:
    meaning = field.meaning
    counts = "".join(f"[{count}]" for count in (field.count, *field.shape) if count is not None)
    parts = (
        meaning.description,
        meaning.scale and f"scale {float(meaning.scale):g}",
        meaning.bias and f"bias {float(meaning.bias):g}",
        meaning.range and f"from {meaning.range[0]} to {meaning.range[1]}",
        listing((f"{code}: {name}" for code, name in meaning.enum), 6),
    )
    kind = f"{field.type.name}{f':{field.bits}' if field.bits else ''}{counts}"
    return kind, meaning.unit or "", "; ".join(str(part) for part in parts if part)
