"""What surrounds a declaration: packing, alignment and comments."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sensorio.base.errors import SpecError
from sensorio.importers.c import kinds as k
from sensorio.importers.c.parsing import Unit, declaration_text, kind_of

if TYPE_CHECKING:
    from clang.cindex import Cursor

_PACKS = (1, 2, 4, 8, 16)


def children(cursor: Cursor, kind: int) -> Iterator[Cursor]:
    return (child for child in cursor.get_children() if kind_of(child) == kind)


def has_attribute(cursor: Cursor, kind: int) -> bool:
    return any(kind_of(child) == kind for child in cursor.get_children())


def pack_choices(unit: Unit, declaration: Cursor) -> list[int]:
    """List the values that `#pragma pack` may have here, the likeliest first. 0 is none.

    libclang shows that the pragma applies, but not its value. The caller takes the first that gives clang's layout.
    """
    if not any(child.location.file is None for child in children(declaration, k.OTHER_ATTRIBUTE)):
        return [0, *_PACKS]
    location = declaration.location
    before = unit.sources.get(location.file.name, "").split("\n")[: location.line]
    written = [int(size) for size in re.findall(r"pack\s*\([\w\s,]*?\b(\d+)\s*\)", "\n".join(before))]
    return list(dict.fromkeys([*(size for size in reversed(written) if size in _PACKS), *_PACKS, 0]))


def alignment_of(unit: Unit, cursor: Cursor) -> int:
    """Return the alignment that attributes demand of a struct or a member, or 0."""
    if not has_attribute(cursor, k.ALIGNED):
        return 0
    text = declaration_text(cursor)
    demands = []
    for found in re.finditer(r"(?:\(\(aligned|gnu::aligned|\(align|_Alignas|\balignas)\b(\()?", text):
        argument = _bracketed(text, found.end()) if found[1] else ""
        number = re.fullmatch(r"(\d+)[uUlL]*", argument)
        demands.append(int(number[1]) if number else _evaluate(unit, cursor, argument))
    return max(demands, default=0)


def _bracketed(text: str, start: int) -> str:
    depth = 1
    for index in range(start, len(text)):
        depth += {"(": 1, ")": -1}.get(text[index], 0)
        if not depth:
            return text[start:index]
    return ""


def _evaluate(unit: Unit, cursor: Cursor, argument: str) -> int:
    """Let the compiler work out an alignment that is an expression, or is left to the target."""
    attribute = f"_Alignas({argument})" if argument else "__attribute__((aligned))"
    probe = unit.again(ending=f"#pragma pack()\nstruct sensorio_probe {{ {attribute} char c; }};")
    *_, last = probe.parsed.cursor.get_children()
    if last.spelling != "sensorio_probe" or not any(has_attribute(field, k.ALIGNED) for field in last.get_children()):
        raise SpecError.at(
            unit.place(cursor.location), f"cannot work out the alignment '{argument}'; write it as a number"
        )
    return int(last.type.get_align())


def description_of(cursor: Cursor) -> str:
    """Return a declaration's comment as one line, without comment marks, rulers and Doxygen's `brief`."""
    text = re.sub(r"/\*[*!]*<?|\*+/|//[/!]*<?", " ", cursor.raw_comment or "")
    text = re.sub(r"(?m)^\s*\*+|[@\\]brief\b|[-=*#]{4,}", " ", text)
    return " ".join(text.split())
