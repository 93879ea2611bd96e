"""Read the values that only cloud and image inputs, augmentation steps and the rig have."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from sensorio.base.errors import FileError, GeometryError, Place, SpecError, UsageError
from sensorio.config import convert as read
from sensorio.config.convert import Section
from sensorio.config.nodes import Items, Node
from sensorio.vision.resize import Size, parse_size


@contextlib.contextmanager
def blaming(place: Place, lead: str = "") -> Iterator[None]:
    """Raise the block's errors at a place in the recording."""
    try:
        yield
    except (GeometryError, UsageError, FileError) as error:
        raise SpecError.at(place, f"{lead}{error}") from None


def place_of(section: Section, *keys: str) -> Place:
    """Locate the first of `keys` that is given, or else the section."""
    return next((section[key].place for key in keys if key in section), section.pairs.place)


def size(node: Node, what: str) -> Size:
    """Read `704x256`, or the list of a width and a height."""
    with blaming(node.place):
        return parse_size("x".join(read.text(side, what) for side in read.items(node, what)), what)


def positive(node: Node, what: str, *, zero: bool = False) -> float:
    result = float(read.number(node, what))
    if result < 0 or (result == 0 and not zero):
        raise SpecError.at(node.place, f"{what} is {result:g}; write a number {'from' if zero else 'above'} 0")
    return result


def numbers(node: Node, what: str) -> list[float]:
    """Read one number, a list of them, or a list of rows, as one flat list."""
    rows = node.items if isinstance(node, Items) else (node,)
    return [float(read.number(cell, f"a number in {what}")) for row in rows for cell in read.items(row, what)]
