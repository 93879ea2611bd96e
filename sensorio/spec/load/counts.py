"""Read the shape of an array: sizes, bounds, or the field that counts it."""

from __future__ import annotations

import math
import re

from sensorio.base.errors import SpecError
from sensorio.config import convert as read
from sensorio.config.nodes import Node, Pairs, Text, from_keys
from sensorio.spec import iec
from sensorio.spec.placement import MAX_SIZE


def array_alias(name: Text) -> Pairs | None:
    """Read `ARRAY[1..3] OF INT` as an alias."""
    array = iec.ARRAY_PATTERN.fullmatch(name.text.strip())
    return from_keys({"type": array[2], "count": array[1].split(",")}, name.place) if array else None


def _axis(node: Node, what: str) -> range:
    """Read a size, or bounds such as `1..3`, which are inclusive."""
    bounds = re.fullmatch(r"(-?\d{1,9})\s*\.\.\s*(-?\d{1,9})", read.text(node, what))
    if not bounds:
        return range(read.between(1, MAX_SIZE)(node, what))
    if int(bounds[2]) < int(bounds[1]):
        raise SpecError.at(node.place, f"{what} is {bounds[0]}; write the lower bound first")
    return range(int(bounds[1]), int(bounds[2]) + 1)


def load_count(node: Node, what: str) -> tuple[str | None, tuple[range, ...]]:
    sizes = list(read.items(node, what))
    first = read.text(sizes[0], what) if sizes else ""
    counter = first if first and read.parse_number(first) is None and ".." not in first else None
    shape = tuple(_axis(size, what) for size in sizes[bool(counter) :])
    if math.prod(map(len, shape)) > MAX_SIZE:
        raise SpecError.at(node.place, f"{what} is more than the limit of {MAX_SIZE} elements; check the sizes")
    return counter, shape
