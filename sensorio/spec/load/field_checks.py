"""Check that the fields of a struct fit together: their sequence, their names and their counters."""

from __future__ import annotations

from collections.abc import Iterator

from sensorio.base.errors import Place, SpecError, suggest
from sensorio.spec.model import PARENT
from sensorio.spec.structs import REST, Field, Struct, element_of

MAX_COLUMNS = 100_000
MAX_AXES = 16


def check_sequence(fields: list[Field], *, payload: bool, union: bool) -> None:
    for index, field in enumerate(fields):
        problem = None
        if field.count and union:
            problem = "is a counted repeat, which a union cannot hold; give it a fixed count"
        elif (field.count == REST or field.optional) and not payload:
            problem = "depends on where a payload ends, so it belongs directly in a message whose framing has a length"
        elif field.count == REST and index < len(fields) - 1:
            problem = "takes the rest of the payload, so it must come last"
        elif field.count and field.optional:
            problem = "is a counted repeat, which cannot be optional or follow an optional field; try count: rest"
        elif field.at is not None and any(earlier.count for earlier in fields[:index]):
            problem = "follows a counted repeat, so it has no fixed position; remove 'at'"
        if problem:
            raise SpecError.at(field.place, f"'{field.name}' {problem}")


def name_taken(name: str) -> str:
    return f"there is already a field '{name}'; rename one, or call padding '_'"


def check_columns(struct: Struct, where: Place) -> None:
    """Check that every column has a name of its own, and that every repeat has a counter."""
    if struct.leaf_count > MAX_COLUMNS:
        raise SpecError.at(where, f"this has more than {MAX_COLUMNS} columns; use arrays in place of single fields")
    if any(len(leaf.shape) > MAX_AXES for leaf in struct.leaves.values()):
        raise SpecError.at(where, f"arrays here are nested more than {MAX_AXES} deep; merge some axes")
    names: set[str] = set()
    for field in named_members(struct):
        if field.name in names:
            raise SpecError.at(field.place, name_taken(field.name))
        names.add(field.name)
    loose = [
        leaf
        for leaf in struct.constants
        if leaf.segment or leaf.optional or leaf.shared or leaf.shape != leaf.field.shape
    ]
    for leaf in loose + [leaf for repeat in struct.repeats for leaf in element_of(repeat).constants]:
        raise SpecError.at(leaf.field.place, f"'{leaf.name}' is not always at one position, so it cannot have 'const'")
    for repeat in struct.repeats:
        counters = [n for n, leaf in struct.leaves.items() if leaf.is_integer and leaf.segment <= repeat.segment]
        if repeat.count != REST and repeat.count not in counters:
            advice = suggest(str(repeat.count), [*counters, REST])
            raise SpecError.at(
                repeat.place,
                f"'{repeat.name}' is counted by '{repeat.count}', which is no earlier integer field here; {advice}",
            )
        if not repeat.is_text and PARENT in element_of(repeat).column_names:
            raise SpecError.at(repeat.place, f"a child table has its own column '{PARENT}'; rename that field")


def named_members(struct: Struct) -> Iterator[Field]:
    """Give the fields whose names start a column's name."""
    for field in struct.fields:
        if field.inline and isinstance(field.type, Struct):
            yield from named_members(field.type)
        elif not field.is_padding:
            yield field
