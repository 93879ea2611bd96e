"""Plan the fewest requests that read a table without cutting a value."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sensorio.spec.addresses import address_count, unit_bits
from sensorio.spec.plc import Block, Plc, Tag

SMALLEST_PDU = 240
_S7_ITEMS = 20


@dataclass(frozen=True)
class Limits:
    """What a device takes in one request. `pdu` is the size that an S7 agreed to."""

    plc: Plc
    pdu: int = SMALLEST_PDU

    def longest(self, area: str) -> int:
        return {1: self.plc.max_bits, 16: self.plc.max_registers, 8: self.pdu - 18}[unit_bits(area)]

    def requests(self, blocks: Sequence[Block], alone: Callable[[Block], bool] = lambda _: False) -> list[list[Block]]:
        """Group blocks into requests. Only S7 can ask for several at once, as long as both messages fit its PDU."""
        if self.plc.protocol != "s7":
            return [[block] for block in blocks]
        requests: list[list[Block]] = []
        for block in sorted(blocks, key=lambda block: -block.length):
            for request in () if alone(block) else requests:
                reply = 14 + sum(4 + member.length + member.length % 2 for member in (*request, block))
                if reply <= self.pdu and len(request) < min(_S7_ITEMS, (self.pdu - 12) // 12) and not alone(request[0]):
                    request.append(block)
                    break
            else:
                requests.append([block])
        return sorted(sorted(request) for request in requests)


class Plan:
    """The blocks that cover some tags. They never overlap, and only a text too long for one request is ever cut."""

    def __init__(self, tags: Sequence[Tag], limits: Limits, margin: int = 0) -> None:
        self.limits, self._tags = limits, tags
        self._values: dict[tuple[int, str], list[tuple[int, int]]] = {}
        self._margins: set[Block] = set()
        spans: dict[tuple[int, str], list[np.ndarray[tuple[int, ...], np.dtype[np.int64]]]] = {}
        for tag in tags:
            spans.setdefault((tag.unit, tag.area), []).append(tag.spans())
        for (unit, area), own in sorted(spans.items()):
            values = _uncuttable(np.concatenate(own).tolist(), limits.longest(area))
            extra = _around(values, margin, address_count(area))
            self._margins.update(Block(unit, area, address, 1) for address in extra)
            self._values[unit, area] = sorted(values + [(address, address + 1) for address in extra])
        gap = limits.plc.max_gap
        self.blocks = self._joined(gap)
        if limits.plc.protocol == "s7":  # Several short blocks may share a request where long ones cannot.
            shorter = (self._joined(most) for most in (64, 16, 4) if gap is None or most < gap)
            self.blocks = min((self.blocks, *shorter), key=lambda blocks: len(limits.requests(blocks)))

    def halves(self, block: Block) -> tuple[Block, ...]:
        """Give two blocks to try in place of a rejected one, or none if it is a single value."""
        values = self._values[block.unit, block.area]
        inside = values[bisect.bisect_left(values, (block.start,)) : bisect.bisect_left(values, (block.stop,))]
        if len(inside) < 2:
            return ()
        spare = [Block(block.unit, block.area, start, stop - start) in self._margins for start, stop in inside]
        # What a device refuses is most likely the margin, and next the widest hole between values.
        cut = max(
            range(1, len(inside)),
            key=lambda at: (spare[at] != spare[at - 1], inside[at][0] - inside[at - 1][1], -abs(2 * at - len(inside))),
        )
        return tuple(
            block._replace(start=part[0][0], length=part[-1][1] - part[0][0]) for part in (inside[:cut], inside[cut:])
        )

    def tags_in(self, block: Block) -> list[str]:
        step = unit_bits(block.area)
        near = (
            tag
            for tag in self._tags
            if (tag.unit, tag.area) == block[:2] and tag.address < block.stop and tag.field.span[1] > block.start * step
        )
        return [
            tag.name for tag in near if ((spans := tag.spans())[:, 0] < block.stop)[spans[:, 1] > block.start].any()
        ]

    def _joined(self, gap: int | None) -> tuple[Block, ...]:
        """Taking as much as fits, from the lowest address up, gives the fewest blocks."""
        blocks = []
        for (unit, area), values in self._values.items():
            longest, (first, last) = self.limits.longest(area), values[0]
            for start, stop in values[1:]:
                if stop - first > longest or (gap is not None and start - last > gap):
                    blocks.append(Block(unit, area, first, last - first))
                    first = start
                last = stop
            blocks.append(Block(unit, area, first, last - first))
        return tuple(blocks)


def _uncuttable(spans: list[list[int]], longest: int) -> list[tuple[int, int]]:
    """Merge values that share an address."""
    merged: list[list[int]] = []
    for start, stop in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1][1] = max(stop, merged[-1][1])
        else:
            merged.append([start, stop])
    return [(first, min(first + longest, stop)) for start, stop in merged for first in range(start, stop, longest)]


def _around(values: list[tuple[int, int]], margin: int, end: int) -> list[int]:
    """List the unused addresses within `margin` of a value."""
    extra = []
    holes = itertools.pairwise([(0, -margin), *values, (end + margin, 0)]) if margin else ()
    for (_, low), (high, _) in holes:
        near = {*range(low, min(high, low + margin)), *range(max(low, high - margin), high)}
        extra += sorted(address for address in near if 0 <= address < end)
    return extra
