"""Read the values that only cloud and image inputs, augmentation steps and the rig have."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator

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


def numbers(node: Node, what: str) -> list[float]:
    """Read one number, a list of them, or a list of rows, as one flat list."""
    rows = node.items if isinstance(node, Items) else (node,)
    return [float(read.number(cell, f"a number in {what}")) for row in rows for cell in read.items(row, what)]


def number(low: float, high: float = math.inf, *, above: bool = False) -> Callable[[Node, str], float]:
    """Return a reader of numbers from `low`, or `above` it, up to `high`."""

    def convert(node: Node, what: str) -> float:
        value = float(read.number(node, what))
        if not low <= value <= high or (above and value == low):
            start, until = ("above", "and up to") if above else ("from", "to")
            end = f" {until} {high:g}" if high < math.inf else ""
            raise SpecError.at(node.place, f"{what} is {value:g}; write a number {start} {low:g}{end}")
        return value

    return convert
