"""The frozen model of a PLC table.

Its record is an image of the PLC's memory: each area in use, one after another, with its bytes as they are sent. Coils
are packed from the lowest bit. A Modbus area starts at its first tag; a data block starts at byte 0, as a dump of it does.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sensorio.spec.addresses import show_address, unit_bits
from sensorio.spec.structs import Field, Leaf, Struct


class Block(NamedTuple):
    """`count` coils, registers or bytes from the wire address `start`."""

    unit: int
    area: str
    start: int
    length: int

    @property
    def stop(self) -> int:
        return self.start + self.length

    @property
    def size(self) -> int:
        """Bytes in a reply."""
        return (self.length * unit_bits(self.area) + 7) // 8

    def __str__(self) -> str:
        return show_address(self.area, self.start) + (f" to {self.stop - 1}" if self.length > 1 else "")


@dataclass(frozen=True)
class Tag:
    """A named value. `field.position` counts bits from address 0 of its area, and `every` is in nanoseconds."""

    field: Field
    unit: int
    area: str
    address: int
    bit: int | None
    every: int

    @property
    def name(self) -> str:
        return self.field.name

    @cached_property
    def leaves(self) -> list[Leaf]:
        return list(Struct(self.name, (self.field,)).walk())

    def spans(self) -> np.ndarray[Any, Any]:
        """Give the first address, and the one after the last, of each value. A text is one value."""
        step, spans = unit_bits(self.area), []
        for leaf in self.leaves:
            each = leaf.field.shape[-1] if leaf.field.is_text and leaf.field.shape else 1
            positions = leaf.positions()[::each]
            spans.append(np.stack([positions // step, -(-(positions + each * leaf.field.width) // step)], axis=1))
        return np.concatenate(spans)


@dataclass(frozen=True)
class Plc:
    """How to reach a table's values. Times are in nanoseconds.

    Attributes:
        image: The part of each area that the record holds, in order.
        max_gap: The most unused addresses that one request may read across, if that is limited.
    """

    protocol: str
    tags: tuple[Tag, ...]
    image: tuple[Block, ...]
    every: int
    timeout: int
    max_registers: int = 125
    max_bits: int = 2000
    max_gap: int | None = None
    rack: int = 0
    slot: int = 1

    def by_rate(self) -> dict[int, list[Tag]]:
        """Group the tags by how often they are polled. Each group is a table."""
        groups: dict[int, list[Tag]] = {}
        for tag in self.tags:
            groups.setdefault(tag.every, []).append(tag)
        return groups

    def table_name(self, device: str, every: int) -> str:
        if every == self.every:
            return device
        units = (("h", 3600 * 10**9), ("min", 60 * 10**9), ("s", 10**9), ("ms", 10**6), ("us", 1000), ("ns", 1))
        return next(f"{device}@{every // size}{unit}" for unit, size in units if every % size == 0)
